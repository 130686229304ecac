"""A graph as a list of nodes, to inspect and to edit."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import _core


@dataclass(eq=False)
class Node:
    #: "null" for a variable.
    op: str
    name: str
    attrs: dict[str, Any] = field(default_factory=dict)
    inputs: list[Entry] = field(default_factory=list)


class Entry(NamedTuple):
    """One output of a node."""

    node: Node
    output: int = 0

    @property
    def variable(self) -> str | None:
        """Its name, if it is a variable."""
        return self.node.name if self.node.op == "null" else None


class Nodes:
    def __init__(self, graph: _core.Symbol) -> None:
        file = json.loads(graph.to_json())
        self._attrs = file["attrs"]
        self.all: list[Node] = []
        for node in file["nodes"]:
            self.add(node["op"], node["name"], node.get("attrs", {}), self._entries(node["inputs"]))
        self.heads = self._entries(file["heads"])

    def _entries(self, listed: list[list[int]]) -> list[Entry]:
        return [Entry(self.all[place], output) for place, output, _ in listed]

    def add(self, op: str, name: str, attrs: dict[str, Any], inputs: list[Entry]) -> Entry:
        self.all.append(Node(op, name, attrs, inputs))
        return Entry(self.all[-1])

    def variable(self, name: str) -> Entry:
        return self.add("null", name, {}, [])

    def replace(self, old: Entry, new: Entry) -> None:
        for entries in (self.heads, *(node.inputs for node in self.all)):
            entries[:] = [new if entry == old else entry for entry in entries]

    def uses(self) -> Iterator[tuple[str, Node, int]]:
        """Each variable's name, with each node that reads it and its place among the inputs."""
        for node in self.all:
            for place, entry in enumerate(node.inputs):
                if entry.variable is not None:
                    yield entry.variable, node, place

    def graph(self, heads: list[Entry]) -> _core.Symbol:
        places = {node: place for place, node in enumerate(self.all)}

        def listed(entries: list[Entry]) -> list[list[int]]:
            return [[places[node], output, 0] for node, output in entries]

        nodes = [
            {
                "op": node.op,
                "name": node.name,
                "attrs": {key: str(value) for key, value in node.attrs.items()},
                "inputs": listed(node.inputs),
            }
            for node in self.all
        ]
        file = {"nodes": nodes, "heads": listed(heads), "attrs": self._attrs}
        return _core.Symbol.from_json(json.dumps(file))
