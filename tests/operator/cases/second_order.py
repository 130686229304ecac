"""Operators that gradient rules call, so that the gradients of gradients are checked too."""

from functools import partial

import numpy as np
from scipy import special

from support.operator_cases import Case, Uniform

Internal = partial(Case, unlike_mxnet="Plait's own")

SHAPE = (3, 7)
SOFTMAX = {"axis": 1, "temperature": 2}


def row_sums(x):
    return x.sum(1, keepdims=True)


def spread(dy, like):
    return np.broadcast_to(dy[:, None], like.shape)


CASES = [
    Internal("_relu_grad", [SHAPE, SHAPE], lambda dy, y: dy * (y > 0)),
    Internal("_sigmoid_grad", [SHAPE, SHAPE], lambda dy, y: dy * y * (1 - y)),
    Internal("_tanh_grad", [SHAPE, SHAPE], lambda dy, y: dy * (1 - y * y)),
    Internal(
        "_gelu_grad",
        [SHAPE, SHAPE],
        lambda dy, x: dy * (special.ndtr(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)),
    ),
    Internal(
        "_leaky_relu_grad", [SHAPE, SHAPE], lambda dy, x: np.where(x > 0, dy, dy * 3), {"slope": 3}
    ),
    Internal("_prelu_slope", [SHAPE, (3, 1)], lambda x, slope: np.where(x > 0, 1, slope)),
    Internal("_sum_grad", [(3,), SHAPE], spread, {"axis": 1}),
    Internal("_mean_grad", [(3,), SHAPE], lambda dy, like: spread(dy, like) / 7, {"axis": 1}),
    Internal("_split_like", [SHAPE, (3, 2), (3, 5)], lambda dy, *_: (dy[:, :2], dy[:, 2:])),
    Internal(
        "_slice_axis_grad",
        [(3, 4), SHAPE],
        lambda dy, _: np.pad(dy, [(0, 0), (1, 2)]),
        {"axis": 1, "begin": 1, "end": 5},
    ),
    Internal(
        "_softmax_grad",
        [SHAPE, Uniform(SHAPE, 0, 1)],
        lambda dy, y: y * (dy - row_sums(dy * y)) / 2,
        SOFTMAX,
    ),
    Internal(
        "_log_softmax_grad",
        [SHAPE, Uniform(SHAPE, -3, 0)],
        lambda dy, y: (dy - np.exp(y) * row_sums(dy)) / 2,
        SOFTMAX,
    ),
]
