"""Shows a model's inputs, outputs, layers, parameters, FLOPs and planned memory.

It also lists operators that Plait lacks, and weights that the checkpoint lacks. What needs a shape
that is not given is shown as "?". FLOPs are the multiplications and additions of convolutions and
matrix products.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .. import ndarray as nd
from .._network import Network, Role, Value, total
from ..base import MXNetError
from ..context import Context
from .locate import ModelFiles, locate
from .model import Model, read_weights, shape_request
from .options import Parser, chosen_context
from .partial_model import PartialModel
from .report import bytes_text, count_text, listing, note, print_json, shape_text, table

Report = dict[str, Any]

_EXAMPLES = """
    plait inspect resnet-50 --shape 1,3,224,224
    plait inspect net-symbol.json --shape left=1,128 --shape right=1,128 --json
    plait inspect weights.params
"""
_LARGEST_GRAPH = 256 << 20


def main(arguments: Sequence[str]) -> None:
    parser = Parser("inspect", __doc__, _EXAMPLES)
    parser.add_model_options()
    parser.add_json_option()
    options = parser.parse(arguments)
    context, files = chosen_context(options), locate(options.model, options.epoch)

    if files.graph is None:
        report = _describe_weights(str(files.weights))
        text = _weights_text(report)
    else:
        model = _load(files.graph, files)
        network = model.analyse(model.name_shapes(options.shape))
        report = _describe_model(model, network, context)
        # Behind an unsupported operator, shapes stay unknown whatever the user gives.
        has_inputs = all(value["shape"] is not None for value in report["inputs"])
        is_all_shown = has_inputs and report["unsupported_operators"]
        text = _model_text(report, None if is_all_shown else shape_request(network))
    if options.json:
        print_json(report)
    else:
        print(text)


def _load(graph: str, files: ModelFiles) -> Model:
    try:
        return Model.load(files)
    except MXNetError as refusal:
        try:
            with open(graph, "rb") as file:
                text = file.read(_LARGEST_GRAPH)
            if _core.unsupported_operators(text):
                return PartialModel(text, files)
        except (MXNetError, ValueError, LookupError, TypeError):
            pass  # More is wrong with it, and the first report names the file.
        raise refusal from None


def _describe_weights(path: str) -> Report:
    arrays = read_weights(path)
    return {
        "graph": None,
        "weights": path,
        "arrays": [{"name": n, "shape": a.shape, "dtype": a._dtype} for n, a in arrays.items()],
        "items": sum(array.size for array in arrays.values()),
        "bytes": sum(array.size * np.dtype(array.dtype).itemsize for array in arrays.values()),
    }


def _describe_model(model: Model, network: Network, context: Context) -> Report:
    layers = [layer for layer in network.layers() if layer.node.role is None]
    unsupported = model.unsupported if isinstance(model, PartialModel) else {}
    can_bind = not unsupported and not shape_request(network)
    return {
        "graph": model.files.graph,
        "weights": model.files.weights,
        "inputs": _describe_values(network.variables(Role.INPUT).values()),
        "labels": _describe_values(network.variables(Role.LABEL).values()),
        "outputs": _describe_values(network.outputs),
        "layers": [
            {
                "name": layer.node.name,
                "operator": layer.node.op,
                "inputs": layer.sources,
                "shapes": [value.shape for value in layer.node.outputs],
                "parameters": layer.parameters,
                "flops": None if layer.node.op in unsupported else layer.flops,
            }
            for layer in layers
        ],
        "parameters": network.count(Role.PARAMETER),
        "states": network.count(Role.STATE),
        "flops": None if unsupported else total(layer.flops for layer in layers),
        "memory": _plan_memory(model, network, context) if can_bind else None,
        "unsupported_operators": unsupported,
        "missing_weights": model.missing if model.files.weights else None,
        "unused_weights": model.unused if model.files.weights else None,
    }


def _describe_values(values: Iterable[Value]) -> list[Report]:
    return [{"name": value.name, "shape": value.shape, "dtype": value.dtype} for value in values]


def _plan_memory(model: Model, network: Network, context: Context) -> Report | None:
    try:
        executor = model.bind(network, context, lambda x: nd.empty(x.shape or (), context, x.dtype))
    except MXNetError as error:
        note(f"cannot plan the memory: {error}")
        return None
    plan = executor.plan()
    return {
        "planned_bytes": plan.planned_bytes,
        "kept_bytes": plan.kept_bytes,
        "unplanned_bytes": plan.unplanned_bytes,
    }


def _weights_text(report: Report) -> str:
    return (
        f"Arrays in {report['weights']}, which has no graph beside it\n"
        f"{_values_table(report['arrays'])}\n\n"
        f"{len(report['arrays'])} arrays, {report['items']:,} items, {bytes_text(report['bytes'])}"
    )


def _model_text(report: Report, request: str | None) -> str:
    """The layers come first, so that the rest is still on the screen."""
    sections = [f"Layers\n{_layers_table(report['layers'])}"]
    for key in ("inputs", "labels", "outputs"):
        if report[key]:
            sections.append(f"{key.title()}\n{_values_table(report[key])}")
    sections.append(f"Model\n{table(_summary_rows(report), '<<')}")
    if request:
        sections.append(f"To see more: {request}")
    return "\n\n".join(sections)


def _values_table(values: list[Report]) -> str:
    return table([(x["name"], shape_text(x["shape"]), x["dtype"] or "?") for x in values], "<<<")


def _layers_table(layers: list[Report]) -> str:
    rows = [("Name", "Operator", "Output", "Parameters", "FLOPs")]
    for layer in layers:
        first, *others = layer["shapes"]
        output = shape_text(first) + (f" and {len(others)} more" if others else "")
        parameters, flops = (
            "" if layer[key] == 0 else count_text(layer[key]) for key in ("parameters", "flops")
        )
        rows.append((layer["name"], layer["operator"], output, parameters, flops))
    return table(rows, "<<<>>")


def _summary_rows(report: Report) -> list[tuple[str, str]]:
    memory = "?"
    if report["memory"]:
        sizes = {key: bytes_text(count) for key, count in report["memory"].items()}
        memory = (
            "{planned_bytes} for activations ({unplanned_bytes} without planning), "
            "{kept_bytes} for prepared weights"
        ).format(**sizes)
    unsupported = [f"{op} ({count})" for op, count in report["unsupported_operators"].items()]
    rows = [
        ("Graph", report["graph"]),
        ("Weights", report["weights"] or "none found"),
        ("Layers", count_text(len(report["layers"]))),
        ("Parameters", _sum_text(report, "parameters")),
        ("Auxiliary states", count_text(report["states"])),
        ("FLOPs", _sum_text(report, "flops")),
        ("Planned memory", memory),
        ("Unsupported operators", ", ".join(unsupported) or "none"),
    ]
    if report["weights"]:
        rows.append(("Missing weights", listing(report["missing_weights"]) or "none"))
        rows.append(("Unused weights", listing(report["unused_weights"]) or "none"))
    return rows


def _sum_text(report: Report, key: str) -> str:
    known = sum(layer[key] or 0 for layer in report["layers"])
    return f"at least {known:,}" if report[key] is None and known else count_text(report[key])
