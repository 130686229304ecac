"""The operators that MXNet files under contrib, on arrays."""

from typing import TYPE_CHECKING

from .._operators import Namespace
from . import _updates
from ._call import make_function
from ._updates import *  # noqa: F403
from .ndarray import NDArray

if TYPE_CHECKING:
    from .._stubs.ndarray_contrib import *  # noqa: F403
else:
    _operators = Namespace(globals(), make_function, prefix="_contrib_")
    __getattr__ = _operators.get
    __dir__ = _operators.dir
    __all__ = [*_operators.names, *_updates.__all__, "isfinite", "isinf", "isnan"]


def isnan(data: NDArray) -> NDArray:
    """1 where an element is NaN, and 0 elsewhere."""
    return data != data


def isfinite(data: NDArray) -> NDArray:
    """1 where an element is neither NaN nor infinite, and 0 elsewhere."""
    return data * 0 == 0


def isinf(data: NDArray) -> NDArray:
    """1 where an element is infinite, and 0 elsewhere."""
    return isnan(data) == isfinite(data)
