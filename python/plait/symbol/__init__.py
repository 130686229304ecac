"""Symbols, and every operator as a function of symbols."""

from .._operators import Namespace as _Namespace
from . import _functions, _internal, contrib, image, linalg, op, random  # noqa: F401
from ._call import make_function as _make_function
from ._functions import *  # noqa: F403
from .symbol import Symbol

_operators = _Namespace(globals(), _make_function)
__getattr__ = _operators.get
__dir__ = _operators.dir
__all__ = ["Symbol", "contrib", "image", "linalg", "op", "random"]
__all__ += _functions.__all__
__all__ += [name for name in _operators.names if name != "var"]  # That one makes a variable.
