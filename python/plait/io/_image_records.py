"""Batches of images from RecordIO files, decoded and augmented in C++."""

from __future__ import annotations

import ast
import contextlib
import math
import operator
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core, ndarray
from .._dtype import NUMPY_TYPES, DTypeLike, dtype_name
from .._files import FilePath
from .._image_lists import read_list
from ..base import MXNetError
from ..context import cpu
from ..ndarray import NDArray
from ._batch import DataBatch, DataDesc
from ._file_iterator import PairSource
from ._state import State, check_state, make_state

# These tune MXNet's own threads and buffers, or describe a fourth channel.
_WITHOUT_EFFECT = {
    "ctx",
    "device_id",
    "mean_a",
    "preprocess_threads",
    "shuffle_chunk_size",
    "std_a",
    "verbose",
}


class ImageRecordIter(PairSource):
    """Yields images of `data_shape`, which is (channels, height, width), and their labels.

    The next `prefetch_buffer` batches are made as engine tasks. A damaged record raises when its
    batch, or anything computed from that, is read. The order and the augmentations follow from the
    seeds, the epoch and the record alone.

    Args:
        path_imgrec: A `.rec` file, several joined by `;`, or a folder of them.
        path_imgidx: Its index, which saves a pass over the file.
        path_imglist: A `.lst` file whose labels replace those in the records, by id.
        num_parts: Splits the records into this many ranges, of which `part_index` is read.
        round_batch: Whether all parts have the same number of batches.
        seed_aug: The seed of the augmentations, if it is not to be `seed`.
        mean_img: An array file with the image to subtract. It is made if it does not exist.
        augmentation: `resize`, `rand_crop`, `rand_mirror`, `mean_r` and the others that
            docs/images.md lists.
    """

    def __init__(
        self,
        *,
        path_imgrec: FilePath,
        data_shape: Sequence[int],
        batch_size: int,
        path_imgidx: FilePath | None = "",
        path_imglist: FilePath | None = "",
        label_width: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_chunk_seed: int = 0,
        seed_aug: int | None = None,
        num_parts: int = 1,
        part_index: int = 0,
        round_batch: bool = True,
        prefetch_buffer: int = 4,
        dtype: DTypeLike = None,
        mean_img: FilePath | None = "",
        aug_seq: str = "aug_default",
        data_name: str = "data",
        label_name: str = "softmax_label",
        **augmentation: Any,
    ) -> None:
        super().__init__(_integer("batch_size", batch_size, least=1))
        if aug_seq != "aug_default":
            raise MXNetError(f"aug_seq must be 'aug_default', got {aug_seq!r}")
        shape = tuple(_integer("each of data_shape", side) for side in _literal(data_shape))
        width = _integer("label_width", label_width, least=1)
        dtype = dtype_name(dtype)
        options = _options(augmentation)
        augmenter = _core.Augmenter(options, shape, dtype, b"")
        if mean_img:
            if not os.path.exists(mean_img):
                _save_mean(mean_img, path_imgrec, path_imgidx, path_imglist, shape, width, options)
            augmenter = _core.Augmenter(options, shape, dtype, _load_mean(mean_img, shape))

        seed = _integer("seed", seed)
        order = {
            "batch_size": self.batch_size,
            "num_parts": _integer("num_parts", num_parts, least=1),
            "part_index": _integer("part_index", part_index),
            "round_batch": bool(_literal(round_batch)),
            "shuffle": bool(_literal(shuffle)),
            "seed": seed ^ _integer("shuffle_chunk_seed", shuffle_chunk_seed) << 32,
        }
        seed_aug = seed if seed_aug is None else _integer("seed_aug", seed_aug)
        self._batches = _core.ImageBatches(
            _record_files(path_imgrec),
            os.fsencode(path_imgidx) if path_imgidx else None,
            width,
            _label_table(path_imglist, width) if path_imglist else None,
            _core.EpochOptions(*order.values()),
            seed_aug,
            _integer("prefetch_buffer", prefetch_buffer, least=0),
            augmenter,
        )
        self._setup = {"records": self._batches.records, "seed_aug": seed_aug, **order}
        self._epoch = self._taken = 0
        self._lock = threading.Lock()

        label_shape = (self.batch_size,) if width == 1 else (self.batch_size, width)
        self._data = DataDesc(data_name, (self.batch_size, *shape), NUMPY_TYPES[dtype])
        self._label = DataDesc(label_name, label_shape)

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return self._batches.per_epoch

    @property
    def provide_data(self) -> list[DataDesc]:
        return [self._data]

    @property
    def provide_label(self) -> list[DataDesc]:
        return [self._label]

    def reset(self) -> None:
        """Starts the next epoch, unless this one has yet to give a batch."""
        if self._taken:
            self._epoch, self._taken = self._epoch + 1, 0

    def _advance(self) -> DataBatch:
        with self._lock:
            if self._taken == len(self):
                raise StopIteration
            number = self._epoch * len(self) + self._taken
            (data, label), pad, records = self._batches.take(number)
            self._taken += 1
            return DataBatch([data], [label], pad, np.array(records, np.uint64))

    def get_state(self) -> State:
        return make_state("ImageRecordIter", self._setup, epoch=self._epoch, taken=self._taken)

    def set_state(self, state: State) -> None:
        check_state(state, "ImageRecordIter", self._setup)
        epoch, taken = state["epoch"], state["taken"]
        if epoch < 0 or not 0 <= taken <= len(self):
            raise ValueError(f"the state is damaged: there is no batch {taken} in epoch {epoch}")
        self._epoch, self._taken = epoch, taken


class ImageRecordUInt8Iter(ImageRecordIter):
    """An `ImageRecordIter` whose images are bytes, with no mean or scale applied."""

    def __init__(self, **options: Any) -> None:
        options["dtype"] = "uint8"
        super().__init__(**options)


def _literal(value: Any) -> Any:
    """MXNet takes the text of an argument as it takes the value."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.capitalize())
    except (SyntaxError, ValueError):
        raise MXNetError(f"expected a number, a truth value or a shape, got {value!r}") from None


def _integer(name: str, value: Any, least: int | None = None) -> int:
    try:
        number = operator.index(_literal(value))
    except TypeError:
        raise MXNetError(f"{name} must be an integer, got {value!r}") from None
    if least is not None and number < least:
        raise MXNetError(f"{name} must be at least {least}, got {number}")
    return number


def _options(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: given[name] for name in given.keys() - _WITHOUT_EFFECT}
    for name, value in options.items():
        with contextlib.suppress(TypeError, ValueError):
            if math.isnan(float(value)):
                raise MXNetError(f"{name} must be a number, got {value}")
    return {name: value for name, value in options.items() if value is not None}


def _record_files(path: FilePath) -> list[bytes]:
    names = [path] if os.path.exists(path) else os.fspath(path).split(";")
    if not any(names):
        raise MXNetError("path_imgrec must name a .rec file")
    files = []
    for name in map(Path, filter(None, names)):
        if not name.is_dir():
            files.append(name)
        elif found := sorted(file for file in name.iterdir() if file.suffix.lower() == ".rec"):
            files += found
        else:
            raise MXNetError(f"path_imgrec: the folder '{name}' has no .rec file")
    return [os.fsencode(file) for file in files]


def _label_table(path: FilePath, width: int) -> tuple[bytes, bytes, bytes]:
    """A list's name, its ids in rising order, and their labels."""
    labels: dict[int, tuple[float, ...]] = {}
    for image in read_list(path):
        if len(image.labels) != width:
            cause = f"label_width is {width}, but the line has {len(image.labels)}"
        elif labels.setdefault(image.id, image.labels) != image.labels:
            cause = f"an earlier line gives the id {image.id} other labels"
        else:
            continue
        raise MXNetError(f"'{path}', line {image.line}: {cause}")
    ids = sorted(labels)
    rows = np.array([labels[key] for key in ids], np.float32)
    return os.fsencode(path), np.array(ids, np.uint64).tobytes(), rows.tobytes()


def _save_mean(
    path: FilePath,
    records: FilePath,
    index: FilePath | None,
    image_list: FilePath | None,
    shape: tuple[int, ...],
    label_width: int,
    options: dict[str, Any],
) -> None:
    """Goes over all the records with one seed, so that every rank of a job writes the same file."""
    batches = ImageRecordUInt8Iter(
        path_imgrec=records,
        path_imgidx=index,
        path_imglist=image_list,
        data_shape=shape,
        batch_size=64,
        label_width=label_width,
        **options | {"mirror": False, "rand_mirror": False},
    )
    total, count = np.zeros(shape), 0
    for batch in batches:
        images = batch.data[0].asnumpy()[: batches.batch_size - (batch.pad or 0)]
        total += images.sum(axis=0, dtype=np.uint32)
        count += len(images)
    ndarray.save(path, {"mean_img": ndarray.array(total / count, cpu(), "float32")})


def _load_mean(path: FilePath, shape: tuple[int, ...]) -> bytes:
    loaded = ndarray.load(path)
    arrays: list[NDArray] = list(loaded.values()) if isinstance(loaded, dict) else loaded
    shapes = [array.shape for array in arrays]
    if shapes != [shape]:
        raise MXNetError(f"mean_img: '{path}' must hold one array of shape {shape}, got {shapes}")
    return arrays[0].asnumpy().astype(np.float32).tobytes()
