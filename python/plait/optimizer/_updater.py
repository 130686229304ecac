"""Keeps an optimizer's state for each parameter."""

from typing import Any

from .. import _state_file
from ..context import Context
from . import _saving, _state_files
from ._base import Index, Optimizer


class Updater:
    """Applies an optimizer to parameters, making each one's state on first sight."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        #: The loaded states that have yet to meet their weights.
        self._unfitted: set[Index] = set()

    def __call__(
        self, index: Index | list[Index] | tuple[Index, ...], grad: Any, weight: Any
    ) -> None:
        """Updates `weight`, the parameter known as `index`, in place. All three may be lists."""
        if isinstance(index, (list, tuple)):
            for parameter in zip(index, grad, weight, strict=True):
                self(*parameter)
            return
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        elif index in self._unfitted:
            self.states[index] = _saving.fitted(self.states[index], self.optimizer, index, weight)
            self._unfitted.remove(index)
        self.optimizer.update_multi_precision(index, weight, grad, self.states[index])

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states, the counts of updates and the schedule's progress, as a state file's bytes.

        With `dump_optimizer`, loading them also restores the settings of the optimizer and its
        schedule, such as `momentum`.
        """
        return _state_file.dumps(_saving.KIND, _saving.capture(self, dump_optimizer))

    def set_states(self, states: bytes) -> None:
        """Loads what `get_states` gave, here or in MXNet, for the same class of optimizer.

        Each state moves to its weight's device at its next update.
        """
        if not isinstance(states, bytes | bytearray | memoryview):
            raise TypeError(f"states must be bytes, got {type(states).__name__}")
        _state_files.load(self, bytes(states), {})

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """One weight's state, with its arrays on `context`."""
        return _saving.moved(state, context)


def get_updater(optimizer: Optimizer) -> Updater:
    """Makes an `Updater` for `optimizer`."""
    return Updater(optimizer)
