"""Random operators, in the settings that leave nothing to chance. See test_random.py too."""

import numpy as np

from support.operator_cases import Case

SHAPE = (3, 7)


def constant(op, value, dtype, **attrs):
    attrs["shape"] = SHAPE
    return Case(op, [], lambda: np.full(SHAPE, value), attrs, out_dtype=lambda _: dtype)


CASES = [
    constant("_random_uniform", 2, "float32", low=2, high=2),
    constant("_random_normal", -3, "float32", loc=-3, scale=1e-30),
    constant("_random_randint", -5, "int32", low=-5, high=-4),
    Case("Dropout", [SHAPE], lambda x: x),
    Case("Dropout", [SHAPE], lambda x: x, {"axes": (1,)}),
    Case("Dropout", [SHAPE], lambda x: x, {"p": 0}, train=True),
    Case("Dropout", [SHAPE], np.zeros_like, {"p": 1}, train=True, unlike_mxnet="MXNet gives NaN"),
]
