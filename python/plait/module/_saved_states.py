"""Matches the optimizer states in a file with a module's weights."""

from __future__ import annotations

from collections.abc import Collection

from ..kvstore._access import values_of
from ..optimizer import _saving
from ..optimizer._base import Index
from ._replicas import Replicas
from ._trainer import Trainer


def restore_states(trainer: Trainer, replicas: Replicas, record: _saving.Record) -> None:
    """Weights are matched by name where the record has names, and else by position."""
    keys = record["states"].keys()
    names = {key: record["names"].get(key, key) for key in keys}
    if all(isinstance(name, int) for name in names.values()):
        names = _by_position(keys, replicas)
    if unknown := [name for name in names.values() if name not in replicas.weights]:
        raise ValueError(f"there are states for {unknown}, which the network lacks")
    record = _saving.renumbered(record, {key: trainer.indexes[name] for key, name in names.items()})
    # The optimizer may serve other modules too, whose counts must stay.
    own = set(trainer.indexes.values())
    counts = _saving.update_counts(trainer.updater.optimizer)
    record["counts"] |= {index: count for index, count in counts.items() if index not in own}
    weights = {trainer.indexes[name]: replicas.weights[name].arrays[0] for name in names.values()}
    if trainer.workers and trainer.updates_in_store:
        stored = values_of(trainer.workers.store)
        weights = {name: stored[name] for name in weights}
    _saving.restore(trainer.updater, record, weights)


def _by_position(keys: Collection[int], replicas: Replicas) -> dict[Index, Index]:
    """Outside a store, MXNet keeps a state for each of n contexts, under position * n + k."""
    names = dict(enumerate(replicas.weights))
    learning = [position for position, name in names.items() if name in replicas.first.gradients]
    copies = len(keys) // max(len(learning), 1)
    if copies > 1 and set(keys) == {i * copies + k for i in learning for k in range(copies)}:
        return {i * copies: names[i] for i in learning}
    return {key: names.get(key, key) for key in keys}
