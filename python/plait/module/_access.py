"""What a checkpoint may do with a module, beyond what its users can."""

from __future__ import annotations

from typing import Any

from .. import ndarray as nd
from .._checkpoint import Params
from ..executor._access import stream_of
from ..optimizer import Optimizer, _saving
from ..symbol import Symbol
from ._base import BaseModule
from ._module import Module
from ._run import Run
from ._saved_states import restore_states
from ._shares import with_shape
from ._workers import Workers

__all__ = ["Holder", "Run", "Workers", "holders_of"]


def holders_of(module: BaseModule) -> list[Holder]:
    """Between them, they hold each of its parameters and optimizers once."""
    return [Holder(one) for one in module._holders()]


class Holder:
    """A `Module`'s parameters and optimizer, and the states that it carries between batches."""

    def __init__(self, module: Module) -> None:
        self._module = module

    @property
    def symbol(self) -> Symbol:
        return self._module._symbol

    @property
    def parameters(self) -> Params:
        """The first context's own arrays."""
        self._module._require_params()
        first = self._module._replicas.first
        return first.weights | first.aux_states

    @property
    def fixed_weights(self) -> list[str]:
        first = self._module._replicas.first
        return sorted(first.weights.keys() - first.gradients.keys())

    @property
    def optimizer(self) -> Optimizer | None:
        return self._module._optimizer if self._module.optimizer_initialized else None

    @property
    def workers(self) -> Workers | None:
        """The processes that train it, if there are several."""
        return self._module._workers if self._module.optimizer_initialized else None

    def capture(self) -> dict[str, Any]:
        """Saved runs hold this. Unlike `get_params`, it keeps each context's auxiliary states."""
        module, replicas = self._module, self._module._replicas
        for weight in replicas.weights.values():
            weight.catch_up()
        updater = module._updater if module.optimizer_initialized else None
        return {
            "weights": replicas.first.weights,
            "aux_states": replicas.aux_states,
            "optimizer": updater and _saving.capture(updater, with_settings=True),
            "data_shapes": {desc.name: desc.shape for desc in module.data_shapes},
            "states": module.get_states(),
            "stream": self._carried(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        module, replicas = self._module, self._module._replicas
        means = {name: nd.add_n(*xs) / len(xs) for name, xs in state["aux_states"].items()}
        module.set_params(state["weights"], means)
        for name, targets in replicas.aux_states.items():
            if len(state["aux_states"][name]) == len(targets):
                for saved, target in zip(state["aux_states"][name], targets, strict=True):
                    saved.copyto(target)
        if state["optimizer"] is not None:
            restore_states(module._trainer, replicas, state["optimizer"])

        if state["states"] or state["stream"]:
            self._reshape(state["data_shapes"])
        if state["states"]:
            module.set_states(state["states"])
        if state["stream"] is not None:
            module.reset_state()
        if state["stream"]:
            module.set_state(state["stream"])

    def _carried(self) -> Any:
        """None if the module does not stream, and empty if its sequences are about to start."""
        stream = stream_of(self._module._replicas.first.executor)
        if stream is None:
            return None
        return [] if stream.values is None else self._module.get_state()

    def _reshape(self, shapes: dict[str, tuple[int, ...]]) -> None:
        bound = self._module.data_shapes
        if any(desc.shape != shapes[desc.name] for desc in bound):
            self._module.reshape([with_shape(desc, shapes[desc.name]) for desc in bound])
