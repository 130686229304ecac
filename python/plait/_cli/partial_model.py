"""A graph that has operators which Plait lacks. It can be described, but not run."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .. import _core
from .. import symbol as sym
from .._network import Network, Shape
from .locate import ModelFiles
from .model import Model


class _Gap(NamedTuple):
    """An unsupported node, with the places of its inputs and outputs among the graph's heads."""

    op: str
    inputs: range
    #: By the index of the output.
    outputs: dict[int, int]


class PartialModel(Model):
    """Each output of an unsupported node is read as a variable, so the rest is inferred as usual.

    Those variables and the node's inputs become further heads, by which it is put back afterwards.
    """

    def __init__(self, text: bytes, files: ModelFiles) -> None:
        graph = json.loads(text)
        self._gaps: list[_Gap] = []
        self._cut_out_unsupported(graph)
        super().__init__(sym.load_json(json.dumps(graph)), files)

    @property
    def unsupported(self) -> dict[str, int]:
        """How many nodes each unsupported operator has."""
        return Counter(sorted(gap.op for gap in self._gaps))

    def _cut_out_unsupported(self, graph: dict[str, Any]) -> None:
        needed = _needed_nodes(graph)
        used_outputs: defaultdict[int, set[int]] = defaultdict(lambda: {0})
        for entries in [graph["heads"], *(node["inputs"] for node in needed.values())]:
            for number, output, *_ in entries:
                used_outputs[number].add(output)

        supported = {"null", *_core.operator_names()} - {"Custom"}  # No program registers any.
        nodes: list[dict[str, Any]] = []
        heads: list[list[int]] = []
        places: dict[tuple[int, int], list[int]] = {}
        for number, node in needed.items():
            inputs = [places[source, output] for source, output, *_ in node["inputs"]]
            if node["op"] in supported:
                places |= {(number, k): [len(nodes), k] for k in used_outputs[number]}
                nodes.append(node | {"inputs": inputs, "control_deps": []})
                continue
            gap = _Gap(_operator(node), range(len(heads), len(heads) + len(inputs)), {})
            heads += inputs
            for output in sorted(used_outputs[number]):
                gap.outputs[output], places[number, output] = len(heads), [len(nodes), 0]
                heads.append(places[number, output])
                nodes.append({"op": "null", "name": node["name"], "inputs": []})
            self._gaps.append(gap)

        self._added_heads = len(heads)
        graph["heads"] = heads + [places[number, output] for number, output, *_ in graph["heads"]]
        graph["nodes"] = nodes
        graph["arg_nodes"] = [number for number, node in enumerate(nodes) if node["op"] == "null"]
        graph.pop("node_row_ptr", None)

    def _network(
        self, shapes: Mapping[str, Shape], dtypes: Mapping[str, str], stored: Iterable[str]
    ) -> Network:
        network = super()._network(shapes, dtypes, stored)
        heads = network.outputs
        for gap in self._gaps:
            node = heads[gap.outputs[0]].node
            node.op, node.role = gap.op, None
            node.inputs = [heads[place] for place in gap.inputs]
            node.outputs = [heads[place] for place in gap.outputs.values()]
            for index, value in zip(gap.outputs, node.outputs, strict=True):
                if index:
                    network.nodes.remove(value.node)
                value.node, value.name, value.dtype = node, f"{node.name}_output{index or ''}", None
        network.outputs = heads[self._added_heads :]
        return network


def _needed_nodes(graph: Mapping[str, Any]) -> dict[int, dict[str, Any]]:
    """By number, each after those that it needs. The graph is known to have no cycle."""
    needed: dict[int, dict[str, Any]] = {}
    pending = [number for number, *_ in reversed(graph["heads"])]
    while pending:
        node = graph["nodes"][pending[-1]]
        earlier = [number for number, *_ in node["inputs"]] + node.get("control_deps", [])
        if unmet := [number for number in earlier if number not in needed]:
            pending += reversed(unmet)
        else:
            needed[pending.pop()] = node
    return needed


def _operator(node: Mapping[str, Any]) -> str:
    attrs = node.get("param", {}) | node.get("attr", {}) | node.get("attrs", {})
    return f"Custom({attrs.get('op_type')})" if node["op"] == "Custom" else str(node["op"])
