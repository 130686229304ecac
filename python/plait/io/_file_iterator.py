"""What the iterators over files of examples and labels have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._warnings import warn
from ..ndarray import NDArray
from ._batch import DataDesc
from ._source import BatchSource


class PairSource(BatchSource):
    """Batches of one data array and one label array."""

    def getdata(self) -> NDArray:  # type: ignore[override]
        """The data of the current batch: as in MXNet, an array and not a list of them."""
        return self._current.data[0]

    def getlabel(self) -> NDArray:  # type: ignore[override]
        """The labels of the current batch, likewise."""
        assert self._current.label is not None
        return self._current.label[0]


class FileIter(PairSource):
    """Reads one of `num_parts` parts of its files, into main memory."""

    provide_data: list[DataDesc]
    provide_label: list[DataDesc]

    def __init__(
        self, batch_size: int, num_parts: int, part_index: int, unknown: Mapping[str, Any]
    ) -> None:
        super().__init__(at_least(1, "batch_size", batch_size))
        self._num_parts = at_least(1, "num_parts", num_parts)
        self._part_index = at_least(0, "part_index", part_index)
        if part_index >= num_parts:
            raise ValueError(f"part_index must be below num_parts, {num_parts}, got {part_index}")
        if unknown:  # MXNet ignores them, and its programs pass some.
            warn(f"{type(self).__name__} has no use for {', '.join(unknown)}".encode())


def at_least(least: int, name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
    return int(value)
