import numpy as np

from support.operator_cases import Case, Distinct, Uniform, Whole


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
    given = {"axis": axis, "keepdims": keepdims or None, "exclude": exclude or None}
    return Case(
        op,
        [data],
        lambda x: np.atleast_1d(function(x, axis=axes, keepdims=keepdims)),
        {key: value for key, value in given.items() if value is not None},
        **{"integers": True, **more},
    )


def position(op, data, axis=None, keepdims=False):
    widened = {"float16": "float32", "uint8": "int32", "int8": "int32"}
    return Case(
        op,
        [data],
        lambda x: np.atleast_1d(getattr(np, op)(x, axis, keepdims=keepdims)),
        {"axis": axis, "keepdims": keepdims},
        integers=True,
        out_dtype=lambda dtype: widened.get(str(dtype), dtype),
        empty=None if axis else [],
    )


CASES = []
for op, data in [
    ("sum", Uniform),
    ("mean", Uniform),
    ("prod", lambda shape: Uniform(shape, 0.8, 1.2)),
    ("max", Distinct),
    ("min", Distinct),
]:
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
