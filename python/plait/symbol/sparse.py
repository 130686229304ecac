"""The operators that MXNet files under sparse, on symbols."""

from .._sparse_names import SparseNamespace
from ._call import make_function

_operators = SparseNamespace(globals(), make_function)
__getattr__ = _operators.get
__dir__ = _operators.dir
__all__ = list(_operators.names)
