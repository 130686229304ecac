"""What tests run on and under, and the errors that they allow."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._dtype import DTypeLike
from ..context import Context, _defaults, current_context, num_gpus

__all__ = [
    "default_atols",
    "default_context",
    "default_dtype",
    "default_numeric_eps",
    "default_rtols",
    "environment",
    "get_atol",
    "get_rtol",
    "list_gpus",
    "retry",
    "set_default_context",
]

P = ParamSpec("P")
T = TypeVar("T")
ByDType = dict[np.dtype[Any], float]

_FLOATS = [np.dtype(name) for name in ("float16", "float32", "float64")]
_EXACT = [np.dtype(n) for n in ("bool", "int8", "uint8", "int32", "uint32", "int64", "uint64")]
FLOAT64 = _FLOATS[-1]


def default_context() -> Context:
    """The device that the checks run on: the current context."""
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Makes `ctx` this thread's current context, until the innermost `with` of one ends."""
    _defaults.pop()
    _defaults.push(ctx)


def list_gpus() -> range:
    """The indices of the GPUs."""
    return range(num_gpus())


def default_dtype() -> type[np.float32]:
    """The dtype of the data that the checks make."""
    return np.float32


def default_rtols() -> ByDType:
    """The relative error that each dtype is allowed."""
    return dict(zip(_FLOATS, (1e-2, 1e-4, 1e-5), strict=True)) | dict.fromkeys(_EXACT, 0)


def default_atols() -> ByDType:
    """The absolute error that each dtype is allowed."""
    return dict(zip(_FLOATS, (1e-1, 1e-3, 1e-20), strict=True)) | dict.fromkeys(_EXACT, 0)


def default_numeric_eps() -> ByDType:
    """The step of a finite difference in each dtype."""
    return dict(zip(_FLOATS, (2**-6, 2**-9, 2**-14), strict=True))


def get_rtol(rtol: float | None = None, dtype: DTypeLike = FLOAT64) -> float:
    """`rtol`, or else the default for `dtype`."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_atol(atol: float | None = None, dtype: DTypeLike = FLOAT64) -> float:
    """`atol`, or else the default for `dtype`."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


@contextlib.contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Sets environment variables for a `with` block or a decorated function.

    It takes a name and a value, or a dict. A value of None unsets the variable.
    """
    settings: Mapping[str, str | None] = args[0] if len(args) == 1 else dict([args])
    before = {name: os.environ.get(name) for name in settings}
    try:
        _set_variables(settings)
        yield
    finally:
        _set_variables(before)


def _set_variables(settings: Mapping[str, str | None]) -> None:
    for name, value in settings.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def retry(n: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Decorates a test that may fail by chance, so that it gets `n` tries."""
    if n < 1:
        raise ValueError(f"a test needs at least one try, got {n}")

    def decorate(test: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(test)
        def repeated(*args: P.args, **kwargs: P.kwargs) -> T:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return repeated

    return decorate
