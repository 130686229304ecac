"""What `fit` does for its `checkpoint` argument."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from typing import Any

from .._files import FilePath
from ..io import DataBatch, DataIter
from ..metric import EvalMetric
from ..module import BaseModule
from ..module._access import Run
from . import _generators as generators
from ._checkpointer import Checkpointer


class SavedRun(Run):
    """A run that starts from its checkpoint, if it has one.

    `fit` fetches the next batch before it calls the callbacks for this one. A save includes what
    the callbacks did, but not that fetch, which a resumed run makes again.
    """

    def __init__(
        self,
        data: DataIter,
        begin_epoch: int,
        module: BaseModule,
        metric: EvalMetric,
        checkpoint: Checkpointer | FilePath,
    ) -> None:
        super().__init__(data, begin_epoch)
        self._position = _Position(data)
        #: While a save is due, the states of the generators that the last fetch drew from.
        self._before_fetch: generators.States | None = None
        if not isinstance(checkpoint, Checkpointer):
            checkpoint = Checkpointer(checkpoint)
        parts = {"module": module, "train_data": self._position, "eval_metric": metric}
        self._checkpointer = checkpoint._with_parts(parts)
        if notes := self._checkpointer.resume():
            self.epoch, self.nbatch = notes["epoch"], notes["nbatch"]

    def batches(self) -> Iterator[DataBatch]:
        batches = iter(self._data)
        for fetched in itertools.count():
            is_due = fetched > 0 and self._checkpointer._count_batch()
            batch = self._fetch_unsaved(batches) if is_due else next(batches, None)
            if batch is None:
                return
            yield batch

    def end_batch(self) -> None:
        super().end_batch()
        if self._before_fetch is not None:
            self._save(generators.capture() | self._before_fetch)

    def end_epoch(self) -> None:
        super().end_epoch()
        self._position.held = None
        self._save(generators.capture())

    def _fetch_unsaved(self, batches: Iterator[DataBatch]) -> DataBatch | None:
        self._position.held = copy.deepcopy(self._data.get_state())
        before = generators.capture()
        batch = next(batches, None)
        after = generators.capture()
        self._before_fetch = {name: state for name, state in before.items() if state != after[name]}
        return batch

    def _save(self, random: generators.States) -> None:
        self._checkpointer._save({"epoch": self.epoch, "nbatch": self.nbatch}, random)
        self._position.held = self._before_fetch = None


class _Position:
    """An iterator's position, which may be held at an earlier one."""

    def __init__(self, data: DataIter) -> None:
        self._data = data
        self.held: Any = None

    def get_state(self) -> Any:
        return self._data.get_state() if self.held is None else self.held

    def set_state(self, state: Any) -> None:
        self._data.set_state(state)
