"""The store of one process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import ndarray as nd
from ..base import MXNetError
from ..context import cpu
from ..ndarray import NDArray
from ..ndarray.sparse import RowSparseNDArray
from ..ndarray.sparse._rules import retained
from ..optimizer import Optimizer, Updater
from ..optimizer._base import Index

Keys: TypeAlias = Index | Sequence[Index]
#: For each key, an array or a list of them, such as one from each device.
Values: TypeAlias = NDArray | Sequence[NDArray | Sequence[NDArray]]


class KVStore:
    """Holds an array for each key, in main memory. `create` makes one.

    A key is an int or a string. Each method takes one key with an array or a list of arrays, or a
    list of keys with as many of those. Calls return before their work is done, which the engine
    orders; `priority` has no effect.
    """

    def __init__(self) -> None:
        self._values: dict[Index, NDArray] = {}
        self._updater: Callable[[Index, NDArray, NDArray], None] | None = None

    @property
    def type(self) -> str:
        """The kind of store."""
        return "local"

    @property
    def rank(self) -> int:
        """The number of this process among those that share the store."""
        return 0

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        return 1

    def init(self, key: Keys, value: Values) -> None:
        """Gives each key, once, a copy of its first array."""
        for one, (array, *_) in _grouped(key, value):
            if one in self._values:
                raise MXNetError(f"the key {one!r} has a value already")
            stored = self._values[one] = array.detach().copyto(cpu())
            if isinstance(stored, RowSparseNDArray):
                stored._as_table()

    def push(self, key: Keys, value: Values, priority: int = 0) -> None:
        """Adds up each key's arrays. The sum is a gradient for the optimizer if there is one, and
        else the key's new value."""
        for one, stored, arrays in self._checked(key, value):
            total = self._reduce(arrays, stored)
            if self._updater is None:
                stored[:] = total
            else:
                self._updater(one, total, stored)

    def pull(
        self, key: Keys, out: Values | None = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copies each key's value to its arrays in `out`. `ignore_sparse` skips sparse ones."""
        for _, stored, arrays in self._checked(key, out):
            for array in arrays:
                if array.stype == "default" or not ignore_sparse:
                    stored.copyto(array)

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

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Has `push` update the values with `optimizer`, which knows each by its key."""
        self._set_updater(Updater(optimizer))

    def _set_updater(self, updater: Callable[[Index, NDArray, NDArray], None]) -> None:
        """Has `push` call `updater(key, sum, value)`. MXNet's programs use this name."""
        self._updater = updater

    def _reduce(self, arrays: list[NDArray], stored: NDArray) -> NDArray:
        """The sum of what was pushed, beside the stored value. Kinds of store differ in this."""
        terms = [array.detach().as_in_context(stored.context) for array in arrays]
        return terms[0] if len(terms) == 1 else nd.add_n(*terms)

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


def create(name: str = "local") -> KVStore:
    """A new store of a kind. There is only "local"."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {type(name).__name__}")
    if name.lower() != "local":
        raise NotImplementedError(f"the kvstore {name!r} is not supported; use 'local'")
    return KVStore()
