"""Dropout, in the settings that leave nothing to chance. See test_random.py too."""

import numpy as np

from support.operator_cases import Case

SHAPE = (3, 7)

CASES = [
    Case("Dropout", [SHAPE], lambda x: x),
    Case("Dropout", [SHAPE], lambda x: x, {"axes": (1,)}),
    Case("Dropout", [SHAPE], lambda x: x, {"p": 0}, train=True),
    Case("Dropout", [SHAPE], np.zeros_like, {"p": 1}, train=True, unlike_mxnet="MXNet gives NaN"),
]
