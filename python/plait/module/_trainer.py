"""Turns the gradients of every context and worker into new weights."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import cast

from .. import optimizer as optimizers
from ..kvstore import KVStore
from ..kvstore._access import updater_of
from ..ndarray import NDArray
from ..optimizer import Optimizer, Updater
from ..optimizer._base import Index
from ..symbol import Symbol
from ._replicas import Replicas
from ._shares import add_up
from ._steps import DEFAULT_OPTIMIZER_PARAMS, OptimizerParams
from ._weight import Learner
from ._workers import Workers


class Trainer:
    """An optimizer and a store, which modules may share.

    Each weight is updated once, on the first context, so there is one optimizer state for it.

    Attributes:
        workers: None if there is nothing that a store need do.
        indexes: What `updater` knows each weight by.
        updates_in_store: Whether `updater` is the store's own, which then holds the weights.
    """

    updater: Updater
    indexes: dict[str, Index]

    def __init__(
        self,
        symbol: Symbol,
        replicas: Replicas,
        store: KVStore | None,
        optimizer: str | Optimizer,
        optimizer_params: OptimizerParams,
    ) -> None:
        self.updates_in_store = store is not None and _keeps_own(store, optimizer, optimizer_params)
        self.workers = None
        if store and (store.num_workers > 1 or len(replicas.bindings) > 1 or self.updates_in_store):
            self.workers = Workers(store)
        if store and self.updates_in_store:
            self.updater = cast(Updater, updater_of(store))
            self.indexes = {name: name for name in replicas.weights}
        else:
            size = self.workers.total(replicas.batch_size) if self.workers else replicas.batch_size
            made = _make(optimizer, optimizer_params, symbol, replicas.weights, 1 / size)
            self.updater = Updater(made)
            self.indexes = _indexes(made, replicas.weights)
        self.broadcast(replicas)

    def broadcast(self, replicas: Replicas) -> None:
        """Gives the store and every worker the parameters of rank 0."""
        if self.workers:
            replicas.gather()
            weights = {name: weight.arrays for name, weight in replicas.weights.items()}
            gradients = {} if self.updates_in_store else replicas.first.gradients
            by_rows = {name for name, one in gradients.items() if one.stype == "row_sparse"}
            self.workers.broadcast(weights | replicas.aux_states, by_rows)

    def average_aux_states(self, replicas: Replicas) -> None:
        """Over all contexts and workers."""
        replicas.gather()
        if self.workers:
            self.workers.average(replicas.aux_states)

    def update(self, learners: Sequence[Learner]) -> None:
        """Takes them in the order of their gradients, or an early update would block a stream."""
        if not learners:
            return
        workers, updater, indexes = self.workers, self.updater, self.indexes
        if workers and self.updates_in_store:
            workers.store.push(*_keys_and_gradients(learners))
            for learner in learners:
                learner.weight.follow(workers.store)
        elif workers is None and len(learners[0].gradients) == 1:
            for learner in learners:
                weight = learner.weight
                updater(indexes[weight.name], learner.gradients[0], weight.arrays[0])
        else:
            for learner, total in zip(learners, self._totals(learners), strict=True):
                weight = learner.weight
                updater(indexes[weight.name], total, weight.arrays[0])
                weight.follow()

    def _totals(self, learners: Sequence[Learner]) -> Iterable[NDArray]:
        """Each weight's gradient over all contexts and workers."""
        if self.workers is None:
            return (add_up(learner.gradients) for learner in learners)
        totals = [learner.total for learner in learners]
        self.workers.add_up(*_keys_and_gradients(learners), out=totals)
        return totals


def _keys_and_gradients(learners: Sequence[Learner]) -> tuple[list[str], list[list[NDArray]]]:
    return [one.weight.name for one in learners], [one.gradients for one in learners]


def _keeps_own(store: KVStore, optimizer: str | Optimizer, params: OptimizerParams) -> bool:
    """Whether the store has an optimizer, and the module was given no other."""
    if (updater := updater_of(store)) is None:
        return False
    is_default = optimizer == "sgd" and params is DEFAULT_OPTIMIZER_PARAMS
    return is_default or optimizer is getattr(updater, "optimizer", None)


def _make(
    optimizer: str | Optimizer,
    params: OptimizerParams,
    symbol: Symbol,
    names: Collection[str],
    rescale_grad: float,
) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        idx2name = dict(enumerate(names))
        defaults = {"rescale_grad": rescale_grad, "sym": symbol, "param_idx2name": idx2name}
        return optimizers.create(optimizer, **(defaults | dict(params)))
    if not math.isclose(optimizer.rescale_grad, rescale_grad):
        warnings.warn(
            f"gradients are summed over the batch, so the optimizer's rescale_grad would"
            f" usually be {rescale_grad}, not {optimizer.rescale_grad}",
            stacklevel=4,
        )
    return optimizer


def _indexes(optimizer: Optimizer, names: Collection[str]) -> dict[str, Index]:
    """Those that the optimizer has for these names. It learns the next free ones for the rest."""
    known = {name: index for index, name in reversed(optimizer.idx2name.items())}
    free = (index for index in itertools.count() if index not in optimizer.idx2name)
    indexes = {name: known[name] if name in known else next(free) for name in names}
    optimizer.idx2name.update({index: name for name, index in indexes.items()})
    return indexes
