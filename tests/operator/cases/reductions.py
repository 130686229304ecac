import numpy as np

from support.operator_cases import Case, Distinct, Uniform, Whole

CUBE = (2, 3, 4)
OWN = "Plait's own"
NUMPY_STYLE = "MXNet has it in mx.np alone: see test_numpy_style.py"


def given(**attrs):
    return {key: value for key, value in attrs.items() if value is not None and value is not False}


def typed(dtype):
    return {"out_dtype": lambda _: np.dtype(dtype)} if dtype else {}


def near_one(shape):
    return Uniform(shape, 0.8, 1.2)


def mean(x, axis, keepdims):
    """Truncates for integers, and is quiet on an empty axis."""
    total = x.sum(axis, keepdims=keepdims)
    result = total / np.prod([x.shape[i] for i in axis])
    return np.trunc(np.nan_to_num(result)) if x.dtype.kind == "i" else result


def reduction(op, data, axis=None, keepdims=False, exclude=False, **more):
    rank = len(getattr(data, "shape", data))
    listed = range(rank) if axis is None else [i % rank for i in np.atleast_1d(axis)]
    axes = tuple(i for i in range(rank) if (i in listed) != exclude)
    function = mean if op == "mean" else getattr(np, op)
    if op in ("max", "min") and 0 in axes:
        more["empty"] = []
    if op in ("max", "min"):
        more["covers"] = ["_keep_axes"]
    return Case(
        op,
        [data],
        lambda x: np.atleast_1d(function(x, axis=axes, keepdims=keepdims)),
        given(axis=axis, keepdims=keepdims, exclude=exclude),
        **{"integers": True, **more},
    )


def position(op, data, axis=None, keepdims=False):
    widened = {"float16": "float32", "uint8": "int32", "int8": "int32"}
    function = np.argmin if op == "argmin" else np.argmax
    return Case(
        op,
        [data],
        lambda x: np.atleast_1d(function(x, axis, keepdims=keepdims)),
        {} if op == "argmax_channel" else {"axis": axis, "keepdims": keepdims},
        integers=True,
        out_dtype=lambda dtype: widened.get(str(dtype), dtype),
        empty=None if axis else [],
        differentiable=op != "argmax_channel",  # MXNet gives it no gradient to compare.
    )


def numpy_sum(shape, axis=None, keepdims=False, dtype=None, initial=None):
    return Case(
        "_np_sum",
        [shape],
        lambda x: x.sum(axis, keepdims=keepdims, initial=initial or 0),
        given(axis=axis, dtype=dtype, keepdims=keepdims, initial=initial),
        integers=True,
        unlike_mxnet=NUMPY_STYLE,
        **typed(dtype),
    )


def norm(shape, order=2, axis=None, keepdims=False, dtype=None, **more):
    def reference(x):
        return np.atleast_1d((abs(x) ** order).sum(axis, keepdims=keepdims) ** (1 / order))

    attrs = given(ord=order, axis=axis, out_dtype=dtype, keepdims=keepdims)
    return Case("norm", [shape], reference, attrs, **typed(dtype), **more)


def variance(x, axis, ddof=0, keepdims=False):
    """Quiet on an empty axis, as `np.var` is not."""
    count = np.ones_like(x).sum(axis, keepdims=keepdims)
    center = x.sum(axis, keepdims=True) / np.ones_like(x).sum(axis, keepdims=True)
    return ((x - center) ** 2).sum(axis, keepdims=keepdims) / np.maximum(count - ddof, 0)


def moments(shape, axes, keepdims=False, **more):
    def reference(x):
        over = axes or tuple(range(x.ndim))
        results = mean(x, over, keepdims), variance(x, over, keepdims=keepdims)
        return tuple(map(np.atleast_1d, results))

    attrs = given(axes=axes, keepdims=keepdims)
    return Case("moments", [shape], reference, attrs, covers=["_share_out"], **more)


def var(shape, axis=None, ddof=0, keepdims=False, dtype=None):
    return Case(
        "_npi_var",
        [shape],
        lambda x: variance(x, axis, ddof, keepdims),
        given(axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims),
        unlike_mxnet=NUMPY_STYLE,
        **typed(dtype),
    )


def normalize_moments(count_shape, shape, shift):
    return Case(
        "normalize_moments",
        [Uniform(count_shape, 2, 5), shape, shape],
        lambda n, s1, s2: (s1 / n + shift, s2 / n - (s1 / n) ** 2),
        {"shift": shift},
        empty=[1, 2],
        unlike_mxnet=OWN,
    )


def histogram(data, bins, bounds):
    """The rows' values are eighths, which every float holds, as it does their edges."""
    return Case(
        "_histogram",
        [data],
        lambda x: np.histogram(x, bins, bounds),
        {"bin_cnt": bins, "range": bounds},
        out_dtype=lambda dtype: ("int64", dtype),
        differentiable=False,
    )


class Edges(Uniform):
    """Uneven quarters, in rising order."""

    def draw(self, rng):
        return rng.integers(1, 6, self.shape).cumsum() / 4 - 2


def uneven_histogram(data, edges):
    return Case(
        "_histogram",
        [data, Edges((edges,))],
        np.histogram,
        out_dtype=lambda dtype: ("int64", dtype),
        differentiable=False,
        empty=[0],
    )


REDUCTIONS = [
    ("sum", Uniform),
    ("mean", Uniform),
    ("prod", near_one),
    ("max", Distinct),
    ("min", Distinct),
]
NAN_REDUCTIONS = [("nansum", Uniform), ("nanprod", near_one)]

CASES = []
for op, data in REDUCTIONS:
    CASES += [
        reduction(op, data((2, 3, 4))),
        reduction(op, data((2, 3, 4)), keepdims=True),
        reduction(op, data((3, 45)), -1),
        reduction(op, data((2, 7, 21)), 1, keepdims=True),
        reduction(op, data((3, 2, 4, 2, 3)), (0, 2, -1)),
        reduction(op, data((2, 3, 4)), 1, exclude=True),
        reduction(op, data((2, 3)), (0, 1), exclude=True),
        reduction(op, data((5, 1)), 1),
    ]

# Shapes that need several levels of the tree, and several strips of columns.
for op, data in [("sum", Uniform), ("max", Distinct)]:
    CASES += [
        reduction(op, data((3, 9001)), 1, slack=4),
        reduction(op, data((131, 1031)), 0, slack=4),
        reduction(op, data((17001, 3)), 0, slack=4),
        reduction(op, data((133, 3, 35)), (0, 2), slack=4),
    ]
CASES += [reduction("sum", (), unlike_mxnet="MXNet has no rank 0")]

for op in ["argmax", "argmin"]:
    CASES += [
        position(op, Distinct((2, 3, 4))),
        position(op, Distinct((2, 3, 4)), keepdims=True),
        position(op, Distinct((3, 301)), -1),
        position(op, Distinct((2, 5, 1100)), 1, keepdims=True),
        position(op, Whole((9, 40), 0, 3), 0),
        position(op, Whole((9, 40), 0, 3), 1),
    ]

for op, data in NAN_REDUCTIONS:
    CASES += [
        reduction(op, data((3, 45)), -1),
        reduction(op, data((2, 7, 21)), 1, keepdims=True),
        reduction(op, data((5, 1)), 0, exclude=True),
    ]

CASES += [
    position("argmax_channel", Distinct(CUBE), 1),
    numpy_sum(CUBE),
    numpy_sum(CUBE, ()),
    numpy_sum(CUBE, (0, -1), keepdims=True, initial=3),
    numpy_sum(CUBE, 1, dtype="float64"),
    norm(CUBE, integers=True),
    norm(CUBE, 1, (0, 2), integers=True),
    norm((3, 150), 2, -1, keepdims=True),
    norm((131, 133), 2, 0),
    norm((2, 9001), 1, 1),
    norm((5, 1), 2, 1),
    norm(CUBE, 2, 1, dtype="float64", unlike_mxnet="MXNet fails on out_dtype"),
    moments(CUBE, (0, 2)),
    moments((5, 3, 1100), (-1,), keepdims=True),
    moments((5, 1), (1,)),
    moments(CUBE, None, unlike_mxnet="MXNet needs the axes"),
    var(CUBE),
    var(CUBE, (0, -1), ddof=1),
    var(CUBE, 1, keepdims=True),
    var(CUBE, ()),
    normalize_moments((1,), CUBE, 0),
    normalize_moments((), (5,), 1.5),
    histogram(Distinct((5, 9)), 4, (-2, 2)),
    histogram(Whole((40000,), -3, 9), 5, (-1, 6.5)),
    uneven_histogram(Distinct((5, 9)), 6),
]


def vary(rng):
    def flag():
        return bool(rng.integers(2))

    shape = tuple(rng.integers(1, 6, rng.integers(2, 5)).tolist())
    rank = len(shape)
    order = rng.permutation(rank) - rank * rng.integers(0, 2, rank)
    axes = tuple(order[: rng.integers(1, rank + 1)].tolist())
    for op, data in REDUCTIONS + NAN_REDUCTIONS:
        yield reduction(op, data(shape), axes, flag(), flag())
    yield position("argmax", Distinct(shape), axes[0] % rank, flag())
    yield position("argmin", Distinct(shape), axes[0], flag())
    yield position("argmax_channel", Distinct(shape), 1)
    yield numpy_sum(shape, axes, flag())
    yield norm(shape, int(rng.integers(1, 3)), axes, flag())
    yield moments(shape, axes, flag())
    yield var(shape, axes, 0, flag())
    low, bins = int(rng.integers(-3, 1)), int(rng.integers(1, 9))
    yield histogram(Distinct(shape), bins, (low, low + bins / 2))
    yield uneven_histogram(Distinct(shape), bins + 1)
