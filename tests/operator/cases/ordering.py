import numpy as np

from support.operator_cases import Case, Distinct, Whole

CUBE = (2, 3, 4)


def first_positions(x, axis, count, is_ascend):
    order = np.argsort(x if is_ascend else -x, axis, kind="stable")
    return order.take(range(count) if count > 0 else range(order.shape[axis or 0]), axis or 0)


def ordered(result, x, axis, count, is_ascend):
    positions = first_positions(x, axis, count, is_ascend)
    values = np.take_along_axis(x, positions, axis)
    if result != "mask":
        return {"value": values, "indices": positions, "both": (values, positions)}[result]
    mask = np.zeros(x.size if axis is None else x.shape)
    np.put_along_axis(mask, positions, 1, axis or 0)
    return mask.reshape(x.shape)


def row(op, data, result, attrs):
    axis, count, dtype = attrs["axis"], attrs.get("k", 0), attrs.get("dtype")
    dtypes = {"indices": lambda _: dtype, "both": lambda own: (own, dtype)}
    has_ties = isinstance(data, Whole)
    return Case(
        op,
        [data],
        lambda x: ordered(result, x, axis, count, attrs["is_ascend"]),
        attrs,
        integers=True,
        out_dtype=dtypes.get(result, np.dtype),
        empty=None if (axis or 0) % len(data.shape) else [],
        differentiable=dtype in (None, "float32") and not has_ties,
        unlike_mxnet="MXNet orders ties at will" * (has_ties and op != "sort"),
    )


def sort(data, axis=-1, is_ascend=True):
    return row("sort", data, "value", {"axis": axis, "is_ascend": is_ascend})


def argsort(data, axis=-1, is_ascend=True, dtype="float32"):
    return row("argsort", data, "indices", {"axis": axis, "is_ascend": is_ascend, "dtype": dtype})


def topk(data, k, result, axis=-1, is_ascend=False, dtype="float32"):
    attrs = {"axis": axis, "k": k, "ret_typ": result, "is_ascend": is_ascend, "dtype": dtype}
    return row("topk", data, result, attrs)


def take_along(x, positions):
    inside = (positions >= 0) & (positions < x.shape[1])
    return np.take_along_axis(x, positions.astype(int) * inside, 1) * inside


def put_along(values, positions, like):
    return values * (positions == np.arange(like.shape[1])[:, None])


CASES = [
    sort(Distinct(CUBE)),
    sort(Distinct(CUBE), 0, is_ascend=False),
    sort(Distinct((3, 70)), None),
    sort(Whole((70, 250), -99, 99)),
    argsort(Distinct(CUBE), 1),
    argsort(Distinct(CUBE), None, dtype="uint8"),
    argsort(Whole((3, 40), -2, 3), is_ascend=False, dtype="int64"),
    argsort(Whole((300, 2), -9, 9), 0, dtype="float16"),
    topk(Distinct((3, 150)), 5, "value"),
    topk(Distinct((2, 900)), 40, "both", is_ascend=True),
    topk(Distinct(CUBE), 0, "both", 0, dtype="int32"),
    topk(Distinct(CUBE), 1, "indices", 1),
    topk(Distinct(CUBE), 2, "mask", 1),
    topk(Distinct(CUBE), 5, "mask", None),
    topk(Distinct(CUBE), 5, "value", None),
    topk(Whole((2, 200), 0, 9), 3, "indices"),
    Case(
        "_take_along",
        [CUBE, Whole((2, 1, 4), -1, 5)],
        take_along,
        {"axis": 1},
        unlike_mxnet="Plait's own",
    ),
    Case(
        "_put_along",
        [(2, 1, 4), Whole((2, 1, 4), -1, 5), CUBE],
        put_along,
        {"axis": 1},
        unlike_mxnet="Plait's own",
    ),
]


def vary(rng):
    shape = tuple(rng.integers(1, 7, rng.integers(1, 4)).tolist())
    axis = int(rng.integers(-len(shape), len(shape)))
    data, is_ascend = Distinct(shape), bool(rng.integers(2))
    yield sort(data, rng.choice([axis, None]), is_ascend)
    yield argsort(data, axis, not is_ascend, str(rng.choice(["float32", "float64", "int32"])))
    for result in ["value", "indices", "mask", "both"]:
        yield topk(data, int(rng.integers(1, shape[axis] + 1)), result, axis, is_ascend)
