"""Batches of data, and the iterators that supply them."""

from ._batch import DataBatch, DataDesc
from ._image_records import ImageRecordIter, ImageRecordUInt8Iter
from ._iterator import DataIter
from ._mnist_iterator import MNISTIter
from ._ndarray_iterator import NDArrayIter
from ._prefetching_iterator import PrefetchingIter
from ._resize_iterator import ResizeIter
from ._text_iterators import CSVIter, LibSVMIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageRecordIter",
    "ImageRecordUInt8Iter",
    "LibSVMIter",
    "MNISTIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]
