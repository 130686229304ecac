"""Times a model's forward pass, and lists its slowest layers.

The inputs are random, and so are any weights that the files lack. The layers are timed in further
passes, under the profiler. Those that run side by side may add up to more than the latency.
"""

import functools
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _core
from .. import ndarray as nd
from .._network import Network, Role, Value
from ..executor import Executor
from ..ndarray import NDArray
from ..profiler._recording import Recording
from .locate import locate
from .model import Model
from .options import Parser, at_least, chosen_context
from .report import listing, print_json, shape_text, table
from .sequence_inputs import sequence_inputs

_EXAMPLES = """
    plait bench resnet-50 --shape 1,3,224,224
    plait bench net-symbol.json --shape data=32,3,224,224 --gpu --runs 200 --json
"""
_FEWEST_RUNS = 10
_SECONDS = 1
_MOST_PROFILED_RUNS = 10
_PERCENTILES = {"min": 0, "p10": 10, "median": 50, "p90": 90, "max": 100}


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse(arguments)
    context = chosen_context(options)
    model = Model.load(locate(options.model, options.epoch))
    network = model.analyse(model.name_shapes(options.shape))
    executor = model.bind(network, context, functools.partial(_plausible, sequence_inputs(network)))

    for _ in range(options.warmup):
        _time_pass(executor)
    seconds = _time_passes(executor, options.runs)
    milliseconds = np.percentile(seconds, list(_PERCENTILES.values())) * 1000
    layers = _time_layers(executor, network, min(len(seconds), _MOST_PROFILED_RUNS))
    report = {
        "graph": model.files.graph,
        "weights": model.files.weights,
        "random_weights": model.missing,
        "inputs": {name: value.shape for name, value in network.variables(Role.INPUT).items()},
        "device": str(context),
        "threads": _core.thread_budget(),
        "runs": len(seconds),
        "latency_ms": dict(zip(_PERCENTILES, milliseconds.tolist(), strict=True)),
        "layers": layers[: options.top],
    }
    if options.json:
        print_json(report)
    else:
        print(_text(report))


def _parser() -> Parser:
    parser = Parser("bench", __doc__, _EXAMPLES)
    parser.add_model_options()
    parser.add_argument(
        "--runs",
        type=at_least(1),
        metavar="N",
        help=f"passes to time (default: a second's worth, and at least {_FEWEST_RUNS})",
    )
    parser.add_argument(
        "--warmup",
        type=at_least(0),
        default=3,
        metavar="N",
        help="passes before those (default: 3)",
    )
    parser.add_argument(
        "--top", type=at_least(0), default=10, metavar="N", help="layers to list (default: 10)"
    )
    parser.add_json_option()
    return parser


def _plausible(fixed: Mapping[str, Any], variable: Value) -> NDArray:
    """Values that keep the activations in range. Inputs are below 1, so they serve as indices."""
    if variable.name in fixed:
        return nd.array(fixed[variable.name], dtype=variable.dtype)
    shape = variable.shape or ()
    if variable.node.role is Role.LABEL:
        values = nd.zeros(shape)
    elif variable.node.role is Role.PARAMETER and len(shape) > 1:
        values = nd.random.normal(scale=math.prod(shape[1:]) ** -0.5, shape=shape)
    else:
        values = nd.random.uniform(0.5, 0.9, shape)
    return values.astype(variable.dtype, copy=False)


def _time_pass(executor: Executor) -> float:
    start = time.perf_counter()
    for output in executor.forward():
        output.wait_to_read()
    return time.perf_counter() - start


def _time_passes(executor: Executor, runs: int | None) -> list[float]:
    end = time.perf_counter() + (0 if runs else _SECONDS)
    seconds = [_time_pass(executor) for _ in range(runs or _FEWEST_RUNS)]
    while time.perf_counter() < end:
        seconds.append(_time_pass(executor))
    return seconds


def _time_layers(executor: Executor, network: Network, runs: int) -> list[dict[str, Any]]:
    """The mean time of each step in a pass, slowest first."""
    recording = Recording()
    recording.switch(True)
    for _ in range(runs):
        _time_pass(executor)
    recording.switch(False)
    recording.collect(memory=False)

    steps = {step.node: step for step in executor.plan().steps}
    nanoseconds: Counter[str] = Counter()
    for span in recording.spans:
        if span.node in steps:
            nanoseconds[span.node] += span.end - span.start
    # A step has the user's name for its operator, unless a pass has added it.
    operators = {node.name: node.op for node in network.nodes if node.role is None}
    whole = max(nanoseconds.total(), 1)
    return [
        {
            "name": name,
            "operator": operators.get(name, steps[name].operator),
            "fused": steps[name].fused,
            "ms": spent / runs / 1e6,
            "share": spent / whole,
        }
        for name, spent in nanoseconds.most_common()
    ]


def _text(report: dict[str, Any]) -> str:
    weights = report["weights"] or "random"
    if report["weights"] and report["random_weights"]:
        weights += f", with random {listing(report['random_weights'])}"
    latency = {name: f"{value:.3f}" for name, value in report["latency_ms"].items()}
    summary = [
        ("Graph", report["graph"]),
        ("Weights", weights),
        ("Inputs", " ".join(f"{n}={shape_text(s)}" for n, s in report["inputs"].items())),
        ("Device", report["device"]),
        ("Threads", str(report["threads"])),
        ("Runs", f"{report['runs']:,}"),
        ("Median", f"{latency['median']} ms"),
        (
            "Spread",
            "{p10} to {p90} ms for the middle 80%, {min} to {max} for all".format(**latency),
        ),
    ]
    layers = [
        (x["name"], x["operator"], f"{x['ms']:.3f}", f"{x['share']:.1%}", listing(x["fused"]))
        for x in report["layers"]
    ]
    text = f"Latency\n{table(summary, '<<')}"
    if layers:
        heads = ("Name", "Operator", "ms", "Share", "Fused with")
        text += f"\n\nSlowest layers\n{table([heads, *layers], '<<>><')}"
    return text
