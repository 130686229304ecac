"""A whole training step (feed, forward, backward, SGD with momentum) of two small networks."""

import contextlib
import functools
import itertools
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import plait as mx
from plait._demo import network as demo_network

from ..harness import PLAIT, THREADS, BenchmarkError, Comparison, compare
from ..remote import Remote, peer_python, spawn
from ..trainers.base import BATCH_SIZE, IMAGE_SHAPE

_BATCHES = 32
_STEPS_PER_ROUND = 24
_STEPS_BEFORE_CHECK = 4
_TOLERANCE = 1e-3

_PEER_ENV = {
    "OMP_NUM_THREADS": str(THREADS),
    "MXNET_SUBGRAPH_VERBOSE": "0",
    # Left alone, glibc gives large freed blocks back to the kernel, and PyTorch spends up to a
    # third of each step on faulting them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


def run() -> Iterator[Comparison]:
    with contextlib.ExitStack() as stack:
        trainers = {name: stack.enter_context(child) for name, child in _children()}
        for case, symbol in (("demo", demo_network.build()), ("lenet", _lenet())):
            print(f"Preparing {case}; compiling for PyTorch can take a minute", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                _save_inputs(symbol, Path(folder))
                for trainer in trainers.values():
                    trainer.call("load", case, folder)
            _check_agreement(case, trainers)
            timers = {
                name: functools.partial(trainer.call, "milliseconds_per_step", _STEPS_PER_ROUND)
                for name, trainer in trainers.items()
            }
            yield compare(case, "ms", timers)


def _children() -> Iterator[tuple[str, contextlib.AbstractContextManager[Remote]]]:
    module_trainer = "benchmark.trainers.module:ModuleTrainer"
    torch_trainer = "benchmark.trainers.pytorch:TorchTrainer"
    yield PLAIT, spawn(Path(sys.executable), module_trainer, {"package": "plait"}, env={})
    for compiled, channels_last in itertools.product((False, True), repeat=2):
        mode = "compiled" if compiled else "eager"
        layout = "channels-last" if channels_last else "NCHW"
        options = {"compiled": compiled, "channels_last": channels_last}
        yield (
            f"PyTorch {mode} {layout}",
            spawn(peer_python("torch"), torch_trainer, options, _PEER_ENV),
        )
    yield (
        "MXNet 1.9.1",
        spawn(peer_python("mxnet"), module_trainer, {"package": "mxnet"}, _PEER_ENV),
    )


def _lenet() -> mx.sym.Symbol:
    x = mx.sym.Variable("data")
    for block, channels in enumerate((20, 50), start=1):
        x = mx.sym.Convolution(x, num_filter=channels, kernel=(5, 5), name=f"conv{block}")
        x = mx.sym.Activation(x, act_type="tanh")
        x = mx.sym.Pooling(x, pool_type="max", kernel=(2, 2), stride=(2, 2))
    x = mx.sym.FullyConnected(x, num_hidden=500, name="fc1")
    x = mx.sym.Activation(x, act_type="tanh")
    x = mx.sym.FullyConnected(x, num_hidden=10, name="fc2")
    return mx.sym.SoftmaxOutput(x, name="softmax")


def _save_inputs(symbol: mx.sym.Symbol, folder: Path) -> None:
    """Writes the graph, first weights and batches that every system uses."""
    rng = np.random.default_rng(0)
    shapes, _, _ = symbol.infer_shape(data=(BATCH_SIZE, *IMAGE_SHAPE))
    weights = {
        name: _first_value(name, shape, rng)
        for name, shape in zip(symbol.list_arguments(), shapes, strict=True)
        if name not in ("data", "softmax_label")
    }
    symbol.save(str(folder / "symbol.json"))
    np.savez(folder / "weights.npz", **weights)
    np.savez(
        folder / "batches.npz",
        images=rng.random((_BATCHES, BATCH_SIZE, *IMAGE_SHAPE), np.float32),
        labels=rng.integers(10, size=(_BATCHES, BATCH_SIZE)),
    )


def _first_value(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if name.endswith("_weight"):
        return rng.normal(0, math.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
    return np.full(shape, 1 if name.endswith("_gamma") else 0, np.float32)


def _check_agreement(case: str, trainers: dict[str, Remote]) -> None:
    outputs = {
        name: np.array(trainer.call("probabilities_after", _STEPS_BEFORE_CHECK))
        for name, trainer in trainers.items()
    }
    for name, output in outputs.items():
        difference = np.abs(output - outputs[PLAIT]).max()
        if not difference <= _TOLERANCE:  # Written so that NaN fails.
            raise BenchmarkError(
                f"{case}: after {_STEPS_BEFORE_CHECK} steps the probabilities of {name} and of"
                f" {PLAIT} differ by {difference:.2g}, so they are not doing the same work"
            )
