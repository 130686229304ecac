"""What the rest of Plait may do with a store, beyond what its users can."""

from collections.abc import Callable, Mapping

from ..ndarray import NDArray
from ..optimizer._base import Index
from ._store import Keys, KVStore, Values


def values_of(store: KVStore) -> Mapping[Index, NDArray]:
    """The store's own arrays. A write to one is seen by later pulls."""
    return store._values


def updater_of(store: KVStore) -> Callable[[Index, NDArray, NDArray], None] | None:
    """An `Updater` if the store was given an optimizer, or else perhaps a user's function."""
    return store._updater


def all_reduce(store: KVStore, keys: Keys, values: Values, out: Values) -> None:
    """As `pushpull` on a store with no updater: each key's sum is its new value."""
    updater, store._updater = store._updater, None
    try:
        store.pushpull(keys, values, out)
    finally:
        store._updater = updater
