"""Batches of data, and the iterators that supply them."""

from ._batch import DataBatch, DataDesc
from ._image_records import ImageRecordIter, ImageRecordUInt8Iter
from ._iterator import DataIter
from ._ndarray_iterator import NDArrayIter

__all__ = [
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageRecordIter",
    "ImageRecordUInt8Iter",
    "NDArrayIter",
]
