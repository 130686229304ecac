"""A graph layer by layer, with its shapes, parameters and arithmetic."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from ._attributes import flag
from ._dtype import DTypeLike
from ._flat_weights import FlatWeights
from ._nodes import STEP_HOLDERS, Nodes
from .symbol import Symbol

Shape = tuple[int, ...]

_WEIGHT_PORTS = {"weight", "bias", "gamma", "beta", "parameters", "peepholes", "padding"}
_WEIGHT_NAME = re.compile(r"(^|[_.])(weight|bias|gamma|beta|parameters)$")
_STATE_NAME = re.compile(r"[_.](moving|running)_(mean|var)$")


class Role(Enum):
    """What a variable is for. Only a state is marked in the graph: the others are deduced."""

    INPUT = "input"
    LABEL = "label"
    PARAMETER = "parameter"
    STATE = "state"


@dataclass(eq=False)
class Value:
    """One output of a node. Its shape is None unless it is wholly known."""

    node: Node
    name: str
    shape: Shape | None = None
    dtype: str | None = None

    @property
    def size(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)


@dataclass(eq=False)
class Node:
    """An operator, or else a variable, which has a role."""

    name: str
    op: str
    attrs: dict[str, str]
    #: What the operator calls each input.
    ports: Sequence[str]
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    role: Role | None = None

    @property
    def is_stored(self) -> bool:
        return self.role in (Role.PARAMETER, Role.STATE)


class Layer(NamedTuple):
    """A node that is an operator or an input. A count is None if it needs an unknown shape."""

    node: Node
    #: Of the parameters that no earlier layer uses.
    parameters: int | None
    #: Multiplications and additions, in convolutions and matrix products only.
    flops: int | None

    @property
    def sources(self) -> list[str]:
        return [x.node.name for x in self.node.inputs if x.node.role in (None, Role.INPUT)]


class Network:
    """A symbol's nodes in order, with all that follows from the shapes and dtypes given.

    `stored` names the variables that a checkpoint holds.
    """

    def __init__(
        self,
        symbol: Symbol,
        shapes: Mapping[str, Sequence[int]],
        dtypes: Mapping[str, DTypeLike],
        stored: Collection[str] = (),
    ) -> None:
        internals = symbol.get_internals()
        graph, inner_graph = Nodes(symbol._graph), Nodes(internals._graph)
        self.nodes = [Node(n.name, n.op or "null", n.attrs | n.notes, n.ports) for n in graph.all]
        # Both graphs list the nodes in the same order.
        own = dict(zip(graph.all + inner_graph.all, self.nodes * 2, strict=True))

        for head, name, shape, dtype in zip(
            inner_graph.heads,
            internals.list_outputs(),
            internals._infer_shapes(symbol._by_name((), shapes))[1],
            internals._infer_types(symbol._by_name((), dtypes))[1],
            strict=True,
        ):
            node = own[head.node]
            node.outputs.append(Value(node, name, None if -1 in (shape or ()) else shape, dtype))

        for record in graph.all:
            own[record].inputs = [_value(own[node], output) for node, output in record.inputs]
        self.outputs = [_value(own[node], output) for node, output in graph.heads]
        self._assign_roles(graph, set(symbol.list_auxiliary_states()), stored)

    def variables(self, *roles: Role) -> dict[str, Value]:
        return {node.name: node.outputs[0] for node in self.nodes if node.role in roles}

    def layers(self) -> list[Layer]:
        uncounted = self.variables(Role.PARAMETER)
        layers = []
        for node in self.nodes:
            if node.role in (None, Role.INPUT):
                sources = [value.node for value in node.inputs if value.node.is_stored]
                own = [uncounted.pop(x.name).size for x in sources if x.name in uncounted]
                layers.append(Layer(node, total(own), _count_flops(node)))
        return layers

    def count(self, role: Role) -> int | None:
        """The items in all variables of a role."""
        return total(value.size for value in self.variables(role).values())

    def _assign_roles(self, graph: Nodes, states: set[str], stored: Collection[str]) -> None:
        """The C API guesses too, in predict/model.cc. Its callers list their inputs, and users of
        the command do not, so this also goes by the checkpoint, initializers and steps."""
        for node in self.nodes:
            if node.op != "null":
                continue
            readers = graph.readers.get(node.name, [])
            fed = {reader.ports[place] for reader, place in readers if place > 0}
            if node.name in states or _STATE_NAME.search(node.name):
                node.role = Role.STATE
            elif "label" in fed or node.name.endswith("label"):
                node.role = Role.LABEL
            elif node.name == "data":  # Some checkpoints hold their last batch too.
                node.role = Role.INPUT
            elif node.name in stored or fed & _WEIGHT_PORTS or _looks_like_a_weight(node):
                node.role = Role.PARAMETER
            else:
                node.role = Role.INPUT


def total(counts: Iterable[int | None]) -> int | None:
    """The sum, or None if any count is unknown."""
    listed = list(counts)
    return None if None in listed else sum(filter(None, listed))


def printable(text: str) -> str:
    """Spells out control characters, since a name in a file may hold anything."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _value(node: Node, output: int) -> Value:
    is_hidden = output >= len(node.outputs)
    return Value(node, f"{node.name}_output{output}") if is_hidden else node.outputs[output]


def _looks_like_a_weight(variable: Node) -> bool:
    return "__init__" in variable.attrs or bool(_WEIGHT_NAME.search(variable.name))


# The input that holds the filters, of which each item of the output takes one.
_FILTERS = {
    "Convolution": 1,
    "FullyConnected": 1,
    "selective_fully_connected": 2,
    "bilinear": 2,
    "_contrib_DeformableConvolution": 2,
    "_contrib_ModulatedDeformableConvolution": 3,
}
# The axis of a product's first input that is summed over, if that input is transposed.
_TRANSPOSED_AXES = {"dot": 0, "batch_dot": -2, "_linalg_gemm": -2, "_linalg_gemm2": -2}


def _count_flops(node: Node) -> int | None:
    """Twice the number of sums, times the terms in each."""
    if node.op in _FILTERS:
        sums, factor = node.outputs[0].size, node.inputs[_FILTERS[node.op]].shape
        axes = slice(1, None)
    elif node.op == "Deconvolution":  # It is the transpose of a convolution.
        sums, factor = node.inputs[0].size, node.inputs[1].shape
        axes = slice(1, None)
    elif node.op == "batch_convolution":
        sums, factor = node.outputs[0].size, node.inputs[1].shape
        axes = slice(2, None)
    elif node.op in ("gru_step", "md_lstm"):  # Each gate has a sum over the state.
        sums, factor = node.inputs[0].size, node.outputs[0].shape
        axes = slice(1, None)
    elif node.op == "RNN":
        return _count_rnn_flops(node)
    elif node.op in STEP_HOLDERS:  # Their work depends on values.
        return None
    elif node.op in _TRANSPOSED_AXES:
        sums, factor = node.outputs[0].size, node.inputs[0].shape
        axis = -1
        if flag(node.attrs, "transpose_a"):
            axis = int(node.attrs.get("axis", _TRANSPOSED_AXES[node.op]))
        axes = slice(axis, axis + 1 or None)
    else:
        return 0
    return None if sums is None or factor is None else 2 * sums * math.prod(factor[axes])


def _count_rnn_flops(node: Node) -> int | None:
    """Each row of the data meets every matrix once."""
    if node.inputs[0].shape is None:
        return None
    *rows, features = node.inputs[0].shape
    blocks = [shape for _, shape in FlatWeights.of_node(node.attrs).shapes(features)]
    return 2 * math.prod(rows) * sum(math.prod(shape) for shape in blocks if len(shape) == 2)
