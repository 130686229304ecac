"""Batches from the IDX files of MNIST and its relatives."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np

from .. import ndarray as nd
from .._dtype import NUMPY_TYPES, DTypeLike, dtype_name
from .._files import FilePath
from ..base import MXNetError
from ..context import cpu
from ._batch import DataBatch, DataDesc
from ._file_iterator import FileIter, at_least
from ._idx import read_idx
from ._state import State, check_state, make_state


class MNISTIter(FileIter):
    """Reads images and their classes from two IDX files, plain or gzipped, into memory.

    Pixels are divided by 256, and an image has the shape (1, height, width) unless it is `flat`.
    `shuffle` puts the examples in one order for all epochs, which `seed` fixes. Those too few to
    fill a last batch are left out. `num_parts` cuts the examples into equal runs, of which this
    reads `part_index`. `prefetch_buffer` batches are made ahead. `ctx` has no effect.
    """

    def __init__(
        self,
        *,
        image: FilePath = "./train-images-idx3-ubyte",
        label: FilePath = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        silent: bool = False,
        num_parts: int = 1,
        part_index: int = 0,
        prefetch_buffer: int = 4,
        ctx: str = "gpu",
        dtype: DTypeLike = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **unknown: Any,
    ) -> None:
        super().__init__(batch_size, num_parts, part_index, unknown)
        self._dtype = dtype_name(dtype)
        if "float" not in self._dtype:
            raise ValueError(f"pixels are fractions, so dtype must be a float, got {self._dtype}")
        images, labels = read_idx(Path(image), ndim=3), read_idx(Path(label), ndim=1)
        count, height, width = images.shape
        if len(labels) != count:
            raise MXNetError(
                f"{label} has {len(labels):,} labels for the {count:,} images in {image}"
            )
        shape = (height * width,) if flat else (1, height, width)
        self._order = np.arange(
            count * part_index // num_parts, count * (part_index + 1) // num_parts
        )
        if len(self._order) < batch_size:
            raise ValueError(
                f"{image} gives {len(self._order)} images, too few for a batch of {batch_size}"
            )
        self._seed = int(seed) % 2**32 if shuffle else None
        if shuffle:
            np.random.RandomState(self._seed).shuffle(self._order)
        self._images, self._labels = (
            nd.array(values[self._order], cpu(), np.uint8)
            for values in (images.reshape(count, *shape), labels)
        )
        self._prefetch = max(0, int(prefetch_buffer or 0))
        #: The batches that are under way, by where they start.
        self._ahead: dict[int, DataBatch] = {}

        numpy_type = NUMPY_TYPES[self._dtype]
        self.provide_data = [DataDesc(data_name, (self.batch_size, *shape), numpy_type)]
        self.provide_label = [DataDesc(label_name, (self.batch_size,), numpy_type)]
        self._start = 0
        if not silent:
            logging.getLogger(__name__).info("Read %d images from %s", len(self._order), image)

    def _advance(self) -> DataBatch:
        size = self.batch_size
        starts = range(self._start, len(self._order) - size + 1, size)[: 1 + self._prefetch]
        if not starts:
            raise StopIteration
        self._ahead = {start: self._ahead.get(start) or self._make(start) for start in starts}
        self._start += size
        return self._ahead.pop(starts[0])

    def _make(self, start: int) -> DataBatch:
        rows = slice(start, start + self.batch_size)
        pixels, labels = (x[rows].astype(self._dtype) for x in (self._images, self._labels))
        pixels *= 1 / 256
        return DataBatch([pixels], [labels], 0, self._order[rows].astype(np.uint64))

    def reset(self) -> None:
        self._start = 0

    def get_state(self) -> State:
        return make_state("MNISTIter", self._setup(), start=self._start)

    def set_state(self, state: State) -> None:
        check_state(state, "MNISTIter", self._setup())
        self._start = at_least(0, "start", state["start"])

    def _setup(self) -> State:
        return {
            "examples": len(self._order),
            "batch_size": self.batch_size,
            "seed": self._seed,
            "part": [self._part_index, self._num_parts],
        }
