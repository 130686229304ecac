import numpy as np

from support.operator_cases import Case, Whole


def marks(indices, depth):
    return np.asarray(indices)[..., None] == np.arange(depth)


CASES = [
    Case(
        "one_hot",
        [Whole((3, 4), -1, 7)],
        lambda i: marks(i, 5),
        {"depth": 5},
        out_dtype=lambda _: np.dtype("float32"),
    ),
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
    depth = int(rng.integers(1, 9))
    yield Case(
        "one_hot",
        [Whole(tuple(rng.integers(1, 5, rng.integers(1, 4)).tolist()), -2, 10)],
        lambda i: marks(i, depth),
        {"depth": depth},
        out_dtype=lambda _: np.dtype("float32"),
    )
