"""Batches of data, and the iterators that supply them."""

from ._batch import DataBatch, DataDesc
from ._iterator import DataIter
from ._ndarray_iterator import NDArrayIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter"]
