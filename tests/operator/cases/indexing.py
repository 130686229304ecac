"""Slices, gathers and scatters."""

import math
from functools import partial

import numpy as np

from support.operator_cases import Case, Whole

CUBE = (2, 3, 4)
OWN = "Plait's own"
NO_GRADIENT = "MXNet gives it no gradient"
ASKS_TOO_MUCH = "MXNet refuses to give the indices a gradient"

# These move bytes, so they run in every dtype.
Move = partial(Case, integers=True)


class Places(Whole):
    """Positions from `low` to `high - 1` that all differ."""

    def draw(self, rng):
        count = math.prod(self.shape)
        return self.low + rng.permutation(self.high - self.low)[:count].reshape(self.shape)


class Cells(Whole):
    """Coordinates that all differ, within a grid of `high` positions on each axis."""

    def draw(self, rng):
        grid = (self.high,) * self.shape[0]
        return np.stack(
            np.unravel_index(Places(self.shape[1:], 0, math.prod(grid)).draw(rng), grid)
        )


def whole(x):
    return x.astype(np.int64)


def bounded(indices, extent, mode):
    return whole(indices) % extent if mode == "wrap" else whole(indices).clip(0, max(extent - 1, 0))


def replaced(x, key, values):
    y = x.copy()
    y[key] = values
    return y


def summed(like, key, values):
    y = np.zeros_like(like)
    np.add.at(y, key, values)
    return y


def bounds(*key):
    begin, end, step = zip(*[(part.start, part.stop, part.step) for part in key], strict=True)
    return {"begin": begin, "end": end} | ({"step": step} if any(step) else {})


def slice_(shape, *key, **more):
    return Move("slice", [shape], lambda x: x[key], bounds(*key), **more)


def slice_assign(shape, values, *key, **more):
    def reference(x, values):
        return replaced(x, key, values)

    return Move("_slice_assign", [shape, values], reference, bounds(*key), empty=[], **more)


def slice_assign_scalar(shape, *key, **more):
    attrs = {"scalar": 5, **bounds(*key)}
    return Move("_slice_assign_scalar", [shape], lambda x: replaced(x, key, 5), attrs, **more)


def slice_like(shape, like, axes=()):
    cut = [axis % len(shape) for axis in axes] or range(len(shape))

    def reference(x, like):
        return x[tuple(slice(like.shape[i] if i in cut else None) for i in range(x.ndim))]

    return Move("slice_like", [shape, like], reference, {"axes": axes} if axes else {})


def take(shape, indices, axis=0, mode="clip", **more):
    def reference(a, i):
        return np.take(a, bounded(i, a.shape[axis], mode), axis)

    beyond = 0 if mode == "raise" else 2
    inputs = [shape, Whole(indices, -beyond, shape[axis] + beyond)]
    return Move("take", inputs, reference, {"axis": axis, "mode": mode}, empty=[1], **more)


def take_rows(table, ids, **attrs):
    def reference(x, i):
        padded = np.concatenate([x, np.zeros_like(x[:1])])
        return padded[bounded(i, len(x), "clip") if attrs else whole(i)]

    return Case("_take_rows", [table, ids], reference, attrs, empty=[1], unlike_mxnet=OWN)


def sum_rows(table, ids, slack=1, **attrs):
    def reference(rows, i, like):
        i = bounded(i, len(like), "clip") if attrs else whole(i)
        return summed(like, i[i >= 0], rows[i >= 0])

    inputs = [ids.shape + table[1:], ids, table]
    return Case("_sum_rows", inputs, reference, attrs, empty=[0, 1], slack=slack, unlike_mxnet=OWN)


def embedding(indices, rows, length, **more):
    return Move(
        "Embedding",
        [Whole(indices, -1, rows + 1), (rows, length)],
        lambda i, table: table[bounded(i, rows, "clip")],
        {"input_dim": rows, "output_dim": length},
        empty=[0],
        **more,
    )


def picked(x, i, axis=-1, mode="clip"):
    lines = np.delete(x.shape, axis)
    places = np.expand_dims(bounded(i, x.shape[axis], mode).reshape(lines), axis)
    return np.take_along_axis(x, places, axis)


def pick(shape, axis=-1, keepdims=False, mode="clip", **more):
    def reference(x, i):
        y = picked(x, i, axis, mode)
        return y if keepdims or x.ndim == 1 else y.squeeze(axis)

    index = Whole(tuple(np.delete(shape, axis).tolist()) or (1,), -2, shape[axis] + 2)
    attrs = {"axis": axis, "keepdims": keepdims, "mode": mode}
    return Move("pick", [shape, index], reference, attrs, **more)


def fill_element(rows, columns, **more):
    return Move(
        "fill_element_0index",
        [(rows, columns), (rows,), Whole((rows,), 0, columns)],
        lambda x, values, i: replaced(x, (np.arange(len(x)), whole(i)), values),
        **more,
    )


def gather_nd(shape, indices, low=0, **more):
    inputs = [shape, Whole(indices, low, min(shape[: indices[0]]))]
    return Case(
        "gather_nd", inputs, lambda x, i: x[tuple(whole(i))], empty=[], integers=low == 0, **more
    )


def scatter_nd(shape, indices):
    return Move(
        "scatter_nd",
        [(*indices[1:], *shape[indices[0] :]), Cells(indices, 0, min(shape[: indices[0]]))],
        lambda values, i: replaced(np.zeros(shape, values.dtype), tuple(whole(i)), values),
        {"shape": shape},
        empty=[],
    )


def index_copy(shape, count, low=0, **more):
    return Move(
        "_contrib_index_copy",
        [shape, Places((count,), low, low + shape[0]), (count, *shape[1:])],
        lambda x, i, rows: replaced(x, whole(i), rows),
        empty=[1, 2],
        integers=low == 0,
        **more,
    )


def ravel(shape, count):
    return Move(
        "_ravel_multi_index",
        [Whole((len(shape), count), 0, min(shape))],
        lambda i: np.ravel_multi_index(tuple(whole(i)), shape),
        {"shape": shape},
        empty=[],
    )


def unravel(shape, positions, **more):
    return Move(
        "_unravel_index",
        [Whole(positions, 0, math.prod(shape))],
        lambda i: np.stack(np.unravel_index(whole(i), shape)),
        {"shape": shape},
        **more,
    )


def index_array(shape, axes=None):
    def reference(x):
        return np.stack([np.indices(x.shape)[axis] for axis in axes or range(x.ndim)], -1)

    attrs = {"axes": axes} if axes else {}
    return Case(
        "_contrib_index_array",
        [shape],
        reference,
        attrs,
        out_dtype=lambda _: np.dtype("int64"),
        differentiable=False,
    )


def marks(indices, depth):
    return np.asarray(indices)[..., None] == np.arange(depth)


def one_hot(shape, depth):
    return Case(
        "one_hot",
        [Whole(shape, -2, depth + 2)],
        lambda i: marks(i, depth),
        {"depth": depth},
        out_dtype=lambda _: np.dtype("float32"),
    )


s = np.s_
CASES = [
    slice_(CUBE, s[1:], s[:2]),
    slice_(CUBE, s[:], s[::-1], s[-1:0:-2]),
    slice_((7, 5), s[-9:9:3], s[1:-1]),
    slice_((300, 200), s[::-1], s[7:190]),
    slice_(CUBE, s[:], s[2:1], unlike_mxnet="MXNet cannot read an empty array"),
    slice_(CUBE, s[1 :: 2**63 - 1], s[:: -(2**63)], unlike_mxnet="MXNet's steps have 32 bits"),
    Move(
        "_slice_grad",
        [(2, 2, 4), CUBE],
        lambda dy, like: summed(like, s[:, ::-2], dy),
        bounds(s[:], s[::-2]),
        unlike_mxnet=OWN,
    ),
    slice_assign(CUBE, (2, 2, 2), s[:], s[::-2], s[1:3], unlike_mxnet=NO_GRADIENT),
    slice_assign(CUBE, (3, 1), s[1:], unlike_mxnet="MXNet does not broadcast"),
    slice_assign((5, 5), (5, 5), s[::-1], unlike_mxnet=NO_GRADIENT),
    slice_assign_scalar(CUBE, s[:], s[1:], s[::3], unlike_mxnet=NO_GRADIENT),
    slice_like(CUBE, (2, 2, 3)),
    slice_like(CUBE, (1, 2, 9), (0, -2)),
    Move(
        "_slice_like_grad",
        [(2, 2, 3), CUBE],
        lambda dy, like: summed(like, s[:, :2, :3], dy),
        unlike_mxnet=OWN,
    ),
    take((5, 3), (2, 4)),
    take((5,), (5,), mode="wrap"),
    take(CUBE, (5,), 1, "wrap"),
    take(CUBE, (2, 3), -1, "raise"),
    take((5, 2), (), unlike_mxnet="MXNet has no rank 0"),
    take((2, 30, 300), (40,), 1),
    take((9, 20, 3), (700,), 1, slack=4),
    Case(
        "_take_grad",
        [(2, 2, 4), Places((2,), 0, 3), CUBE],
        lambda dy, i, like: summed(like, s[:, whole(i)], dy),
        {"axis": 1},
        empty=[0, 2],
        unlike_mxnet=OWN,
    ),
    take_rows((5, 3), Whole((2, 6), -1, 5)),
    take_rows((5,), Whole((20,), -3, 9), mode="clip"),
    sum_rows((5, 2, 3), Whole((2, 6), -1, 5)),
    sum_rows((5,), Whole((20,), -3, 9), mode="clip"),
    sum_rows((9, 300), Whole((150,), -1, 7), slack=4),
    Move(
        "_put",
        [CUBE, Places((2,), 0, 3), (2, 2, 4)],
        lambda x, i, values: replaced(x, s[:, whole(i)], values),
        {"axis": 1},
        empty=[0, 2],
        unlike_mxnet=OWN,
    ),
    Case(
        "_subscript",
        [Whole((2, 9), -4, 4)],
        lambda i: i % 4,
        {"axis": 0, "extent": 4},
        out_dtype=lambda _: np.dtype("int64"),
        differentiable=False,
        unlike_mxnet=OWN,
    ),
    embedding((2, 6), 5, 3, unlike_mxnet=ASKS_TOO_MUCH),
    embedding((1100,), 50, 64, slack=4, unlike_mxnet=ASKS_TOO_MUCH),
    pick((5, 3)),
    pick((4,), 0, empty=[]),
    pick(CUBE, 1, True, "wrap"),
    pick(CUBE, 0, empty=[]),
    pick((17000, 2)),
    Move("pick", [(5, 3), Whole((5, 1), 0, 3)], lambda x, i: picked(x, i)[:, 0]),
    Case(
        "_pick_grad",
        [(5,), Whole((5,), 0, 3), (5, 3)],
        lambda dy, i, _: marks(i, 3) * dy[:, None],
        unlike_mxnet=OWN,
    ),
    Move(
        "batch_take",
        [(5, 3), Whole((5,), -1, 5)],
        lambda x, i: picked(x, i)[:, 0],
        unlike_mxnet="MXNet takes int32 indices alone",
    ),
    fill_element(5, 3, unlike_mxnet=NO_GRADIENT),
    gather_nd(CUBE, (2, 5)),
    gather_nd(CUBE, (2, 6), low=-2, unlike_mxnet="MXNet's gradient crashes at a negative index"),
    gather_nd(CUBE, (3, 2, 3)),
    gather_nd(CUBE, (2,), unlike_mxnet="MXNet wants a list of coordinates"),
    Case(
        "_gather_nd_grad",
        [(3, 4), Cells((2, 3), 0, 2), CUBE],
        lambda dy, i, like: summed(like, tuple(whole(i)), dy),
        empty=[],
        unlike_mxnet=OWN,
    ),
    scatter_nd((3, 4, 2), (2, 5)),
    scatter_nd((90, 400), (1, 9, 10)),
    Move(
        "_scatter_set_nd",
        [(3, 4, 2), (5, 2), Cells((2, 5), 0, 3)],
        lambda x, values, i: replaced(x, tuple(whole(i)), values),
        {"shape": (3, 4, 2)},
        empty=[],
        unlike_mxnet="MXNet runs it in place alone",
    ),
    index_copy((5, 3), 3),
    index_copy((4, 2), 4, low=-2, unlike_mxnet="MXNet checks no index"),
    ravel((3, 4, 5), 6),
    unravel((3, 4, 5), (6,)),
    unravel((3, 4), (2, 5), unlike_mxnet="MXNet reads the first axis alone"),
    index_array(CUBE),
    index_array(CUBE, (-1, 0, 2)),
    one_hot((3, 4), 5),
    Case(
        "one_hot",
        [Whole((20000,), 0, 3)],
        lambda i: np.where(marks(i, 3), 8, -1),
        {"depth": 3, "on_value": 8, "off_value": -1, "dtype": "int32"},
        out_dtype=lambda _: np.dtype("int32"),
        differentiable=False,
    ),
]


def vary(rng):
    def number(low, high):
        return int(rng.integers(low, high + 1))

    def shape(low=1, high=3):
        return tuple(number(2, 5) for _ in range(number(low, high)))

    def axis_of(x):
        return number(-len(x), len(x) - 1)

    def choice(*options):
        return options[number(0, len(options) - 1)]

    def part(extent):
        """A slice that is not empty."""
        while True:
            start, stop = (choice(None, number(-extent, extent - 1)) for _ in range(2))
            if range(extent)[found := slice(start, stop, choice(None, 1, 2, -1, -3))]:
                return found

    x = shape()
    key = tuple(part(extent) for extent in x[: number(1, len(x))])
    yield slice_(x, *key)
    yield slice_assign(x, np.empty(x)[key].shape, *key, differentiable=False)
    yield slice_assign_scalar(x, *key, differentiable=False)
    yield slice_like(x, tuple(number(1, extent) for extent in x), choice((), (axis_of(x),)))

    axis = axis_of(x)
    begin = number(0, x[axis] - 1)
    end = choice(None, number(begin + 1, x[axis]))
    yield Move(
        "slice_axis",
        [x],
        lambda a: np.take(a, range(x[axis])[begin:end], axis),
        {"axis": axis, "begin": begin - choice(0, x[axis]), "end": end},
    )
    yield Move(
        "_contrib_boolean_mask",
        [x, Places(x[:1], 0, x[0])],
        lambda a, mask: a[mask != 0],
    )

    yield take(x, shape(1, 2), axis, choice("clip", "wrap", "raise"))
    yield embedding(shape(1, 2), number(1, 9), number(1, 9), differentiable=False)
    yield pick(x, axis, choice(False, True), choice("clip", "wrap"))
    yield fill_element(*shape(2, 2), differentiable=False)
    yield gather_nd(x, (number(1, len(x)), *shape(1, 2)))
    yield scatter_nd(x, (number(1, len(x)), 2))
    yield index_copy(x, number(1, x[0]))
    yield ravel(x, number(1, 6))
    yield unravel(x, shape(1, 1))
    yield index_array(x, choice(None, (axis_of(x), axis_of(x))))
    yield one_hot(x, number(1, 8))
