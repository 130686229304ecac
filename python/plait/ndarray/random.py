"""Random arrays. Each function takes its shape and dtype from `out` where that is given.

A distribution's parameters are numbers, or arrays of one shape. With arrays, `shape` is drawn for
each of their elements, and the result lies on their device.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._distributions import are_arrays
from .._dtype import DTypeLike
from .._operators import Namespace, operator_named
from ..context import Context
from ._call import call, make_function
from ._functions import ShapeLike, empty
from .ndarray import NDArray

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
    from .._stubs.ndarray_random import *  # noqa: F403
else:  # `uniform_like` and its kin are operators as they stand.
    _operators = Namespace(globals(), make_function, prefix="_random_", suffix="_like")
    __getattr__ = _operators.get
    __dir__ = _operators.dir
    __all__ += _operators.names


def uniform(
    low: float | NDArray = 0,
    high: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws evenly from [low, high)."""
    return _draw("uniform", shape, dtype, ctx, out, kwargs, low=low, high=high)


def normal(
    loc: float | NDArray = 0,
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws from the normal distribution of mean `loc` and standard deviation `scale`."""
    return _draw("normal", shape, dtype, ctx, out, kwargs, loc=loc, scale=scale)


def gamma(
    alpha: float | NDArray = 1,
    beta: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws from the gamma distribution of shape `alpha` and scale `beta`."""
    return _draw("gamma", shape, dtype, ctx, out, kwargs, alpha=alpha, beta=beta)


def exponential(
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws from the exponential distribution of mean `scale`."""
    return _draw("exponential", shape, dtype, ctx, out, kwargs, lam=1 / scale)


def poisson(
    lam: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws counts from the Poisson distribution of mean `lam`."""
    return _draw("poisson", shape, dtype, ctx, out, kwargs, lam=lam)


def negative_binomial(
    k: float | NDArray = 1,
    p: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws the number of failures before success number `k`, in trials of chance `p`."""
    return _draw("negative_binomial", shape, dtype, ctx, out, kwargs, k=k, p=p)


def generalized_negative_binomial(
    mu: float | NDArray = 1,
    alpha: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws negative binomial counts of mean `mu` and variance `mu + alpha * mu**2`."""
    return _draw(
        "generalized_negative_binomial", shape, dtype, ctx, out, kwargs, mu=mu, alpha=alpha
    )


def randn(*shape: int, **kwargs: Any) -> NDArray:
    """`normal`, with the extents as separate arguments."""
    return normal(shape=shape or None, **kwargs)


def randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Draws whole numbers evenly from [low, high). They are int32 by default."""
    if isinstance(low, NDArray) or isinstance(high, NDArray):
        raise TypeError("[_random_randint] low and high must be numbers, not arrays")
    dtype = "int32" if dtype is None and out is None else dtype
    return _draw("randint", shape, dtype, ctx, out, kwargs, low=low, high=high)


def multinomial(
    data: NDArray,
    shape: ShapeLike | None = None,
    get_prob: bool = False,
    out: NDArray | list[NDArray] | None = None,
    dtype: DTypeLike = "int32",
    **kwargs: Any,
) -> Any:
    """Draws classes, by the chances along the last axis of `data`.

    With `get_prob`, also gives the logarithm of each drawn class's chance, which has a gradient.
    """
    kwargs |= {"shape": shape, "get_prob": get_prob, "dtype": dtype, "out": out}
    return call(operator_named("_sample_multinomial"), (data,), kwargs)


def shuffle(data: NDArray, **kwargs: Any) -> NDArray:
    """A copy of `data` with the slices along its first axis in a random order."""
    result: NDArray = call(operator_named("_shuffle"), (data,), kwargs)
    return result


def _draw(
    name: str,
    shape: ShapeLike | None,
    dtype: DTypeLike,
    ctx: Context | None,
    out: NDArray | None,
    kwargs: dict[str, Any],
    **parameters: Any,
) -> NDArray:
    if are_arrays(parameters, NDArray):
        name, inputs = f"_sample_{name}", tuple(parameters.values())
    else:
        name, inputs, kwargs = f"_random_{name}", (), kwargs | parameters
        if out is None:  # In an attribute, an extent of 0 would stand for an unknown one.
            out, shape = empty(1 if shape is None else shape, ctx, dtype), None
    kwargs |= {"shape": shape, "dtype": dtype, "out": out}
    result: NDArray = call(operator_named(name), inputs, kwargs)
    return result
