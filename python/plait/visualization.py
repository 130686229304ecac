"""A graph as a table, or as a drawing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ._dtype import DTypeLike
from ._network import Network, Node, Role, Value, printable
from .symbol import Symbol

__all__ = ["plot_network", "print_summary"]

_NODE_STYLE = {
    "shape": "box",
    "fixedsize": "true",
    "width": "1.3",
    "height": "0.8034",
    "style": "filled",
}
_COLOURS = {
    "null": "#8dd3c7",
    "BatchNorm": "#bebada",
    "Pooling": "#80b1d3",
    **dict.fromkeys(["Convolution", "FullyConnected"], "#fb8072"),
    **dict.fromkeys(["Activation", "LeakyReLU"], "#ffffb3"),
    **dict.fromkeys(["Concat", "Flatten", "Reshape"], "#fdb462"),
}
_OTHER_COLOUR = "#fccde5"


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Sequence[int]] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Prints each layer with its output shape, its parameter count and the layers that feed it.

    `shape` gives the shapes of the inputs by name. Without it, a count that depends on them is
    "?". `positions` says where the four columns end, in characters or as shares of `line_length`.
    """
    network = _analyse(symbol, shape, None)
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]

    def print_row(*cells: str) -> None:
        line = ""
        for cell, end in zip(cells, ends, strict=False):
            line = (line + printable(cell))[:end].ljust(end)
        print(line)

    print("_" * line_length)
    print_row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    for number, layer in enumerate(network.layers()):
        print(("_" if number else "=") * line_length)
        node, (first, *others) = layer.node, layer.sources or [""]
        extents = "" if shape is None else _sample_shape(node.outputs[0])
        print_row(f"{node.name}({node.op})", extents, _count_text(layer.parameters), first)
        for source in others:
            print_row("", "", "", source)
    print("=" * line_length)
    print(f"Total params: {_count_text(network.count(Role.PARAMETER))}")
    print("_" * line_length)


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: Mapping[str, DTypeLike] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """Returns the graph as a `graphviz.Digraph`, which a notebook shows and `render` saves.

    `shape` and `dtype` give those of the inputs by name, and then every edge shows its own.
    `node_attrs` holds Graphviz attributes for the nodes, such as `{"fixedsize": "false"}`.
    """
    try:
        import graphviz
    except ImportError as error:
        raise ImportError("plot_network needs graphviz: pip install graphviz") from error

    def literal(*lines: str) -> Any:
        """Graphviz would act on backslashes, on entities and on enclosing angle brackets."""
        return graphviz.escape("\n".join(map(printable, lines)).replace("&", "&amp;"))

    nodes = _analyse(symbol, shape, dtype).nodes
    identifiers = _identifiers([node for node in nodes if not (hide_weights and node.is_stored)])
    drawing = graphviz.Digraph(name=graphviz.escape(title), format=save_format)
    for node, identifier in identifiers.items():
        style = {} if node.is_stored else _style(node, node_attrs or {})
        drawing.node(identifier, **{"label": literal(*_caption(node)), **style})
    for node, identifier in identifiers.items():
        for value in node.inputs:
            if value.node in identifiers:
                label = "" if shape is None else _sample_shape(value)
                label += "" if dtype is None else f"({value.dtype})"
                # An edge that is drawn backwards puts the inputs at the bottom.
                source = identifiers[value.node]
                drawing.edge(identifier, source, label=label, dir="back", arrowtail="open")
    return drawing


def _analyse(
    symbol: Symbol,
    shape: Mapping[str, Sequence[int]] | None,
    dtype: Mapping[str, DTypeLike] | None,
) -> Network:
    if not isinstance(symbol, Symbol):
        raise TypeError(f"symbol must be a Symbol, got {type(symbol).__name__}")
    network = Network(symbol, shape or {}, dtype or {})
    needed = network.variables(Role.INPUT, Role.PARAMETER)
    if shape is not None and (unknown := [x.name for x in needed.values() if x.shape is None]):
        raise ValueError(f"the shapes are incomplete: nothing decides that of {unknown[0]!r}")
    return network


def _sample_shape(value: Value) -> str:
    """The extents after the batch's."""
    return "x".join(map(str, (value.shape or ())[1:]))


def _count_text(count: int | None) -> str:
    return "?" if count is None else str(count)


def _identifiers(nodes: list[Node]) -> dict[Node, str]:
    """A node's name, unless it is repeated or Graphviz could misread it."""
    uses = Counter(node.name for node in nodes)
    return {
        node: node.name
        if uses[node.name] == 1 and re.fullmatch(r"[\w.-]+", node.name, re.ASCII)
        else f"node {number}"
        for number, node in enumerate(nodes)
    }


def _style(node: Node, overrides: Mapping[str, str]) -> dict[str, str]:
    style = {**_NODE_STYLE, **overrides, "fillcolor": _COLOURS.get(node.op, _OTHER_COLOUR)}
    return style | {"shape": "oval"} if node.role else style


def _caption(node: Node) -> list[str]:
    attrs = node.attrs
    kernel, stride = ("x".join(re.findall(r"\d+", attrs.get(k, ""))) for k in ("kernel", "stride"))
    window = f"{kernel or 'global'}/{stride or 1}"
    match node.op:
        case "Convolution":
            return [node.op, f"{window}, {attrs['num_filter']}"]
        case "Pooling":
            return [node.op, f"{attrs.get('pool_type', 'max')}, {window}"]
        case "FullyConnected":
            return [node.op, attrs["num_hidden"]]
        case "Activation" | "LeakyReLU":
            return [node.op, attrs.get("act_type", "Leaky")]
        case "Custom":
            return [attrs["op_type"]]
    return [node.name]
