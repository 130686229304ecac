from functools import partial

import numpy as np

from support.operator_cases import Case, Uniform, Whole

CUBE = (2, 3, 4)
NO_RANK_0 = "MXNet has no rank 0"
NEGATIVE_AXES = "MXNet refuses negative axes"
NUMPY_STYLE = "MXNet has it in mx.np alone: see test_numpy_style.py"

# These move bytes, so they run in every dtype.
Move = partial(Case, integers=True)


def made(op, result, unlike_mxnet="", **attrs):
    dtype = attrs.get("dtype", "float32")
    return Case(op, [], lambda: result, attrs, out_dtype=lambda _: dtype, unlike_mxnet=unlike_mxnet)


def filled(op, filler, shape=(2, 3), **attrs):
    return made(op, np.full(shape, filler), shape=shape, **attrs)


def arange(start, stop, step=1, repeat=1, **more):
    result = np.arange(start, stop, step).repeat(repeat)
    return made("_arange", result, start=start, stop=stop, step=step, repeat=repeat, **more)


def linspace(start, stop, num, endpoint=True, **more):
    result = np.linspace(start, stop, num, endpoint)
    return made("_linspace", result, start=start, stop=stop, num=num, endpoint=endpoint, **more)


def eye(rows, columns, k, **more):
    return made("_eye", np.eye(rows, columns or None, k), N=rows, M=columns, k=k, **more)


def arange_like(shape, start=0, step=1, repeat=1, axis=None):
    def reference(x):
        like = x.shape if axis is None else (x.shape[axis],)
        return start + np.arange(np.prod(like)).reshape(like) // repeat * step

    attrs = {"start": start, "step": step, "repeat": repeat, "axis": axis}
    return Move("_contrib_arange_like", [shape], reference, attrs)


def measure(op, shape, **more):
    reference = {"shape_array": np.shape, "size_array": lambda x: [x.size]}[op]
    more |= {"out_dtype": lambda _: "int64", "differentiable": False}
    return Move(op, [shape], lambda x: np.array(reference(x)), **more)


def reshape(start, result, unlike_mxnet="", **attrs):
    return Move(
        "Reshape", [start], lambda x: x.reshape(result), attrs, empty=[], unlike_mxnet=unlike_mxnet
    )


def transpose(shape, axes=None, **more):
    attrs = {"axes": axes} if axes else {}
    return Move("transpose", [shape], lambda x: x.transpose(axes), attrs, **more)


def concat(shapes, dim, **more):
    def reference(*parts):
        return np.concatenate(parts, dim)

    return Move("Concat", shapes, reference, {"dim": dim}, **more)


def stack(shape, count, axis, **more):
    return Move("stack", [shape] * count, lambda *xs: np.stack(xs, axis), {"axis": axis}, **more)


def split(op, shape, cuts, axis, squeeze=False, **more):
    """`cuts` is a number of parts, or where each part but the first starts."""

    def reference(x):
        parts = np.array_split(x, cuts, axis)
        return tuple(part.squeeze(axis) if squeeze else part for part in parts)

    if op == "SliceChannel":
        attrs = {"num_outputs": cuts}
    elif isinstance(cuts, int):
        attrs = {"indices": (), "sections": cuts}
    else:
        attrs = {"indices": (0, *cuts)}
    attrs |= {"axis": axis, "squeeze_axis": squeeze}
    return Move(op, [shape], reference, attrs, empty=None if axis % len(shape) else [], **more)


def swap_axes(shape, a, b):
    return Move("SwapAxis", [shape], lambda x: x.swapaxes(a, b), {"dim1": a, "dim2": b})


def reverse(shape, axis, **more):
    return Move("reverse", [shape], lambda x: np.flip(x, axis), {"axis": axis}, **more)


def repeat(shape, repeats, axis, **more):
    attrs = {"repeats": repeats, "axis": axis}
    return Move(
        "repeat", [shape], lambda x: x.repeat(repeats, axis), attrs, covers=["_repeat_grad"], **more
    )


def tile(shape, reps, **more):
    return Move(
        "tile", [shape], lambda x: np.tile(x, reps), {"reps": reps}, covers=["_tile_grad"], **more
    )


def space_to_depth(shape, side):
    def reference(x):
        return np.concatenate([x[:, :, i::side, j::side] for i, j in np.ndindex(side, side)], 1)

    return Move("space_to_depth", [shape], reference, {"block_size": side})


def depth_to_space(shape, side):
    def reference(x):
        y = np.empty((len(x), shape[1] // side**2, shape[2] * side, shape[3] * side), x.dtype)
        for (i, j), part in zip(np.ndindex(side, side), np.split(x, side**2, 1), strict=True):
            y[:, :, i::side, j::side] = part
        return y

    return Move("depth_to_space", [shape], reference, {"block_size": side})


def diag(shape, k=0, axis1=0, axis2=1, **more):
    def reference(x):
        return np.diag(x, k) if x.ndim == 1 else x.diagonal(k, axis1, axis2)

    attrs = {"k": k, "axis1": axis1, "axis2": axis2}
    return Move("diag", [shape], reference, attrs, covers=["_diag_grad"], **more)


def broadcast_axis(shape, axis, size, **more):
    def reference(x):
        for one, extent in zip(axis, size, strict=True):
            x = x.repeat(extent, one)
        return x

    attrs = {"axis": axis, "size": size}
    return Move(
        "broadcast_axis", [shape], reference, attrs, empty=[] if 0 in axis else None, **more
    )


def numpy_reshape(shape, newshape, **more):
    attrs = {"newshape": newshape}
    return Move(
        "_np_reshape",
        [shape],
        lambda x: x.reshape(newshape),
        attrs,
        unlike_mxnet=NUMPY_STYLE,
        **more,
    )


def slice_axis(shape, axis, begin, end, **more):
    def reference(x):
        return x.swapaxes(0, axis)[begin:end].swapaxes(0, axis)

    attrs = {"axis": axis, "begin": begin, "end": end}
    return Move("slice_axis", [shape], reference, attrs, **more)


def broadcast_to(start, shape, **more):
    def reference(x):
        return np.broadcast_to(x, shape)

    return Move("broadcast_to", [start], reference, {"shape": shape}, empty=[], **more)


def sum_like(shape, like, axes):
    def reference(x, like):
        return x.sum(axes).reshape(like.shape)

    return Move("_sum_like", [shape, like], reference, empty=[0], unlike_mxnet="Plait's own")


def boolean_mask(shape, axis, **more):
    return Move(
        "_contrib_boolean_mask",
        [Uniform(shape), Whole((shape[axis],), -1, 2)],
        lambda x, mask: np.compress(mask != 0, x, axis),
        {"axis": axis},
        covers=["_boolean_mask_grad"],
        **more,
    )


CASES = [
    filled("_zeros", 0),
    filled("_ones", 1, dtype="int32"),
    filled("_zeros", 0, dtype="float16"),
    filled("_full", -2.5, 3, value=-2.5),
    made("_arange", np.arange(5), start=5),
    arange(1, 2, 0.1, 3),
    arange(7, -9, -2, dtype="int8"),
    arange(0, 20000, dtype="float16"),
    made(
        "_arange",
        [2**53 + 1],
        "MXNet rounds the bounds",
        start=2**53 + 1,
        stop=2**53 + 2,
        step=1.0,
        dtype="int64",
    ),
    arange(0.5, 5, 1.5, dtype="int32", unlike_mxnet="MXNet truncates the step"),
    arange(5, 0, unlike_mxnet="MXNet refuses an empty range"),
    linspace(-1, 2, 7),
    linspace(3, 5, 1),
    linspace(0, 10, 4, endpoint=False, dtype="int32"),
    linspace(0.1, 0.9, 50, dtype="float64"),
    eye(3, 0, 0),
    eye(2, 5, 2, dtype="int64"),
    eye(5, 3, -1, dtype="float16"),
    eye(2, 2, 7),
    arange_like(CUBE),
    arange_like(CUBE, 3, 2, 5),
    arange_like(CUBE, 1, 3, axis=-1),
    measure("shape_array", CUBE),
    measure("shape_array", (), unlike_mxnet=NO_RANK_0),
    measure("size_array", CUBE),
    Move("zeros_like", [CUBE], np.zeros_like),
    Move("ones_like", [CUBE], np.ones_like),
    reshape(CUBE, (4, 6), shape=(4, 6)),
    reshape(CUBE, (4, 3, 2), shape=(4, 0, 2)),
    reshape(CUBE, (6, 1, 4), shape=(6, 1, -1)),
    reshape(CUBE, (8, 3), shape=(-1, 0)),
    reshape(CUBE, (6, 4), shape=(-1, 0), reverse=True),
    reshape(CUBE, (2, 3, 4, 1, 1), shape=(2, -2, 1, 1)),
    reshape(CUBE, (6, 4), shape=(-3, -2)),
    reshape(CUBE, (2, 12), shape=(0, -3)),
    reshape(CUBE, (1, 2, 3, 4), shape=(-4, 1, 2, -2)),
    reshape(CUBE, (2, 3, 2, 2), shape=(0, -1, -4, -1, 2)),
    reshape(CUBE, (2, 3, 1, 4), shape=(-2, 1, 4, -4), reverse=True),
    reshape(CUBE, (6, 4), target_shape=(0, 4)),
    reshape(CUBE, (2, 12), target_shape=(7, 0), keep_highest=True),
    reshape((1, 1), (), NO_RANK_0, shape=()),
    Move("Reshape", [CUBE], lambda x: x.reshape(len(x), 12), {"shape": (0, -1)}),
    Move("Reshape", [CUBE], lambda x: x.reshape(-1, 2), {"shape": (-1, 2)}),
    numpy_reshape(CUBE, (-1, 4)),
    numpy_reshape((1, 1), (), empty=[]),
    numpy_reshape((0, 3), (5, 0)),
    Move("Flatten", [CUBE], lambda x: x.reshape(len(x), 12)),
    Move("Flatten", [(5,)], lambda x: x[:, None]),
    Move("Flatten", [()], lambda x: x.reshape(1, 1), unlike_mxnet=NO_RANK_0),
    Move("reshape_like", [CUBE, (6, 4)], lambda x, like: x.reshape(like.shape)),
    Move(
        "reshape_like",
        [CUBE, (5, 2, 2)],
        lambda x, _: x.reshape(len(x), 3, 2, 2),
        {"lhs_begin": -1, "rhs_begin": 1},
    ),
    Move(
        "reshape_like",
        [CUBE, (5, 6, 7)],
        lambda x, _: x.reshape(6, 4),
        {"lhs_begin": 0, "lhs_end": 2, "rhs_begin": 1, "rhs_end": -1},
        empty=[1],
    ),
    Move("expand_dims", [CUBE], lambda x: x[:, None], {"axis": 1}),
    Move("expand_dims", [CUBE], lambda x: x[..., None], {"axis": -1}),
    Move("expand_dims", [()], lambda x: x[None], {"axis": 0}, unlike_mxnet=NO_RANK_0),
    Move("squeeze", [(2, 1, 3, 1)], np.squeeze),
    Move("squeeze", [(2, 1, 3, 1)], lambda x: x[..., 0], {"axis": -1}),
    Move("squeeze", [(1, 1)], np.ravel, empty=[]),
    transpose((5, 5)),
    transpose(CUBE),
    transpose(CUBE, (1, 0, 2)),
    transpose(CUBE, (-1, 0, 1), unlike_mxnet=NEGATIVE_AXES),
    transpose((131, 277)),
    transpose((3, 19, 5, 13), (0, 2, 3, 1)),
    transpose((2, 37, 41, 3), (0, 3, 1, 2)),
    transpose((2, 3, 37, 41), (0, 2, 3, 1)),
    transpose((2, 3, 1, 2, 3, 2, 2), (6, 0, 5, 2, 1, 4, 3), unlike_mxnet="MXNet stops at rank 6"),
    transpose((), unlike_mxnet=NO_RANK_0),
    swap_axes(CUBE, 0, -1),
    swap_axes(CUBE, 1, 1),
    reverse(CUBE, 1),
    reverse(CUBE, (0, 2)),
    reverse((3, 6001), (0, 1)),
    reverse((5, 16), 0),
    reverse(CUBE, -1, unlike_mxnet=NEGATIVE_AXES),
    depth_to_space((2, 18, 2, 3), 3),
    depth_to_space((1, 8, 33, 70), 2),
    space_to_depth((2, 2, 6, 9), 3),
    space_to_depth((1, 2, 66, 140), 2),
    diag((4,)),
    diag((3,), -2),
    diag((3, 5), 1),
    diag((5, 3), -3),
    diag((3, 2, 4), 1, -1, 0),
    diag((2, 3), 5, unlike_mxnet="MXNet refuses a diagonal of no elements"),
    stack(CUBE, 3, 0),
    stack(CUBE, 2, -1),
    stack((5,), 1, 1),
    stack((), 3, 0, unlike_mxnet=NO_RANK_0),
    split("SliceChannel", (2, 6, 3), 3, 1),
    split("SliceChannel", CUBE, 4, -1, squeeze=True),
    split("SliceChannel", CUBE, 1, 0),
    split("SliceChannel", (3, 12000), 2, 1),
    split("_split_v2", (2, 7), 3, 1),
    split("_split_v2", (7, 2), (2, 3), 0),
    split("_split_v2", CUBE, (1, 2), -2, squeeze=True),
    split("_split_v2", CUBE, (2, 2, 4), 2, unlike_mxnet="MXNet cannot bind an empty part"),
    concat([CUBE], 1),
    concat([CUBE, (2, 1, 4), (2, 5, 4)], 1),
    concat([(3, 4), (2, 4)], 0, empty=[0]),
    concat([(9, 1), (9, 2), (9, 1)], -1),
    concat([(2, 20000), (2, 33)], 1),
    slice_axis(CUBE, 1, 1, 3),
    slice_axis(CUBE, -1, -3, -1),
    slice_axis(CUBE, 0, 1, None),
    slice_axis((300, 200), 1, 7, 190),
    slice_axis(CUBE, 1, 2, 1, unlike_mxnet="MXNet refuses an empty range"),
    slice_axis(CUBE, 2, -9, 9, unlike_mxnet="MXNet refuses bounds beyond the ends"),
    broadcast_to((3, 1), (3, 20)),
    broadcast_to((1, 3, 1, 9), (4, 3, 2, 9)),
    broadcast_to((1, 1), (3, 20000), slack=4),
    broadcast_to((3, 1), (2, 3, 4), unlike_mxnet="MXNet adds no axes"),
    Move("broadcast_to", [(3, 1)], lambda x: x.repeat(4, 1), {"shape": (0, 4)}),
    Move("broadcast_like", [(1, 3, 1), CUBE], lambda x, y: np.broadcast_to(x, y.shape), empty=[1]),
    Move(
        "broadcast_like",
        [(5, 1), CUBE],
        lambda x, _: x.repeat(4, 1),
        {"lhs_axes": (-1,), "rhs_axes": (2,)},
    ),
    broadcast_axis((2, 1, 3, 1), (3, 1), (2, 4)),
    broadcast_axis((2, 3), (), ()),
    broadcast_axis((2, 1), (-1,), (3,), unlike_mxnet=NEGATIVE_AXES),
    repeat(CUBE, 3, None),
    repeat(CUBE, 2, 0),
    repeat(CUBE, 9, -1),
    repeat((70, 90), 3, 1),
    repeat(CUBE, 0, 1, unlike_mxnet="MXNet gives the shape (0,)"),
    tile(CUBE, (2, 1, 3)),
    tile(CUBE, (2,)),
    tile((3,), (2, 1, 2)),
    tile((40, 50), (3, 3)),
    tile(CUBE, ()),
    tile(CUBE, (0, 2), unlike_mxnet="MXNet refuses 0"),
    sum_like(CUBE, (3, 1), (0, 2)),
    sum_like(CUBE, (), (0, 1, 2)),
    sum_like(CUBE, (1, 3, 4), (0,)),
    Move("_sum_like", [CUBE, CUBE], lambda x, _: x, unlike_mxnet="Plait's own"),
    boolean_mask((9, 2, 3), 0),
    boolean_mask((50000,), 0),
    boolean_mask((2, 9, 3), -2, empty=[0], unlike_mxnet="MXNet takes axis 0 alone"),
]


def vary_new_arrays(rng, shape):
    def number(low, high):
        return int(rng.integers(low, high))

    dtype = str(rng.choice(["float16", "float32", "float64", "int8", "int32", "int64"]))
    value, start, step = number(-9, 9), number(-9, 9), number(1, 4) * int(rng.choice([-1, 1]))
    yield filled("_zeros", 0, shape, dtype=dtype)
    yield filled("_ones", 1, shape, dtype=dtype)
    yield filled("_full", value, shape, value=value, dtype=dtype)
    yield arange(
        start, start + step * number(1, 9) - np.sign(step) / 2, step, number(1, 4), dtype=dtype
    )
    yield linspace(start, value, number(1, 9), bool(number(0, 2)))
    yield eye(number(1, 6), number(0, 6), number(-3, 4), dtype=dtype)
    yield arange_like(shape, start, step, number(1, 4), rng.choice([None, 0, -1]))
    yield measure("shape_array", shape)
    yield measure("size_array", shape)
    yield Move("zeros_like", [shape], np.zeros_like)
    yield Move("ones_like", [shape], np.ones_like)


def vary_reshapes(rng, shape, axis):
    """`axis` is not negative, and `shape` has three axes or more."""
    a, b, *rest = shape
    codes, result = [
        ((-3, -2), (a * b, *rest)),
        ((0, -1), (a, b * int(np.prod(rest)))),
        ((-4, -1, a, -2), (1, *shape)),
        ((b, -1, -2, 1), (b, a, *rest, 1)),
    ][rng.integers(4)]
    yield reshape(shape, result, shape=codes)
    yield reshape(shape, (-1, *shape[-2:]), shape=(-1, 0, 0), reverse=True)
    yield numpy_reshape(shape, (-1, b))
    yield Move("Flatten", [shape], lambda x: x.reshape(a, -1))
    merged = (*shape[:axis], int(np.prod(shape[axis:])))
    ranges = {"lhs_begin": axis - len(shape), "rhs_begin": 1, "rhs_end": 2}
    yield Move("reshape_like", [shape, (2, merged[-1], 3)], lambda x, _: x.reshape(merged), ranges)
    yield Move("expand_dims", [shape], lambda x: np.expand_dims(x, ~axis), {"axis": ~axis})
    yield Move("squeeze", [(*shape, 2)], np.squeeze)


def vary(rng):
    def number(low, high):
        return int(rng.integers(low, high))

    def numbers(low, high, count):
        return tuple(rng.integers(low, high, count).tolist())

    def with_extent(extent):
        return (*shape[:axis], extent, *shape[axis + 1 :])

    shape = numbers(1, 5, number(3, 5))
    rank = len(shape)
    order = tuple(rng.permutation(rank).tolist())
    axis, other = order[:2]
    signed = axis - rank * number(0, 2)
    count, side = number(1, 4), number(1, 4)

    yield from vary_new_arrays(rng, shape)
    yield from vary_reshapes(rng, shape, axis)
    yield transpose(shape, order)
    yield swap_axes(shape, signed, other)
    yield reverse(shape, tuple(sorted(order[:count])))
    yield depth_to_space((shape[0], count * side**2, *shape[1:3]), side)
    yield space_to_depth((shape[0], count, side * shape[1], side * shape[2]), side)
    yield diag(shape, number(1 - shape[axis], shape[other]), signed, other)
    yield diag(shape[:1], number(-2, 3))
    yield concat([with_extent(extent) for extent in numbers(1, 4, count)], signed)
    yield stack(shape, count, signed)
    yield split("SliceChannel", with_extent(count * side), count, signed, squeeze=side == 1)
    yield split("_split_v2", with_extent(count + side), count, signed)
    yield split("_split_v2", with_extent(7), (count, count + side), signed)
    yield slice_axis(with_extent(7), signed, count, -side)
    yield repeat(shape, count, rng.choice([None, signed]))
    yield tile(shape[:side], numbers(1, 4, count))
    yield broadcast_to(with_extent(1), shape)
    yield broadcast_axis(with_extent(1), (axis,), (count,))
    yield Move(
        "broadcast_like",
        [with_extent(1), (2, count)],
        lambda x, _: x.repeat(count, axis),
        {"lhs_axes": (signed,), "rhs_axes": (-1,)},
    )
