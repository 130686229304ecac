"""The public operators on arrays, with none of the plain functions."""

from .._operators import Namespace
from ._call import make_function

_operators = Namespace(globals(), make_function)
__getattr__ = _operators.get
__dir__ = _operators.dir
__all__ = list(_operators.names)
