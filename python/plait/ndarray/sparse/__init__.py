"""Arrays that store only some of their rows or entries. Every operator takes them."""

from ..._sparse_names import SparseNamespace as _SparseNamespace
from .._call import make_function as _make_function
from .._functions import add, divide, multiply, subtract
from . import _calls  # noqa: F401
from ._base import BaseSparseNDArray, zeros
from ._csr import CSRNDArray, csr_matrix
from ._functions import array, empty
from ._row_sparse import RowSparseNDArray, row_sparse_array

__all__ = ["BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray", "csr_matrix", "row_sparse_array"]
__all__ += ["add", "array", "divide", "empty", "multiply", "subtract", "zeros"]

_operators = _SparseNamespace(globals(), _make_function)
__getattr__ = _operators.get
__dir__ = _operators.dir
__all__ += _operators.names
