"""NumPy's version of each unary operator."""

import numpy as np

_ANY, _POSITIVE = (-4, 4), (0.2, 5)

#: name: (reference, a range of ordinary inputs, whether it takes integers)
UNARY = {
    "negative": (np.negative, _ANY, True),
    "abs": (np.abs, _ANY, True),
    "sign": (np.sign, _ANY, True),
    "square": (np.square, _ANY, True),
    "reciprocal": (np.reciprocal, _POSITIVE, False),
    "sqrt": (np.sqrt, _POSITIVE, False),
    "exp": (np.exp, _ANY, False),
    "log": (np.log, _POSITIVE, False),
    "relu": (lambda x: np.maximum(x, 0), _ANY, True),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), _ANY, False),
    "tanh": (np.tanh, _ANY, False),
    "_softrelu": (lambda x: np.logaddexp(0, x), _ANY, False),
    "softsign": (lambda x: x / (1 + np.abs(x)), _ANY, False),
}

#: The unary operator behind each `act_type` of Activation.
ACTIVATIONS = {
    "relu": "relu",
    "sigmoid": "sigmoid",
    "softrelu": "_softrelu",
    "softsign": "softsign",
    "tanh": "tanh",
}
