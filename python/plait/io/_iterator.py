"""The interface of data iterators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from ..ndarray import NDArray
from ._batch import DataBatch, DataDesc
from ._state import State


class DataIter:
    """Yields the batches of one epoch, and starts the next epoch on `reset`.

    A subclass overrides either `next`, or `iter_next` and the `get` methods. It describes its
    batches in `provide_data` and `provide_label`, as attributes or properties.
    """

    if TYPE_CHECKING:  # At run time a property would forbid a subclass to assign these.

        @property
        def provide_data(self) -> Sequence[DataDesc]: ...

        @property
        def provide_label(self) -> Sequence[DataDesc] | None: ...

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> DataIter:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """Returns the next batch, or raises `StopIteration` at the end of the epoch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Starts a new epoch."""

    def get_state(self) -> State:
        """The position just after the last batch handed out, as a dict that JSON can hold."""
        raise NotImplementedError(
            f"{type(self).__name__} cannot tell its position: override get_state and set_state"
        )

    def set_state(self, state: State) -> None:
        """Goes on from where `get_state` was called, on an iterator with the same arguments."""
        raise NotImplementedError(
            f"{type(self).__name__} cannot go to a position: override get_state and set_state"
        )

    def iter_next(self) -> bool:
        """Moves to the next batch, and tells whether there is one."""
        raise NotImplementedError(f"{type(self).__name__} must override next or iter_next")

    def getdata(self) -> Sequence[NDArray]:
        """The data of the current batch."""
        raise NotImplementedError(f"{type(self).__name__} must override next or getdata")

    def getlabel(self) -> Sequence[NDArray] | None:
        """The labels of the current batch, if it has any."""
        return None

    def getindex(self) -> ArrayLike | None:
        """The positions of the current batch's examples in the data set, if they are known."""
        return None

    def getpad(self) -> int | None:
        """How many of the current batch's examples are filler."""
        return None
