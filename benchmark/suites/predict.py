"""Checkpoints through the C predict API, beside MXNet 1.9.1's: predicting, loading and memory."""

import contextlib
import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

import plait as mx

from .. import networks
from ..contest import PEER_ENV
from ..harness import PLAIT, ROOT, THREADS, BenchmarkError, Comparison, take_turns
from ..networks.symbol import build_symbol, first_arrays
from ..remote import Remote, peer_python, spawn

_SAMPLES = ROOT.parent / "shared" / "data" / "checkpoints"
_GRAPH, _PARAMS = "-symbol.json", "-0000.params"
_TURN_MICROSECONDS = 60_000
_ROUNDS = 11


class _Case(NamedTuple):
    shape: tuple[int, ...]
    #: The highest of the whole numbers that it takes, or 0 if it takes any.
    highest: int = 0
    #: It is one of the benchmark's own networks, and not a sample file.
    is_made: bool = False


CASES = {
    "mnist-mlp": _Case((1, 1, 28, 28)),
    "gluon-mlp": _Case((1, 784)),
    "deepfm": _Case((1, 34), highest=3815),
    "mtcnn-det1": _Case((1, 3, 12, 12)),
    "mtcnn-det2": _Case((1, 3, 24, 24)),
    "mtcnn-det3": _Case((1, 3, 48, 48)),
    "mtcnn-det4": _Case((1, 15, 24, 24)),
    "mobileface-id-v1": _Case((1, 1, 100, 100)),
    "mobileface-id-v3": _Case((1, 3, 112, 112)),
    "lffd-plate-small": _Case((1, 3, 480, 640)),
    "resnet-50": _Case((1, 3, 224, 224), is_made=True),
}


def run(*cases: str) -> Iterator[Comparison]:
    samples = Path(os.getenv("PLAIT_CHECKPOINTS", _SAMPLES))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        runners = {name: stack.enter_context(start()) for name, start in _systems().items()}
        for name in cases or CASES:
            prefix = Path(folder, name)
            if CASES[name].is_made:
                _make(name, prefix)
            elif all((samples / f"{name}{suffix}").is_file() for suffix in (_GRAPH, _PARAMS)):
                _copy(samples / name, prefix)
            else:
                print(f"{name} is left out: it is not in {samples} (PLAIT_CHECKPOINTS)", flush=True)
                continue
            yield from _compare(name, prefix, runners)


def _systems() -> dict[str, functools.partial[contextlib.AbstractContextManager[Remote]]]:
    """How to start Plait, and MXNet in each of its settings."""

    def system(library: object, env: Mapping[str, str]) -> functools.partial:
        runner, options = "benchmark.runners.predict:PredictRunner", {"library": str(library)}
        return functools.partial(spawn, Path(sys.executable), runner, options, env)

    (theirs,) = peer_python("mxnet").parents[1].glob("lib/python*/site-packages/mxnet/libmxnet.so")
    systems = {PLAIT: system(mx.libinfo.find_lib_path()[0], {})}
    for engine, threads, fuses in itertools.product(
        ("NaiveEngine", "ThreadedEnginePerDevice"), {THREADS, 1}, ("MKLDNN", "NONE")
    ):
        env = {"MXNET_ENGINE_TYPE": engine, "OMP_NUM_THREADS": str(threads)}
        env["MXNET_SUBGRAPH_BACKEND"] = fuses
        name = f"MXNet 1.9.1 ({engine}, {threads} thread(s), subgraphs {fuses})"
        systems[name] = system(theirs, PEER_ENV | env)
    return systems


def _make(name: str, prefix: Path) -> None:
    network = networks.describe(name)
    scores = build_symbol(mx, network)
    mx.model.save_checkpoint(prefix, 0, scores, *first_arrays(mx, network, scores))


def _copy(source: Path, prefix: Path) -> None:
    """Gives names the prefixes without which MXNet skips them, and else changes nothing."""
    for suffix in (_GRAPH, _PARAMS):
        Path(f"{prefix}{suffix}").write_bytes(Path(f"{source}{suffix}").read_bytes())
    arrays = mx.nd.load(f"{source}{_PARAMS}")
    if not any(":" in name for name in arrays):
        mx.nd.save(f"{prefix}{_PARAMS}", {f"arg:{name}": x for name, x in arrays.items()})


def _compare(name: str, prefix: Path, runners: Mapping[str, Remote]) -> Iterator[Comparison]:
    reading = ("read", str(prefix), *CASES[name][:2])
    for runner in runners.values():
        runner.call(*reading)
        runner.call("load")
    notes = _check_agreement(name, {system: run.call("outputs") for system, run in runners.items()})

    first = {system: run.call("microseconds_per_prediction", 3) for system, run in runners.items()}
    predicting = {
        system: functools.partial(
            runner.call,
            "microseconds_per_prediction",
            max(2, int(_TURN_MICROSECONDS / first[system])),
        )
        for system, runner in runners.items()
    }
    yield Comparison(name, "µs", _against_the_best(predicting), target=2, notes=notes)

    for stage, with_answer, target in (("loading", False, 1), ("first answer", True, None)):
        loading = {
            system: functools.partial(runner.call, "milliseconds_to_load", with_answer)
            for system, runner in runners.items()
        }
        yield Comparison(f"{name}, {stage}", "ms", _against_the_best(loading), target)
    yield _memory(name, prefix, reading)


def _against_the_best(timers: Mapping[str, functools.partial[float]]) -> dict[str, list[float]]:
    """Rounds between Plait and the two settings of MXNet that a trial finds fastest."""
    trial = take_turns({name: timer for name, timer in timers.items() if name != PLAIT}, rounds=2)
    finalists = [PLAIT, *sorted(trial, key=lambda name: min(trial[name]))[:2]]
    return take_turns({name: timers[name] for name in finalists}, _ROUNDS)


def _memory(name: str, prefix: Path, reading: tuple[object, ...]) -> Comparison:
    """In a new process, whose pools are empty. A tiny model first brings in the library's code."""
    warming = prefix.with_name("tiny")
    graph = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=1, no_bias=True, name="fc")
    mx.model.save_checkpoint(warming, 0, graph, {"fc_weight": mx.nd.ones((1, 1))}, {})
    with _systems()[PLAIT]() as runner:
        for call in (("read", str(warming), (1, 1), 0), ("load",), ("outputs",), reading):
            runner.call(*call)
        loaded, run_once = (size / 1e6 for size in runner.call("bytes_to_load"))
    files = sum(path.stat().st_size for path in prefix.parent.glob(f"{name}-*")) / 1e6
    notes = [f"After a prediction, with packed weights and working memory: {run_once:,.2f}"]
    samples = {PLAIT: [loaded], "the files": [files]}
    return Comparison(f"{name}, memory to load", "MB", samples, limit=2, notes=notes)


def _check_agreement(name: str, outputs: Mapping[str, list[list[float]]]) -> list[str]:
    """MXNet's fused subgraphs get some networks wrong. They are timed anyway, with a note."""
    notes = []
    for system, theirs in outputs.items():
        pairs = zip(outputs[PLAIT], theirs, strict=True)
        if all(np.linalg.norm(np.subtract(a, b)) <= 1e-4 * np.linalg.norm(b) for a, b in pairs):
            continue
        if "MKLDNN" not in system:
            raise BenchmarkError(f"{name}: the outputs of {PLAIT} and {system} differ")
        notes.append(f"{system} disagrees with {PLAIT}, and with MXNet without subgraphs")
    return notes
