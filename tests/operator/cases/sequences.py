"""Packed and padded sequences. The references take one sequence at a time."""

import itertools
import math
from functools import partial

import numpy as np

from support.operator_cases import Case, Distinct, Whole, given

Packed = partial(Case, empty=[], unlike_mxnet="Plait's own")

RAGGED = (3, 0, 1, 5, 0)
LARGE = (70, 1, 0, 55)


def offsets_of(lengths):
    return np.cumsum([0, *lengths])


def batch(lengths, *row, kind=tuple):
    return [kind((sum(lengths), *row)), given(offsets_of(lengths))]


def split(x, offsets):
    return [x[first:end] for first, end in itertools.pairwise(offsets.astype(int))]


def stacked(rows, row_shape):
    return np.reshape(rows, (len(rows), *row_shape))


def repacked(parts, like):
    return np.concatenate([like[:0], *parts]), offsets_of(map(len, parts))


def with_int32(count):
    return lambda dtype: (np.dtype(dtype), *[np.dtype("int32")] * count)


POOLS = {
    "max": lambda x: x.max(0),
    "sum": lambda x: x.sum(0),
    "avg": lambda x: x.mean(0),
    "sqrt": lambda x: x.sum(0) / math.sqrt(len(x)),
}


def pool(lengths, row, pool_type):
    def reference(x, offsets):
        reduce = POOLS[pool_type]
        return stacked([reduce(s) if len(s) else np.zeros(row) for s in split(x, offsets)], row)

    is_max = pool_type == "max"
    return Packed(
        "sequence_pool",
        batch(lengths, *row, kind=Distinct if is_max and sum(lengths) < 20 else tuple),
        reference,
        {"pool_type": pool_type},
        covers=["_sequence_max_grad" if is_max else "_sequence_sum_grad"],
    )


def pool_index(lengths, row):
    def reference(x, offsets):
        parts = zip(split(x, offsets), offsets, strict=False)
        return stacked([s.argmax(0) + at if len(s) else np.full(row, -1) for s, at in parts], row)

    inputs = [Whole((sum(lengths), *row), 0, 4), given(offsets_of(lengths))]
    return Packed(
        "sequence_pool",
        inputs,
        reference,
        {"return_index": True},
        out_dtype=lambda _: np.dtype("int32"),
        differentiable=False,
    )


def expand(lengths, *row):
    inputs = [(len(lengths), *row), given(offsets_of(lengths)), (sum(lengths), 2)]
    return Packed("sequence_expand", inputs, lambda x, *_: np.repeat(x, lengths, 0), integers=True)


def softmax(lengths, *row):
    def reference(x, offsets):
        return repacked([np.exp(s) / np.exp(s).sum(0) for s in split(x, offsets)], x)[0]

    inputs = batch(lengths, *row)
    return Packed("sequence_softmax", inputs, reference, covers=["_sequence_softmax_grad"])


def windows(x, length, start, outside):
    """`outside(step)` gives the row for a step that is not in `x`."""
    steps = [range(t + start, t + start + length) for t in range(len(x))]
    rows = [[x[p] if 0 <= p < len(x) else outside(p) for p in window] for window in steps]
    return stacked(rows, [length * x.shape[1]])


def context(lengths, width, length, trainable=False, **attrs):
    start = attrs.get("start", -(length // 2))
    before, after = max(0, -start), max(0, start + length - 1)

    def reference(x, offsets, padding=None):
        rows = np.zeros((before + after, width)) if padding is None else padding
        parts = [
            windows(s, length, start, lambda p, s=s: rows[before + (p if p < 0 else p - len(s))])
            for s in split(x, offsets)
        ]
        return repacked(parts, np.zeros((0, length * width)))[0]

    inputs = batch(lengths, width) + [(before + after, width)] * trainable
    attrs |= {"length": length, "trainable_padding": trainable}
    return Packed("sequence_context", inputs, reference, attrs, integers=True)


def streamed_context(lengths, width, length, start):
    def reference(x, offsets, history):
        pairs = list(zip(history, split(x, offsets), strict=True))
        parts = [windows(s, length, start, old.__getitem__) for old, s in pairs]
        return np.concatenate(parts), [np.concatenate([old, s])[len(s) :] for old, s in pairs]

    return Packed(
        "_sequence_context_streamed",
        [*batch(lengths, width), Whole((len(lengths), -start, width), -9, 9)],
        reference,
        {"length": length, "start": start},
        loss=lambda dy, _, *inputs: np.sum(dy * reference(*inputs)[0]),
    )


def concat(a_lengths, b_lengths, *row):
    def reference(a, a_offsets, b, b_offsets):
        pairs = zip(split(a, a_offsets), split(b, b_offsets), strict=True)
        return repacked([np.concatenate(pair) for pair in pairs], a)

    inputs = batch(a_lengths, *row) + batch(b_lengths, *row)
    return Packed("sequence_concat", inputs, reference, out_dtype=with_int32(1), integers=True)


def slice_(lengths, begins, counts, *row):
    def reference(x, offsets, *_):
        runs = zip(split(x, offsets), begins, counts, strict=True)
        return repacked([s[begin : begin + count] for s, begin, count in runs], x)

    inputs = [*batch(lengths, *row), given(begins), given(counts)]
    return Packed("sequence_slice", inputs, reference, out_dtype=with_int32(1), integers=True)


def reshape(lengths, width, dim):
    def reference(x, offsets):
        return repacked([s.reshape(-1, dim) for s in split(x, offsets)], np.zeros((0, dim)))

    inputs = batch(lengths, width)
    return Packed("sequence_reshape", inputs, reference, {"dim": dim}, out_dtype=with_int32(1))


def outer_offsets(*nested_lengths):
    return Packed(
        "sequence_outer_offsets",
        [given(offsets_of(map(sum, nested_lengths))), given(offsets_of(sum(nested_lengths, ())))],
        lambda *_: offsets_of(map(len, nested_lengths)),
        out_dtype=lambda _: np.dtype("int32"),
        differentiable=False,
        integers=True,
    )


def patches(shape, kernel, **attrs):
    stride, pad = attrs.get("stride", [1] * len(kernel)), attrs.get("pad", [0] * len(kernel))

    def starts(extent, size, step, margin):
        found = [0]
        while found[-1] + size < extent + 2 * margin:
            found.append(found[-1] + step)
        return found

    def reference(x):
        corners = list(map(starts, x.shape[2:], kernel, stride, pad))
        canvas = np.pad(x, [(0, 0), (0, 0), *[(margin, margin + 9) for margin in pad]])
        rows = [
            image[(..., *map(slice, corner, np.add(corner, kernel)))]
            for image in canvas
            for corner in itertools.product(*corners)
        ]
        dims = np.tile(list(map(len, corners)), (len(x), 1))
        return stacked(rows, [x.shape[1] * math.prod(kernel)]), offsets_of(dims.prod(1)), dims

    return Packed(
        "image_to_sequence",
        [shape],
        reference,
        {"kernel": kernel, **attrs},
        out_dtype=with_int32(2),
        empty=[0],
        integers=True,
        covers=["_image_to_sequence_grad"],
    )


def packed_last(lengths, row, first=False):
    def reference(x, offsets):
        rows = [s[0 if first else -1] if len(s) else np.zeros(row) for s in split(x, offsets)]
        return stacked(rows, row)

    attrs = {"packed": True, "select_first": first}
    return Packed("SequenceLast", batch(lengths, *row), reference, attrs, integers=True)


def padded(op, change, shape, lengths, axis, attrs=(), **more):
    """`change(steps, length)` gives the result for one sequence. `lengths` is a range or None."""

    def reference(x, lengths=None):
        x = np.moveaxis(x, axis, 1)
        lengths = [x.shape[1]] * len(x) if lengths is None else lengths.astype(int)
        results = list(map(change, x, lengths))
        if op == "SequenceLast":
            return stacked(results, x.shape[2:])
        return np.moveaxis(stacked(results, x.shape[1:]), 1, axis)

    inputs = [shape] + ([Whole((shape[1 - axis],), *lengths)] if lengths else [])
    attrs = {"use_sequence_length": bool(lengths), "axis": axis, **dict(attrs)}
    return Case(op, inputs, reference, attrs, integers=True, empty=None if axis else [], **more)


def last(shape, lengths=None, axis=0, first=False, **more):
    def change(x, n):
        return x[0 if first else n - 1] if n else np.zeros(x.shape[1:])

    attrs = {"select_first": True} if first else {}
    return padded("SequenceLast", change, shape, lengths, axis, attrs, **more)


def mask(shape, lengths=None, axis=0, value=0, **more):
    def change(x, n):
        return np.concatenate([x[:n], np.full_like(x[n:], value)])

    return padded("SequenceMask", change, shape, lengths, axis, {"value": value}, **more)


def reverse(shape, lengths=None, axis=0, **more):
    def change(x, n):
        return np.concatenate([x[:n][::-1], x[n:]])

    return padded("SequenceReverse", change, shape, lengths, axis, **more)


def clip_gradient(shape, threshold):
    return Packed(
        "clip_gradient",
        [shape],
        lambda x: x,
        {"threshold": threshold},
        loss=lambda dy, x: np.sum(dy.clip(-threshold, threshold) * x),
        empty=[0],
    )


CASES = [
    *(pool(RAGGED, (2, 3), pool_type) for pool_type in POOLS),
    pool(LARGE, (150,), "sqrt"),
    pool((4, 3), (131,), "max"),
    pool((2, 4), (), "avg"),
    pool((0, 0), (3,), "max"),
    pool((), (3,), "sum"),
    pool_index(RAGGED, (4,)),
    pool_index(LARGE, (150,)),
    expand(RAGGED, 2, 3),
    expand(LARGE, 150),
    expand((0, 0)),
    softmax(RAGGED, 1),
    softmax(LARGE, 3, 9),
    softmax(()),
    context(RAGGED, 2, 3),
    context(RAGGED, 2, 6, trainable=True),
    context(RAGGED, 1, 2, trainable=True, start=2),
    context(RAGGED, 3, 2, trainable=True, start=-4),
    context(RAGGED, 3, 1, trainable=True),
    context(LARGE, 50, 3, trainable=True),
    context((0, 0), 2, 3, trainable=True),
    streamed_context(RAGGED, 2, 3, -2),
    streamed_context(RAGGED, 3, 2, -4),
    streamed_context((0, 0), 2, 2, -1),
    concat(RAGGED, (1, 2, 0, 4, 0), 2, 3),
    concat((0, 0), (2, 1)),
    concat(LARGE, (0, 0, 0, 1), 150),
    concat((), (), 3),
    slice_(RAGGED, (1, 0, 1, 0, 0), (2, 0, 0, 5, 0), 2, 3),
    slice_((2, 1), (1, 0), (0, 0)),
    slice_((), (), (), 3),
    reshape((3, 0, 6), 2, 3),
    reshape(RAGGED, 4, 2),
    outer_offsets((2, 3), (4,), (1, 1, 1)),
    outer_offsets(),
    patches((2, 3, 5, 6), (2, 3)),
    patches((2, 2, 7, 6), (3, 2), stride=(3, 4), pad=(0, 1)),
    patches((3, 1, 2, 5), (4, 2), stride=(2, 2)),
    patches((2, 2, 7), (3,), stride=(3,)),
    patches((2, 2, 3, 4, 5), (2, 2, 2), stride=(2, 1, 2), pad=(1, 0, 0)),
    packed_last(RAGGED, (2, 3)),
    packed_last(RAGGED, (), first=True),
    packed_last((0, 0), (3,)),
    last((4, 3, 2)),
    last((4, 5), (1, 5), axis=0),
    last((6, 3, 2), (0, 4), axis=1, unlike_mxnet="MXNet reads outside an empty sequence"),
    last((3, 6, 2), (0, 4), first=True, unlike_mxnet="Plait's own"),
    mask((4, 3, 2), axis=1),
    mask((4, 9, 2, 3), (0, 5), value=3),
    mask((9, 4), (0, 7), axis=1, value=5),
    mask((4, 9), (0, 5)),
    mask((30, 20, 40), (0, 21), axis=1),
    reverse((4, 3, 2)),
    reverse((30, 20, 40), (1, 31)),
    reverse((9, 4), (0, 5), axis=1, unlike_mxnet="MXNet takes axis 0 alone"),
    clip_gradient((2, 3, 4, 5), 0.25),
]


def vary(rng):
    shape = tuple(map(int, rng.integers(1, 7, rng.integers(3, 5))))
    axis = int(rng.integers(2))
    yield last(shape, (1, shape[axis] + 1), axis)
    yield mask(shape, (0, shape[axis] + 1), axis, int(rng.integers(9)))
    yield reverse(shape, (1, shape[0] + 1))
