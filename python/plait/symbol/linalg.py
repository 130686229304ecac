"""The linear algebra operators, on symbols."""

from typing import TYPE_CHECKING

from .._operators import Namespace
from ._call import make_function

if TYPE_CHECKING:
    from .._stubs.symbol_linalg import *  # noqa: F403
else:
    _operators = Namespace(globals(), make_function, prefix="_linalg_")
    __getattr__ = _operators.get
    __dir__ = _operators.dir
    __all__ = list(_operators.names)
