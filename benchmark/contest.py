"""Gives several systems one workload, checks that they agree, and times them."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .harness import PLAIT, THREADS, BenchmarkError, Comparison, compare
from .remote import PEERS, Remote, spawn
from .runners.base import Workload

# The third step is the first to show momentum, and follows the capture of a CUDA graph.
_CHECKED_STEPS = 3

# Scores may differ by rounding, and by a share of what training has changed: in a deep network
# rounding flips a few choices of ReLU and max-pooling, and each step magnifies that.
_ROUNDING = {"float32": 1e-3, "tf32": 2e-2, "float16": 2e-2}
_DRIFT = 0.2

_FRUGAL_ENV = {
    "OMP_NUM_THREADS": str(THREADS),
    "MXNET_SUBGRAPH_VERBOSE": "0",
    "TORCHINDUCTOR_CACHE_DIR": os.getenv("TORCHINDUCTOR_CACHE_DIR", str(PEERS / "torch-cache")),
}
# Left alone, glibc gives large freed blocks back to the kernel, and PyTorch spends up to a third
# of each step on faulting them in again. With this it keeps them, on huge pages, as Plait does.
_FAST_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
PEER_ENV = _FRUGAL_ENV | _FAST_MALLOC
_MODULE_RUNNER = "benchmark.runners.module:ModuleRunner"


class System(NamedTuple):
    """A `Runner` and the process for it: the arguments of `spawn`."""

    python: Path
    runner: str
    options: Mapping[str, object]
    env: Mapping[str, str]


def plait(**env: str) -> System:
    return System(Path(sys.executable), _MODULE_RUNNER, {"package": "plait"}, env)


def mxnet(python: Path) -> System:
    return System(python, _MODULE_RUNNER, {"package": "mxnet"}, PEER_ENV)


def pytorch(python: Path, channels_last: bool, compiled: bool, frugal: bool = False) -> System:
    """`frugal` leaves `malloc` as it comes, which is slower and holds less memory."""
    options = {"channels_last": channels_last, "compiled": compiled}
    env = _FRUGAL_ENV if frugal else PEER_ENV
    return System(python, "benchmark.runners.pytorch:TorchRunner", options, env)


def onnxruntime(python: Path) -> System:
    return System(python, "benchmark.runners.onnx:OnnxRunner", {"threads": THREADS}, _FAST_MALLOC)


def contest(
    case: str, workload: Workload, systems: Mapping[str, System], steps: int, rounds: int = 9
) -> Comparison:
    """Milliseconds a step, from rounds of `steps` steps. One system must be named `PLAIT`."""
    with contextlib.ExitStack() as stack:
        runners = prepare(stack, case, workload, systems)
        return compare(case, "ms", timers(runners, steps), rounds)


def prepare(
    stack: contextlib.ExitStack,
    case: str,
    workload: Workload,
    systems: Mapping[str, System],
    checked_steps: int = _CHECKED_STEPS,
) -> dict[str, Remote]:
    """Starts systems that last as long as `stack`, and checks their first steps."""
    runners, outputs = {}, {}
    # One at a time, so that none disturbs another's tuning.
    for name, system in systems.items():
        print(f"Preparing {case}: {name}", flush=True)
        runner = runners[name] = stack.enter_context(spawn(*system))
        runner.call("load", *workload)
        outputs[name] = np.array(runner.call("first_outputs", checked_steps))
    check_agreement(case, workload.precision, outputs)
    return runners


def timers(runners: Mapping[str, Remote], steps: int) -> dict[str, Callable[[], float]]:
    """For each runner, a function that times a turn of `steps` steps."""
    return {
        name: functools.partial(runner.call, "milliseconds_per_step", steps)
        for name, runner in runners.items()
    }


def check_agreement(case: str, precision: str, outputs: Mapping[str, np.ndarray]) -> None:
    """Checks each system's probabilities, by step, example and class, against Plait's.

    It compares scores by their norm, as 1,000 probabilities are all close to 0.
    """
    ours = _scores(outputs[PLAIT])
    size = np.linalg.norm(ours[0])
    for name, output in outputs.items():
        for step, theirs in enumerate(_scores(output)):
            learnt = np.linalg.norm(ours[step] - ours[0]) / size
            allowed = _ROUNDING[precision] + _DRIFT * learnt
            difference = np.linalg.norm(theirs - ours[step]) / size
            if not difference <= allowed:  # Written so that NaN fails.
                raise BenchmarkError(
                    f"{case}: in step {step + 1} the scores of {name} and of {PLAIT} differ by"
                    f" {difference:.2g} of their norm, where {allowed:.2g} is allowed, so they are"
                    " not doing the same work"
                )


def _scores(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
    return logs - logs.mean(axis=-1, keepdims=True)
