"""Keeps an optimizer's state for each parameter."""

from typing import Any

from ._base import Index, Optimizer


class Updater:
    """Applies an optimizer to parameters, making each one's state on first sight."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}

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
        self.optimizer.update_multi_precision(index, weight, grad, self.states[index])


def get_updater(optimizer: Optimizer) -> Updater:
    """Makes an `Updater` for `optimizer`."""
    return Updater(optimizer)
