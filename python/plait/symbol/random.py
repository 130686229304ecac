"""Symbols that draw new random numbers in every forward pass.

A distribution's parameters are numbers, or symbols of one shape. With symbols, `shape` is drawn for
each of their elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._distributions import are_arrays
from .._dtype import DTypeLike
from .._operators import Namespace
from . import _internal
from ._call import make_function
from .symbol import Symbol

__all__ = [
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "shuffle",
    "uniform",
]

if TYPE_CHECKING:
    from .._stubs.symbol_random import *  # noqa: F403
else:  # `uniform_like` and its kin are operators as they stand.
    _operators = Namespace(globals(), make_function, prefix="_random_", suffix="_like")
    __getattr__ = _operators.get
    __dir__ = _operators.dir
    __all__ += _operators.names

_ShapeLike = int | Sequence[int] | None


def uniform(
    low: float | Symbol = 0,
    high: float | Symbol = 1,
    shape: _ShapeLike = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> Any:
    """Draws evenly from [low, high)."""
    return _draw("uniform", shape, dtype, kwargs, low=low, high=high)


def normal(
    loc: float | Symbol = 0,
    scale: float | Symbol = 1,
    shape: _ShapeLike = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> Any:
    """Draws from the normal distribution of mean `loc` and standard deviation `scale`."""
    return _draw("normal", shape, dtype, kwargs, loc=loc, scale=scale)


def gamma(
    alpha: float | Symbol = 1,
    beta: float | Symbol = 1,
    shape: _ShapeLike = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> Any:
    """Draws from the gamma distribution of shape `alpha` and scale `beta`."""
    return _draw("gamma", shape, dtype, kwargs, alpha=alpha, beta=beta)


def exponential(
    scale: float | Symbol = 1, shape: _ShapeLike = None, dtype: DTypeLike = None, **kwargs: Any
) -> Any:
    """Draws from the exponential distribution of mean `scale`."""
    return _draw("exponential", shape, dtype, kwargs, lam=1 / scale)


def poisson(
    lam: float | Symbol = 1, shape: _ShapeLike = None, dtype: DTypeLike = None, **kwargs: Any
) -> Any:
    """Draws counts from the Poisson distribution of mean `lam`."""
    return _draw("poisson", shape, dtype, kwargs, lam=lam)


def negative_binomial(
    k: float | Symbol = 1,
    p: float | Symbol = 1,
    shape: _ShapeLike = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> Any:
    """Draws the number of failures before success number `k`, in trials of chance `p`."""
    return _draw("negative_binomial", shape, dtype, kwargs, k=k, p=p)


def generalized_negative_binomial(
    mu: float | Symbol = 1,
    alpha: float | Symbol = 1,
    shape: _ShapeLike = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> Any:
    """Draws negative binomial counts of mean `mu` and variance `mu + alpha * mu**2`."""
    return _draw("generalized_negative_binomial", shape, dtype, kwargs, mu=mu, alpha=alpha)


def randn(*shape: int, **kwargs: Any) -> Any:
    """`normal`, with the extents as separate arguments."""
    return normal(shape=shape or None, **kwargs)


def randint(
    low: int, high: int, shape: _ShapeLike = None, dtype: DTypeLike = None, **kwargs: Any
) -> Any:
    """Draws whole numbers evenly from [low, high)."""
    return _internal._random_randint(low=low, high=high, shape=shape, dtype=dtype, **kwargs)


def multinomial(
    data: Symbol,
    shape: _ShapeLike = None,
    get_prob: bool = True,
    dtype: DTypeLike = "int32",
    **kwargs: Any,
) -> Any:
    """Draws classes, by the chances along the last axis of `data`.

    With `get_prob`, also gives the logarithm of each drawn class's chance, which has a gradient.
    """
    return _internal._sample_multinomial(data, shape, get_prob, dtype, **kwargs)


def shuffle(data: Symbol, **kwargs: Any) -> Any:
    """`data` with the slices along its first axis in a random order."""
    return _internal._shuffle(data, **kwargs)


def _draw(
    name: str, shape: _ShapeLike, dtype: DTypeLike, kwargs: dict[str, Any], **parameters: Any
) -> Any:
    kwargs |= {"shape": shape, "dtype": dtype}
    if are_arrays(parameters, Symbol):
        return getattr(_internal, f"_sample_{name}")(*parameters.values(), **kwargs)
    return getattr(_internal, f"_random_{name}")(**parameters, **kwargs)
