"""A graph as a list of nodes, to inspect and to edit."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _core
from ._operators import operator_named

STEP_HOLDERS = ("_recurrent_group", "_generate")


@dataclass(eq=False)
class Node:
    #: Empty for a variable.
    op: str
    name: str
    attrs: dict[str, Any]
    notes: dict[str, str]
    inputs: list[Entry]
    #: What the operator calls each input, in a node that is read from a graph.
    ports: Sequence[str] = ()

    @functools.cached_property
    def step(self) -> Nodes | None:
        """The graph that a recurrent group or a search runs. Its variables are named as `ports`."""
        holds_one = self.op in STEP_HOLDERS
        return Nodes(_core.Symbol.from_json(self.attrs["step"])) if holds_one else None


class Entry(NamedTuple):
    """One output of a node."""

    node: Node
    output: int = 0

    @property
    def variable(self) -> str | None:
        """Its name, if it is a variable."""
        return None if self.node.op else self.node.name


class Nodes:
    def __init__(self, graph: _core.Symbol) -> None:
        nodes, heads = graph.nodes()
        self.all: list[Node] = []
        for op, name, attrs, notes, inputs, ports in nodes:
            self.all.append(Node(op or "", name, attrs, notes, self._entries(inputs), ports))
        self.heads = self._entries(heads)

    def _entries(self, listed: list[tuple[int, int]]) -> list[Entry]:
        return [Entry(self.all[place], output) for place, output in listed]

    def replace(self, old: Entry, new: Entry) -> None:
        for entries in (self.heads, *(node.inputs for node in self.all)):
            entries[:] = [new if entry == old else entry for entry in entries]

    def uses(self) -> Iterator[tuple[str, Node, int]]:
        """Each variable's name, with each node that reads it and its place among the inputs."""
        for node in self.all:
            for place, entry in enumerate(node.inputs):
                if entry.variable is not None:
                    yield entry.variable, node, place

    @functools.cached_property
    def readers(self) -> dict[str, list[tuple[Node, int]]]:
        """The uses of each variable, among them those inside the steps that it is passed to."""
        readers: dict[str, list[tuple[Node, int]]] = {}
        for name, node, place in self.uses():
            inside = node.step.readers.get(node.ports[place], []) if node.step else []
            readers.setdefault(name, []).extend([(node, place), *inside])
        return readers


def variable(name: str) -> Entry:
    return Entry(Node("", name, {}, {}, []))


def graph_of(heads: list[Entry]) -> _core.Symbol:
    built: dict[Node, _core.Symbol] = {}

    def outputs(entries: list[Entry]) -> list[_core.Symbol]:
        return [built[node].output(output) for node, output in entries]

    pending = [node for node, _ in heads]  # A graph may be too deep for recursion.
    while pending:
        node = pending.pop()
        if node in built:
            continue
        if unbuilt := [source for source, _ in node.inputs if source not in built]:
            pending += [node, *unbuilt]
        elif node.op:
            op, inputs = operator_named(node.op).op, outputs(node.inputs)
            built[node] = _core.Symbol.apply(op, node.name, node.attrs, node.notes, inputs, {})
        else:
            built[node] = _core.Symbol.variable(node.name, node.notes)
    return _core.Symbol.group(outputs(heads))
