"""Records a training step of a branching network with the profiler, and draws its tasks."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import plait as mx

from . import DOCS
from .figure import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, new_figure, save

# Each branch's colour and kernel sizes. The names of its nodes start with its own.
_BRANCHES = {
    "1×1": (BLUE, [1]),  # noqa: RUF001
    "3×3": (GREEN, [1, 3]),  # noqa: RUF001
    "5×5": (PURPLE, [1, 5]),  # noqa: RUF001
    "Pooling": (ORANGE, [1]),
}
_BATCH_SHAPE = (8, 64, 14, 14)
_WARM_STEPS, _STEPS = 20, 21
_UPDATE_MARK = {"marker": "v", "markersize": 5, "color": RED, "linestyle": "none"}
# The share of the width that is left blank after each task, to set it apart from the next.
_GAP = 0.0012


class Task(NamedTuple):
    thread: int
    operator: str
    node: str
    #: In milliseconds.
    start: float
    end: float


def main() -> None:
    parser = argparse.ArgumentParser("scripts/make-docs trace", description=__doc__)
    parser.add_argument("--output", type=Path, default=DOCS / "trace.svg", metavar="FILE")
    options = parser.parse_args()
    save(_picture(_typical_step()), options.output)


def _network() -> mx.sym.Symbol:
    """Two Inception blocks and a classifier."""
    x = mx.sym.var("data")
    for block in range(2):
        x = mx.sym.concat(*(_branch(x, branch, block) for branch in _BRANCHES))
    x = mx.sym.Pooling(x, global_pool=True, pool_type="avg")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=10), name="softmax")


def _branch(x: mx.sym.Symbol, branch: str, block: int) -> mx.sym.Symbol:
    with mx.name.Prefix(f"{branch} {block} "):
        if branch == "Pooling":
            x = mx.sym.Pooling(x, kernel=(3, 3), pad=(1, 1))
        for size in _BRANCHES[branch][1]:
            x = mx.sym.Convolution(x, kernel=(size, size), pad=(size // 2,) * 2, num_filter=32)
            x = mx.sym.relu(x)
    return x


def _typical_step() -> list[Task]:
    """The step of the median length."""
    batch = mx.io.DataBatch(
        [mx.nd.random.normal(shape=_BATCH_SHAPE)], [mx.nd.zeros(_BATCH_SHAPE[0])]
    )
    module = mx.mod.Module(_network())
    module.bind([("data", _BATCH_SHAPE)], [("softmax_label", _BATCH_SHAPE[:1])])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer="adam")
    steps = [_record(module, batch) for _ in range(_WARM_STEPS + _STEPS)][_WARM_STEPS:]
    return sorted(steps, key=lambda tasks: max(task.end for task in tasks))[_STEPS // 2]


def _record(module: mx.mod.Module, batch: mx.io.DataBatch) -> list[Task]:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        mx.profiler.set_config(filename=file.name)
        mx.profiler.set_state("run")
        module.forward_backward(batch)
        module.update()
        mx.profiler.set_state("stop")
        mx.profiler.dump()
        events = json.loads(Path(file.name).read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    origin = min(span["ts"] for span in spans)
    return [
        Task(
            span["tid"],
            span["name"],
            span["args"]["node"],
            (span["ts"] - origin) / 1e3,
            (span["ts"] + span["dur"] - origin) / 1e3,
        )
        for span in spans
    ]


def _picture(tasks: list[Task]) -> Figure:
    threads = sorted({task.thread for task in tasks})
    figure = new_figure(9.6, 1.1 + 0.45 * len(threads))
    axes = figure.add_axes((0.075, 0.33, 0.915, 0.67))
    end = max(task.end for task in tasks)
    for task in tasks:
        lane = threads.index(task.thread)
        if task.operator.endswith("_update"):  # Too short to show as a bar.
            axes.plot(task.start, lane - 0.42, **_UPDATE_MARK)
        elif (width := task.end - task.start - _GAP * end) > 0:
            colour, _ = _BRANCHES.get(task.node.partition(" ")[0], (GREY, []))
            axes.barh(lane, width, left=task.start, height=0.6, color=colour, linewidth=0)

    turn = min(task.start for task in tasks if task.node.endswith("_backward"))
    axes.axvline(turn, color=INK, linewidth=0.8, linestyle=":")
    axes.text(turn / 2, -0.75, "Forward", ha="center")
    axes.text((turn + end) / 2, -0.75, "Backward", ha="center")
    axes.set(xlim=(0, end * 1.005), ylim=(len(threads) - 0.5, -1.1))
    axes.set_yticks(range(len(threads)), [f"Thread {n + 1}" for n in range(len(threads))])
    axes.xaxis.set_major_formatter("{x:g} ms")
    axes.tick_params("y", length=0)
    axes.spines[["left", "right", "top"]].set_visible(False)

    keys = [Patch(color=colour, label=f"{name} branch") for name, (colour, _) in _BRANCHES.items()]
    keys += [Patch(color=GREY, label="Other steps"), Line2D([], [], label="Update", **_UPDATE_MARK)]
    figure.legend(handles=keys, loc="lower center", ncols=len(keys), frameon=False)
    return figure


if __name__ == "__main__":
    main()
