"""What a checkpoint keeps of a module."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from typing import Any

from ..module._access import Holder, Workers
from ..symbol import Symbol
from ._protocol import Identity, Part, form_of, optimizer_identity

_LONGEST_ATTRIBUTE = 60


@dataclass
class ModulePart(Part):
    """Its parameters and optimizer, and the states that it carries from batch to batch."""

    kind = "module"
    holder: Holder

    @property
    def workers(self) -> Workers | None:
        return self.holder.workers

    def identity(self) -> Identity:
        holder = self.holder
        identity = _graph_identity(holder.symbol)
        for name, array in holder.parameters.items():
            identity[f"parameter {name}"] = form_of(array)
        identity["list of fixed weights"] = holder.fixed_weights
        if holder.optimizer is None:
            return identity | {"optimizer": None}
        return identity | optimizer_identity(holder.optimizer)

    def capture(self) -> Any:
        return self.holder.capture()

    def restore(self, state: Any) -> None:
        self.holder.restore(state)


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
