"""The operators that MXNet files under contrib, on symbols."""

from typing import TYPE_CHECKING

from .._operators import Namespace
from . import _updates
from ._call import make_function
from ._updates import *  # noqa: F403

if TYPE_CHECKING:
    from .._stubs.symbol_contrib import *  # noqa: F403
else:
    _operators = Namespace(globals(), make_function, prefix="_contrib_")
    __getattr__ = _operators.get
    __dir__ = _operators.dir
    __all__ = [*_operators.names, *_updates.__all__]
