"""Batches of images, augmented by Python functions."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .. import ndarray as nd
from .._dtype import NUMPY_TYPES, DTypeLike, dtype_name
from .._files import FilePath
from .._image_lists import read_image, read_list, scan_folders
from ..base import MXNetError
from ..context import cpu
from ..io import DataBatch, DataDesc, DataIter
from ..io._state import State, check_state, make_state
from ..ndarray import NDArray
from . import _draws, _sources
from ._augmenters import apply_all
from ._decoding import imdecode
from ._recipe import CreateAugmenter

_ENDINGS = ("pad", "discard", "roll_over")


class ImageIter(DataIter):
    """Yields images of `data_shape`, which is (channels, height, width), and their labels.

    The order and the draws of this module's augmenters follow from the seed, the epoch and the
    place in it. A subclass may override each step, from `next_sample` to `postprocess_data`.

    Args:
        path_imgrec: A `.rec` file, and `path_imgidx` its index, which is optional.
        path_imglist: A `.lst` file. It names files under `path_root`, or else chooses and labels
            records by their ids.
        imglist: In place of that file, rows of labels and a path.
        path_root: By itself, a folder with a folder for each class. `classes` then names them.
        num_parts: Splits the examples into this many ranges, of which `part_index` is read. All
            give the same number of batches.
        aug_list: The functions that each image goes through. By default they are those that
            `CreateAugmenter` makes of `kwargs`.
        dtype: That of the labels.
        last_batch_handle: A short last batch is filled from the start ("pad"), left out
            ("discard") or joined to the next epoch ("roll_over").
        seed: By default it is drawn from Python's `random`.
    """

    provide_data: list[DataDesc]
    provide_label: list[DataDesc]
    #: The place in this epoch of the next example.
    cur: int

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: FilePath | None = None,
        path_imglist: FilePath | None = None,
        path_root: FilePath | None = None,
        path_imgidx: FilePath | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[[NDArray], NDArray]] | None = None,
        imglist: Iterable[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
        last_batch_handle: str = "pad",
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        self.check_data_shape(data_shape)
        if min(batch_size, label_width) < 1:
            raise ValueError(
                f"batch_size and label_width count from 1, got {batch_size} and {label_width}"
            )
        if not 0 <= part_index < num_parts:
            raise ValueError(f"there is no part {part_index} among {num_parts}")
        if last_batch_handle not in _ENDINGS:
            raise ValueError(f"last_batch_handle is one of {_ENDINGS}, got {last_batch_handle!r}")
        self.data_shape = tuple(data_shape)
        self.label_width = label_width
        self.path_root = path_root
        self.shuffle = shuffle
        self.last_batch_handle = last_batch_handle
        self.auglist = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self._label_type = NUMPY_TYPES[dtype_name(dtype)]
        label_shape = (batch_size,) if label_width == 1 else (batch_size, label_width)
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, label_shape, self._label_type)]

        self.classes: list[str] | None = None
        self._source = self._open(path_imgrec, path_imgidx, path_imglist, imglist)
        total = len(self._source)
        if total < num_parts:
            raise MXNetError(f"{total} images are too few for {num_parts} parts")
        self._part = range(total * part_index // num_parts, total * (part_index + 1) // num_parts)
        self.num_image = len(self._part)
        # Parts differ by one at most, and all act as the largest, or as the smallest to discard.
        self._share = (
            total // num_parts if last_batch_handle == "discard" else -(-total // num_parts)
        )
        self._setup = {
            "examples": total,
            "batch_size": batch_size,
            "shuffle": bool(shuffle),
            "part_index": part_index,
            "num_parts": num_parts,
            "last_batch_handle": last_batch_handle,
        }
        self._seed = random.getrandbits(32) if seed is None else int(seed) % 2**32
        self._begin(epoch=0, carried=[])

    def reset(self) -> None:
        """Starts the next epoch, unless this one has yet to give its first batch."""
        if self.cur > 0 or not self._has_batch():
            rolls_over = self.last_batch_handle == "roll_over" and not self._has_batch()
            self._begin(self._epoch + 1, self._order[self.cur :].tolist() if rolls_over else [])

    def hard_reset(self) -> None:
        """Starts the next epoch, with nothing rolled over."""
        self._begin(self._epoch + 1, carried=[])

    def next(self) -> DataBatch:
        if not self._has_batch():
            raise StopIteration
        start, end = self.cur, self.cur + self.batch_size
        try:
            images, labels = zip(*map(self._example, range(start, end)), strict=True)
        finally:
            self.cur = start
        self.cur = end
        pad = min(max(end - len(self._order), 0), self.batch_size)
        if start == 0 and self._carried:
            pad = self.batch_size - len(self._carried)
        label = nd.array(np.reshape(labels, self.provide_label[0].shape), cpu(), self._label_type)
        return DataBatch([nd.stack(*images)], [label], pad)

    def get_state(self) -> State:
        position = {"epoch": self._epoch, "carried": list(self._carried), "cursor": self.cur}
        return make_state("ImageIter", self._setup, seed=self._seed, **position)

    def set_state(self, state: State) -> None:
        check_state(state, "ImageIter", self._setup)
        self._seed = state["seed"]
        self._begin(state["epoch"], list(state["carried"]))
        self.cur = state["cursor"]

    def next_sample(self) -> tuple[Any, bytes]:
        """The next example's labels and encoded image, or `StopIteration` after the last."""
        if self.cur >= len(self._order):
            raise StopIteration
        index = int(self._order[self.cur])
        self.cur += 1
        return self._source.read(index)

    def read_image(self, fname: str) -> bytes:
        """The bytes of a listed file."""
        return read_image(self.path_root or "", fname)

    def imdecode(self, s: bytes) -> NDArray:
        """Decodes an image, as grey if `data_shape` has one channel."""
        return imdecode(s, flag=0 if self.data_shape[0] == 1 else 1)

    def check_valid_image(self, data: NDArray) -> None:
        """Raises if a decoded image is of no use."""
        if 0 in data.shape:
            raise MXNetError(f"the image has no pixels: its shape is {data.shape}")

    def augmentation_transform(self, data: NDArray) -> NDArray:
        """Applies the augmenters."""
        return apply_all(self.auglist, data)

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """Puts an image's channels first."""
        return nd.transpose(datum, axes=(2, 0, 1))

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Raises unless images can have this shape."""
        if len(data_shape) != 3 or data_shape[0] not in (1, 3) or min(data_shape) < 1:
            raise ValueError(f"data_shape must be (1 or 3, height, width), got {data_shape}")

    def _open(
        self,
        records_path: FilePath | None,
        index_path: FilePath | None,
        list_path: FilePath | None,
        rows: Iterable[Sequence[Any]] | None,
    ) -> _sources.Source:
        images = None
        if list_path:
            images = list(read_list(list_path))
        elif rows is not None:
            images = _sources.from_rows(rows)
        if records_path:
            records = _sources.Records(records_path, index_path)
            return records if images is None else _sources.ListedRecords(records, images)
        if images is None:
            if not self.path_root:
                raise ValueError("ImageIter needs path_imgrec, path_imglist, imglist or path_root")
            images, self.classes, _ = scan_folders(self.path_root)
        return _sources.Files(images, list_path, self.read_image)

    def _begin(self, epoch: int, carried: list[int]) -> None:
        order = np.arange(self._part.start, self._part.stop)
        if self.shuffle:
            # Unlike the newer generators, this one gives the same numbers in every NumPy.
            np.random.RandomState([self._seed, epoch]).shuffle(order)
        if self.last_batch_handle == "roll_over":
            order = np.concatenate([np.array(carried, order.dtype), np.resize(order, self._share)])
        self._epoch, self._carried, self._order, self.cur = epoch, carried, order, 0

    def _has_batch(self) -> bool:
        if self.last_batch_handle == "pad":
            return self.cur < self._share
        return self.cur + self.batch_size <= len(self._carried) + self._share

    def _example(self, position: int) -> tuple[NDArray, NumpyArray[Any]]:
        """Positions beyond the last example are filler, and go round to the first."""
        self.cur = position % len(self._order)
        with (
            _sources.blaming(self._source, int(self._order[self.cur])),
            _draws.seeded(self._seed, self._part.start, self._epoch, position),
        ):
            label, file = self.next_sample()
            image = self.imdecode(file)
            self.check_valid_image(image)
            image = self.postprocess_data(self.augmentation_transform(image))
            if image.shape != self.data_shape:
                raise MXNetError(
                    f"the augmenters give the shape {image.shape}, but data_shape is "
                    f"{self.data_shape}"
                )
            return image.astype("float32", copy=False), self._checked(np.ravel(label))

    def _checked(self, labels: NumpyArray[Any]) -> NumpyArray[Any]:
        if labels.size != self.label_width:
            raise MXNetError(f"it has {labels.size} labels, but label_width is {self.label_width}")
        if np.issubdtype(self._label_type, np.integer):
            with np.errstate(invalid="ignore"):
                if (labels.astype(self._label_type) != labels).any():
                    raise MXNetError(f"its labels {labels} are not {np.dtype(self._label_type)}")
        return labels
