"""The store in main memory, and what every kind of store shares."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import ndarray as nd
from .._files import FilePath
from ..base import MXNetError
from ..context import Context, cpu
from ..ndarray import NDArray
from ..ndarray.sparse import RowSparseNDArray
from ..ndarray.sparse._rules import retained
from ..optimizer import Optimizer, Updater, _state_files
from ..optimizer._base import Index

Keys: TypeAlias = Index | Sequence[Index]
#: For each key, an array or a list of them, such as one from each device.
Values: TypeAlias = NDArray | Sequence[NDArray | Sequence[NDArray]]
#: A key, and the arrays to add up for it.
Push: TypeAlias = tuple[Index, list[NDArray]]


class KVStore:
    """Holds an array for each key. `create` makes one.

    A key is an int or a string. Each method takes one key with an array or a list of arrays, or a
    list of keys with as many of those. Calls return before their work is done, which the engine
    orders; `priority` has no effect.

    The ranks that share a distributed store must all make the same calls of `init`, `push` and
    `barrier`, and of the methods that stand for those, in the same order.
    """

    def __init__(self, kind: str = "local") -> None:
        self._kind = kind
        self._values: dict[Index, NDArray] = {}
        self._updater: Callable[[Index, NDArray, NDArray], None] | None = None

    @property
    def type(self) -> str:
        """The kind of store."""
        return self._kind

    @property
    def rank(self) -> int:
        """The number of this process among those that share the store."""
        return 0

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        return 1

    def init(self, key: Keys, value: Values) -> None:
        """Gives each key, once, a copy of its first array: on every rank, that of rank 0."""
        for one, (array, *_) in _grouped(key, value):
            if one in self._values:
                raise MXNetError(f"the key {one!r} has a value already")
            self._values[one] = self._first_value(one, array.detach())

    def push(self, key: Keys, value: Values, priority: int = 0) -> None:
        """Adds up each key's arrays, over all ranks. The sum is a gradient for the optimizer if
        there is one, and else the key's new value."""
        pushes = [(one, [x.detach() for x in xs]) for one, _, xs in self._checked(key, value)]
        for (one, terms), total in zip(pushes, self._add_up(pushes), strict=True):
            stored = self._values[one]
            is_alike = total.stype == stored.stype == "default" and total.dtype == stored.dtype
            if self._updater is not None:
                self._updater(one, total.as_in_context(stored.context), stored)
            elif is_alike and total is not terms[0]:
                self._values[one] = total
            else:
                stored[:] = total

    def pull(
        self, key: Keys, out: Values | None = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copies each key's value to its arrays in `out`. `ignore_sparse` skips sparse ones."""
        for one, _, arrays in self._checked(key, out):
            for array in arrays:
                if array.stype == "default" or not ignore_sparse:
                    self._source(one, array).copyto(array)

    def pushpull(
        self, key: Keys, value: Values, out: Values | None = None, priority: int = 0
    ) -> None:
        """Pushes `value`, and then pulls to `out`, or without one to `value`."""
        self.push(key, value, priority)
        self.pull(key, value if out is None else out, priority, ignore_sparse=False)

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """Gives each key its first value, and pulls that to `out`."""
        self.init(key, value)
        self.pull(key, out, priority)

    def row_sparse_pull(
        self, key: Keys, out: Values | None = None, priority: int = 0, row_ids: Values | None = None
    ) -> None:
        """Makes each row-sparse array in `out` hold the rows `row_ids` of its key, and no others.

        `row_ids` is one array for all, or has one for each array in `out`. The ids may come in any
        order, and repeat.
        """
        pulls = [(stored, x) for _, stored, arrays in self._checked(key, out) for x in arrays]
        rows = _flattened(row_ids)
        if len(rows) not in (1, len(pulls)):
            raise ValueError(f"row_ids has {len(rows)} arrays, but out has {len(pulls)}")
        if dense := [array.stype for _, array in pulls if array.stype != "row_sparse"]:
            raise MXNetError(f"out must be row_sparse, but has the storage type {dense[0]!r}")
        for i, (stored, array) in enumerate(pulls):
            array[:] = retained(stored, rows[i % len(rows)])

    def barrier(self) -> None:
        """Waits until every rank has called it."""

    def _barrier(self) -> None:
        """MXNet's programs use this name."""
        self.barrier()

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Has `push` update the values with `optimizer`, which knows each by its key."""
        self._set_updater(Updater(optimizer))

    def save_optimizer_states(self, fname: FilePath, dump_optimizer: bool = False) -> None:
        """Saves what `Updater.get_states` gives, replacing the file atomically."""
        _state_files.save(self._optimizer_updater(), fname, dump_optimizer)

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Loads a file that `save_optimizer_states` wrote, here or in MXNet."""
        _state_files.load(self._optimizer_updater(), os.fsdecode(fname), self._values)

    def _optimizer_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("the store has no optimizer: call set_optimizer first")
        return self._updater

    def _set_updater(self, updater: Callable[[Index, NDArray, NDArray], None]) -> None:
        """Has `push` call `updater(key, sum, value)`. MXNet's programs use this name."""
        self._updater = updater

    # Kinds of store differ in the next three.

    def _first_value(self, key: Index, array: NDArray) -> NDArray:
        """The store's own copy of what `init` was given."""
        value = array.copyto(cpu())
        if isinstance(value, RowSparseNDArray):
            value._as_table()
        return value

    def _add_up(self, pushes: list[Push]) -> Iterable[NDArray]:
        """Each key's sum: its only term, or else a new array, which the store may keep."""
        return (sum_on(cpu(), terms) for _, terms in pushes)

    def _source(self, key: Index, out: NDArray) -> NDArray:
        """The copy of a key's value that is nearest to `out`."""
        return self._values[key]

    def _checked(self, key: Keys, value: Any) -> list[tuple[Index, NDArray, list[NDArray]]]:
        """Each key with its stored value and its arrays."""
        groups = _grouped(key, value)
        for one, arrays in groups:
            if one not in self._values:
                raise MXNetError(f"the key {one!r} has no value; call init first")
            shape = self._values[one].shape
            if others := [array.shape for array in arrays if array.shape != shape]:
                raise MXNetError(f"the key {one!r} holds shape {shape}, got {others[0]}")
        return [(one, self._values[one], arrays) for one, arrays in groups]


def sum_on(context: Context, terms: list[NDArray]) -> NDArray:
    terms = [term.as_in_context(context) for term in terms]
    return terms[0] if len(terms) == 1 else nd.add_n(*terms)


def _grouped(key: Any, value: Any) -> list[tuple[Index, list[NDArray]]]:
    if isinstance(key, str | int | np.integer):
        return [(key if isinstance(key, str) else int(key), _flattened(value))]
    if not isinstance(key, list | tuple):
        raise TypeError(f"a key must be an int or a string, got {type(key).__name__}")
    if not isinstance(value, list | tuple) or len(value) != len(key):
        raise ValueError(f"the keys {list(key)} need a list of {len(key)} values")
    return [group for pair in zip(key, value, strict=True) for group in _grouped(*pair)]


def _flattened(value: Any) -> list[NDArray]:
    if isinstance(value, NDArray):
        return [value]
    if not isinstance(value, list | tuple) or not value:
        raise TypeError(f"expected an NDArray or a list of them, got {value!r}")
    return [array for item in value for array in _flattened(item)]
