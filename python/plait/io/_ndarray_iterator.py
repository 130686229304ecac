"""Batches from arrays in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .. import ndarray as nd
from ..context import cpu
from ..ndarray import NDArray
from ._batch import DataDesc
from ._csr_column import CsrColumn
from ._iterator import DataIter
from ._shuffles import Shuffles
from ._state import State, check_state, make_state

_Array: TypeAlias = "NDArray | NumpyArray[Any]"
_Arrays: TypeAlias = "_Array | Sequence[_Array] | Mapping[str, _Array]"
_Columns: TypeAlias = dict[str, NumpyArray[Any] | CsrColumn]

_LAST_BATCH_HANDLES = ("pad", "discard", "roll_over")


class NDArrayIter(DataIter):
    """Cuts arrays into batches.

    `data` and `label` are each an array, a list of arrays, or a dict from input name to array.
    They are copied; NumPy arrays become float32, and an `NDArray` keeps its dtype. A CSR array
    or a SciPy matrix gives CSR batches. `shuffle` draws a new order every epoch. The orders follow
    from the state of NumPy's global generator when the iterator is made.

    `last_batch_handle` decides what becomes of examples too few to fill a batch: "pad" fills it
    from the start of the epoch, "discard" leaves them out, and "roll_over" keeps them to open
    the next epoch.
    """

    _epoch: NumpyArray[np.intp]  # The examples of this epoch, in order.
    _start: int  # Where the current batch begins in `_epoch`; negative before the first.

    def __init__(
        self,
        data: _Arrays,
        label: _Arrays | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        if not isinstance(batch_size, (int, np.integer)) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, got {batch_size!r}")
        if last_batch_handle not in _LAST_BATCH_HANDLES:
            raise ValueError(
                f"last_batch_handle must be one of {_LAST_BATCH_HANDLES}, got {last_batch_handle!r}"
            )
        super().__init__(int(batch_size))
        self.shuffle = shuffle
        self.last_batch_handle = last_batch_handle
        self.layout = layout
        self._axis = DataDesc.get_batch_axis(layout)
        if self._axis < 0:
            raise ValueError(f"layout must mark the batch axis with an N, got {layout!r}")

        self._data = _to_columns(data, data_name)
        self._label = {} if label is None else _to_columns(label, label_name)
        if not self._data:
            raise ValueError("data must hold at least one array")
        self.num_data = _count_examples(self._data | self._label, self._axis)
        self._shuffles = Shuffles()
        self._unshuffle()
        self.hard_reset()

    @property
    def provide_data(self) -> list[DataDesc]:
        """Describes the data of a batch."""
        return self._describe(self._data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """Describes the labels of a batch."""
        return self._describe(self._label)

    def reset(self) -> None:
        unused = self._epoch[max(self._start, 0) :]
        at_short_batch = self._start >= 0 and len(unused) < self.batch_size
        self.hard_reset()
        if self.last_batch_handle == "roll_over" and at_short_batch:
            self._epoch = np.concatenate([unused, self._epoch])

    def hard_reset(self) -> None:
        """Starts a new epoch, and forgets any examples that would roll over into it."""
        if self.shuffle:
            self._shuffles.apply(self._shuffle)
        self._epoch = self._order
        self._start = -self.batch_size

    def get_state(self) -> State:
        return make_state(
            "NDArrayIter",
            self._setup(),
            shuffles=self._shuffles.get_state(),
            rolled_over=self._epoch[: len(self._epoch) - self.num_data].tolist(),
            start=self._start,
        )

    def set_state(self, state: State) -> None:
        check_state(state, "NDArrayIter", self._setup())
        self._unshuffle()
        self._shuffles.replay(state["shuffles"], self._shuffle)
        self._epoch = np.concatenate([np.array(state["rolled_over"], np.intp), self._order])
        self._start = state["start"]

    def iter_next(self) -> bool:
        fewest = 1 if self.last_batch_handle == "pad" else self.batch_size
        last_start = len(self._epoch) - fewest
        if self._start < 0 or self._start <= last_start:
            self._start += self.batch_size
        return self._start <= last_start

    def getdata(self) -> list[NDArray]:
        return self._gather(self._data)

    def getlabel(self) -> list[NDArray]:
        return self._gather(self._label)

    def getpad(self) -> int:
        """How many examples fill up the last batch, or have rolled over into the first."""
        if self.last_batch_handle == "pad":
            return max(self._start + self.batch_size - self.num_data, 0)
        return len(self._epoch) - self.num_data if self._start == 0 else 0

    def _setup(self) -> State:
        return {
            "examples": self.num_data,
            "batch_size": self.batch_size,
            "shuffle": bool(self.shuffle),
            "last_batch_handle": self.last_batch_handle,
        }

    def _unshuffle(self) -> None:
        self._order = np.arange(self.num_data)
        self._permutation = np.arange(self.num_data)

    def _shuffle(self, generator: np.random.RandomState) -> None:
        # Two permutations, composed, give the order that MXNet gives for the same seed.
        generator.shuffle(self._permutation)
        self._order = self._order[self._permutation]

    def _gather(self, columns: _Columns) -> list[NDArray]:
        rows = self._epoch.take(np.arange(self._start, self._start + self.batch_size), mode="wrap")
        return [
            column.take(rows)
            if isinstance(column, CsrColumn)
            else nd.array(column.take(rows, self._axis), dtype=column.dtype)
            for column in columns.values()
        ]

    def _describe(self, columns: _Columns) -> list[DataDesc]:
        descs = []
        for name, column in columns.items():
            shape = (*column.shape[: self._axis], self.batch_size, *column.shape[self._axis + 1 :])
            descs.append(DataDesc(name, shape, column.dtype.type, self.layout))
        return descs


def _to_columns(arrays: _Arrays, default_name: str) -> _Columns:
    """Names the arrays, and copies them to NumPy in the order of their names."""
    if isinstance(arrays, Mapping):
        named = dict(arrays)
    elif not isinstance(arrays, Sequence):
        named = {default_name: arrays}
    elif len(arrays) == 1:
        named = {default_name: arrays[0]}
    else:
        named = {f"_{index}_{default_name}": array for index, array in enumerate(arrays)}
    return {name: _to_numpy(name, named[name]) for name in sorted(named)}


def _to_numpy(name: str, array: _Array) -> NumpyArray[Any] | CsrColumn:
    if hasattr(array, "tocsr"):
        array = nd.array(array, cpu(), np.float32)
    if isinstance(array, nd.sparse.CSRNDArray):
        return CsrColumn(array)
    if isinstance(array, NDArray):
        return array.asnumpy()
    try:
        return np.array(array, dtype=np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name!r} must be an array of numbers: {error}") from None


def _count_examples(columns: _Columns, axis: int) -> int:
    for name, column in columns.items():
        if isinstance(column, CsrColumn) and axis != 0:
            raise ValueError(f"{name!r} is a CSR matrix, so the batch axis must be 0, not {axis}")
        if column.ndim <= axis:
            raise ValueError(f"{name!r} has shape {column.shape}, which lacks batch axis {axis}")
    counts: dict[str, int] = {name: column.shape[axis] for name, column in columns.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"every array must hold the same number of examples, got {counts}")
    return next(iter(counts.values()))
