"""NumPy's version of each unary operator."""

import numpy as np
from scipy import special

_ANY, _POSITIVE, _WITHIN_ONE = (-4, 4), (0.2, 5), (-0.9, 0.9)


def _rounding(function):
    return (lambda x: function(x) if x.dtype.kind == "f" else x), _ANY, True


def _nearest(x, half_goes_out):
    with np.errstate(invalid="ignore"):
        fraction = np.abs(x - np.trunc(x))
    goes_out = (fraction > 0.5) | ((fraction == 0.5) & half_goes_out)
    return np.trunc(x) + np.sign(x) * goes_out


def _gamma(x):
    """C's answers at the poles, on which SciPy's versions differ."""
    is_pole = (x < 0) & (x == np.floor(x))
    return np.where(is_pole, np.nan, np.where(x == 0, np.copysign(np.inf, x), special.gamma(x)))


def _digamma(x):
    """SciPy's own reflection loses digits beside the poles."""
    reflected = special.digamma(1 - x) - np.pi / np.tan(np.pi * (x - np.round(x)))
    return np.where(x > 0, special.digamma(x), reflected)


def _gammaln(x):
    """SciPy's overflows at both ends of the range."""
    at_the_ends = [np.abs(x) < 1e-300, np.isinf(x), x > 1e300]
    return np.select(
        at_the_ends, [-np.log(np.abs(x)), np.inf, x * (np.log(x) - 1)], special.gammaln(x)
    )


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


#: Those that MXNet lacks. name: (reference, a range of ordinary inputs, whether it takes integers)
OWN_UNARY = {
    "_softrelu": (lambda x: np.logaddexp(0, x), _ANY, False),
    "_selu": (lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772), _ANY, False),
    "_gelu": (lambda x: np.where(x == -np.inf, 0, x * special.ndtr(x)), _ANY, False),
    "_digamma": (_digamma, _POSITIVE, False),
}

UNARY = OWN_UNARY | {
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
    "softsign": (lambda x: x / (1 + np.abs(x)), _ANY, False),
    "degrees": (np.degrees, _ANY, False),
    "radians": (np.radians, _ANY, False),
    "floor": _rounding(np.floor),
    "ceil": _rounding(np.ceil),
    "trunc": _rounding(np.trunc),
    "round": _rounding(lambda x: _nearest(x, half_goes_out=True)),
    "rint": _rounding(lambda x: _nearest(x, half_goes_out=x < 0)),
    "logical_not": (np.logical_not, _ANY, True),
    "rsqrt": (lambda x: 1 / np.sqrt(x), _POSITIVE, False),
    "cbrt": (np.cbrt, _POSITIVE, False),
    "rcbrt": (lambda x: 1 / np.cbrt(x), (-5, -0.2), False),
    "expm1": (np.expm1, _ANY, False),
    "log1p": (np.log1p, (-0.8, 5), False),
    "log2": (np.log2, _POSITIVE, False),
    "log10": (np.log10, _POSITIVE, False),
    "sin": (np.sin, _ANY, False),
    "cos": (np.cos, _ANY, False),
    "tan": (np.tan, (-1.3, 1.3), False),
    "arcsin": (np.arcsin, _WITHIN_ONE, False),
    "arccos": (np.arccos, _WITHIN_ONE, False),
    "arctan": (np.arctan, _ANY, False),
    "sinh": (np.sinh, _ANY, False),
    "cosh": (np.cosh, _ANY, False),
    "arcsinh": (np.arcsinh, _ANY, False),
    "arccosh": (np.arccosh, (1.1, 5), False),
    "arctanh": (np.arctanh, _WITHIN_ONE, False),
    "erf": (special.erf, _ANY, False),
    "erfinv": (special.erfinv, _WITHIN_ONE, False),
    "gamma": (_gamma, _POSITIVE, False),
    "gammaln": (_gammaln, (-0.9, -0.1), False),
}

#: The unary operator behind each `act_type` of Activation.
ACTIVATIONS = {
    "relu": "relu",
    "sigmoid": "sigmoid",
    "softrelu": "_softrelu",
    "softsign": "softsign",
    "tanh": "tanh",
}
