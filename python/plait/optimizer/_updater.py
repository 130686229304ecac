"""Keeps an optimizer's state for each parameter."""

from typing import Any

from ..ndarray import NDArray
from ._base import Index, Optimizer


class Updater:
    """Applies an optimizer to parameters, making each one's state on first sight."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}

    def __call__(self, index: Index, grad: NDArray, weight: NDArray) -> None:
        """Updates `weight`, the parameter known as `index`, in place."""
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        self.optimizer.update_multi_precision(index, weight, grad, self.states[index])


def get_updater(optimizer: Optimizer) -> Updater:
    """Makes an `Updater` for `optimizer`."""
    return Updater(optimizer)
