"""What a checkpoint keeps of a module."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from typing import Any

from .. import ndarray as nd
from .._streaming import StreamingPasses
from ..module import Module
from ..module._saved_states import restore_states
from ..module._shares import with_shape
from ..module._workers import Workers
from ..optimizer import _saving
from ..symbol import Symbol
from ._protocol import Identity, Part, form_of, optimizer_identity

_LONGEST_ATTRIBUTE = 60


@dataclass
class ModulePart(Part):
    """Its parameters and optimizer, and the states that it carries from batch to batch."""

    kind = "module"
    module: Module

    @property
    def workers(self) -> Workers | None:
        workers = self.module._trainer.workers if self.module.optimizer_initialized else None
        return workers if workers and workers.count > 1 else None

    def identity(self) -> Identity:
        module = self.module
        module._require_params()
        binding = module._replicas.first
        identity = _graph_identity(module._symbol)
        for name, array in (binding.weights | binding.aux_states).items():
            identity[f"parameter {name}"] = form_of(array)
        identity["list of fixed weights"] = sorted(
            binding.weights.keys() - binding.gradients.keys()
        )
        if module.optimizer_initialized:
            return identity | optimizer_identity(module._optimizer)
        return identity | {"optimizer": None}

    def capture(self) -> Any:
        """It leaves each context's auxiliary states as they are, unlike `get_params`."""
        module, replicas = self.module, self.module._replicas
        for weight in replicas.weights.values():
            weight.catch_up()
        updater = module._updater if module.optimizer_initialized else None
        return {
            "weights": replicas.first.weights,
            "aux_states": replicas.aux_states,
            "optimizer": updater and _saving.capture(updater, with_settings=True),
            "data_shapes": {desc.name: desc.shape for desc in module.data_shapes},
            "states": module.get_states(),
            "stream": self._stream(),
        }

    def restore(self, state: Any) -> None:
        module, replicas = self.module, self.module._replicas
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

    def _stream(self) -> Any:
        """None if the module does not stream, and empty if its sequences are about to start."""
        passes = self.module._replicas.first.executor._executor
        if not isinstance(passes, StreamingPasses):
            return None
        return [] if passes.stream.values is None else self.module.get_state()

    def _reshape(self, shapes: dict[str, tuple[int, ...]]) -> None:
        bound = self.module.data_shapes
        if any(desc.shape != shapes[desc.name] for desc in bound):
            self.module.reshape([with_shape(desc, shapes[desc.name]) for desc in bound])


def _graph_identity(symbol: Symbol) -> Identity:
    """It leaves out the names of operators and the notes on nodes, such as their devices."""
    nodes = json.loads(symbol.tojson())["nodes"]
    identity: Identity = {f"node {i}": _spell(node) for i, node in enumerate(nodes)}
    return identity | {"number of nodes": len(nodes)}


def _spell(node: dict[str, Any]) -> str:
    if node["op"] == "null":
        return f"the variable {node['name']}"
    inputs = [f"node {i}[{output}]" if output else f"node {i}" for i, output, *_ in node["inputs"]]
    attrs = [
        f"{key}={value if len(value) <= _LONGEST_ATTRIBUTE else hex(zlib.crc32(value.encode()))}"
        for key, value in sorted(node.get("attrs", {}).items())
        if not key.startswith("__")
    ]
    return f"{node['op']}({', '.join(inputs + attrs)})"
