"""The processes that train one network, as a key-value store joins them."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from .. import kvstore as kv
from .. import ndarray as nd
from .._warnings import warn
from ..base import MXNetError
from ..context import cpu
from ..kvstore import KVStore
from ..kvstore._access import all_reduce
from ..ndarray import NDArray
from ..ndarray._functions import zeros_beside

_Batch = TypeVar("_Batch")

_COUNT_KEY = "a count among the workers"


def store_for(kvstore: str | KVStore | None) -> KVStore | None:
    """None where a module does better to add up its contexts' gradients itself."""
    if kvstore is None or isinstance(kvstore, KVStore):
        return kvstore
    if not isinstance(kvstore, str):
        raise TypeError(f"kvstore must be a name, a KVStore or None, got {kvstore!r}")
    return None if kvstore == "local" else kv.create(kvstore)


class Workers:
    """Sums and copies among processes. Each must make the same calls, in the same order."""

    def __init__(self, store: KVStore) -> None:
        self.store = store
        self.rank = store.rank
        self.count = store.num_workers
        self._can_count = False

    def add_up(self, keys: Sequence[str], values: Sequence[Any], out: Sequence[Any]) -> None:
        """Sums each key's arrays over all workers, past any optimizer that the store has."""
        all_reduce(self.store, list(keys), list(values), list(out))

    def broadcast(self, arrays: Mapping[str, list[NDArray]], by_rows: Collection[str]) -> None:
        """Gives the store, and each of a key's arrays, the value of rank 0's first.

        It holds the keys in `by_rows` row-sparse, so that a sum costs only the rows that it has.
        """
        for key, copies in arrays.items():
            first = copies[0]
            try:
                self.store.init(key, first.tostype("row_sparse") if key in by_rows else first)
            except MXNetError:  # It has a value already, which a sum replaces.
                term = first if self.rank == 0 else zeros_beside(first, first.shape)
                self.add_up([key], [term], [copies])
            else:
                self.store.pull(key, copies, ignore_sparse=False)

    def average(self, arrays: Mapping[str, list[NDArray]]) -> None:
        """Gives each of a key's arrays the mean of the workers' first."""
        if self.count > 1 and arrays:
            terms = [copies[0] / self.count for copies in arrays.values()]
            self.add_up(list(arrays), terms, list(arrays.values()))

    def total(self, number: int) -> int:
        """The sum of each worker's `number`. This waits for all exchanges before it."""
        if self.count == 1:
            return number
        array = nd.array([number], cpu())
        if not self._can_count:
            with contextlib.suppress(MXNetError):  # Another module has made the key.
                self.store.init(_COUNT_KEY, array)
            self._can_count = True
        self.add_up([_COUNT_KEY], [array], [array])
        return int(array.asscalar())

    def in_step(self, batches: Iterable[_Batch]) -> Iterator[_Batch]:
        """The batches, until any worker runs out. A step that some took alone would never end."""
        for batch in batches:
            if self.total(1) < self.count:
                message = f"rank {self.rank} has more batches than another"
                warn(f"{message}, and skips them this epoch".encode())
                return
            yield batch
        self.total(0)
