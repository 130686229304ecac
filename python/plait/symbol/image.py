"""The image operators, on symbols."""

from .._operators import Namespace
from ._call import make_function

_operators = Namespace(globals(), make_function, prefix="_image_")
__getattr__ = _operators.get
__dir__ = _operators.dir
__all__ = list(_operators.names)
