"""Epochs of a chosen length."""

from __future__ import annotations

from ._batch import DataBatch
from ._file_iterator import at_least
from ._iterator import DataIter
from ._source import BatchSource
from ._state import State, check_state, make_state


class ResizeIter(BatchSource):
    """Gives `size` batches of `data_iter` an epoch, resetting it whenever it runs out.

    Without `reset_internal`, an epoch goes on from where the last one stopped.
    """

    def __init__(self, data_iter: DataIter, size: int, reset_internal: bool = True) -> None:
        super().__init__()
        self.data_iter = data_iter
        self.size = at_least(0, "size", size)
        self.reset_internal = reset_internal
        self.cur = 0
        for name in ("batch_size", "provide_data", "provide_label", "default_bucket_key"):
            if hasattr(data_iter, name):
                setattr(self, name, getattr(data_iter, name))

    def _advance(self) -> DataBatch:
        if self.cur >= self.size:
            raise StopIteration
        try:
            batch = self.data_iter.next()
        except StopIteration:
            batch = self._start_again()
        self.cur += 1
        return batch

    def _start_again(self) -> DataBatch:
        self.data_iter.reset()
        try:
            return self.data_iter.next()
        except StopIteration:
            name = type(self.data_iter).__name__
            raise ValueError(f"the {name} to resize has no batch, even after a reset") from None

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def get_state(self) -> State:
        inner = self.data_iter.get_state()
        return make_state("ResizeIter", {"size": self.size}, taken=self.cur, inner=inner)

    def set_state(self, state: State) -> None:
        check_state(state, "ResizeIter", {"size": self.size})
        self.data_iter.set_state(state["inner"])
        self.cur = state["taken"]
