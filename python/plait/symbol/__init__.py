"""Symbols, and every operator as a function of symbols."""

from typing import TYPE_CHECKING

from .._operators import Namespace as _Namespace
from . import _functions, _internal, contrib, image, linalg, op, random, sparse  # noqa: F401
from ._call import make_function as _make_function
from ._functions import *  # noqa: F403
from ._groups import generate, recurrent_group
from ._mixed import mixed
from .symbol import Symbol

__all__ = ["Symbol", "contrib", "image", "linalg", "mixed", "op", "random", "sparse"]
__all__ += _functions.__all__
__all__ += ["generate", "recurrent_group"]

if TYPE_CHECKING:
    # The function `var` hides the operator of that name, which `op` offers.
    from .._stubs.symbol_op import *  # type: ignore[assignment]  # noqa: F403
else:
    _operators = _Namespace(globals(), _make_function)
    __getattr__ = _operators.get
    __dir__ = _operators.dir
    __all__ += [name for name in _operators.names if name != "var"]
