"""The graph that runs in place of one with sparse arguments."""

from __future__ import annotations

import functools
from collections.abc import Collection

from ... import _core
from ..._attributes import flag
from ..._nodes import Entry, Node, Nodes, graph_of, variable
from ...ndarray.sparse._over_parts import Csr, densified, over_parts
from ...ndarray.sparse._parts import Parts
from .reads import Read, find_reads


def part_name(matrix: str, part: str) -> str:
    return f"{matrix}.{part}"


class Rewrite:
    """Each of `matrices` is read through variables for its parts. An `nce_loss` on one of `tables`
    takes its negatives from a variable too, so that they can be drawn ahead of a pass.

    Attributes:
        draws: For each such variable, a graph that draws it from an input with as many rows.
        reads: For each table, what tells the rows that a pass reads; None if nothing does.
    """

    def __init__(
        self, source: _core.Symbol, matrices: Collection[str], tables: Collection[str]
    ) -> None:
        self.key = source, matrices, tables
        self._nodes = nodes = Nodes(source)
        self.draws: dict[str, _core.Symbol] = {}
        for node in nodes.all:
            draws = node.op == "nce_loss" and not flag(node.attrs, "use_given_negatives")
            if draws and any(entry.variable in tables for entry in node.inputs[2:]):
                self._draw_apart(node)
        self.reads: dict[str, list[Read] | None] = find_reads(nodes, tables)
        self._read_parts(matrices)
        self.graph = graph_of(nodes.heads) if self.draws or matrices else source
        #: The place of each of its variables.
        self.places = {name: place for place, (name, _) in enumerate(self.graph.variables())}

    def _draw_apart(self, loss: Node) -> None:
        nodes, name = self._nodes, f"{loss.name}.negatives{len(self.draws)}"
        draw = Node("_nce_negatives", name, loss.attrs, {}, [variable("like")])
        self.draws[name] = graph_of([Entry(draw)])
        negatives = variable(name)
        nodes.replace(Entry(loss, 1), negatives)
        loss.inputs.append(negatives)
        loss.attrs = loss.attrs | {"use_given_negatives": True}

    def _read_parts(self, matrices: Collection[str]) -> None:
        nodes = self._nodes

        @functools.cache
        def operand(entry: Entry) -> Entry | Csr:
            if entry.variable not in matrices:
                return entry
            return Csr(entry, *(variable(part_name(entry.node.name, p)) for p in Parts._fields))

        def apply(op: str, *inputs: Entry) -> Entry:
            return Entry(Node(op, f"{inputs[0].node.name}.{op}", {}, {}, list(inputs)))

        for node in nodes.all:
            operands = list(map(operand, node.inputs))
            node.op, node.inputs, node.attrs = over_parts(node.op, operands, node.attrs, apply)
        nodes.heads = densified(list(map(operand, nodes.heads)), apply)
