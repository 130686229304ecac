"""What a task costs, in Plait's engine and in other schedulers, and what a small array costs."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..harness import PLAIT, ROOT, THREADS, BenchmarkError, Comparison, compare
from ..remote import peer_python, spawn

_BUILD = ROOT / "build" / "release"
_PROGRAMS = _BUILD / "benchmark" / "engine"


@dataclass(frozen=True)
class _System:
    program: str
    env: Mapping[str, str] = field(default_factory=dict)
    may_spare_submitter: bool = False

    def measure(self, what: str, pattern: str, tasks: int) -> float:
        """One measurement in a new process; the better of two if the system has two settings."""
        command = [_PROGRAMS / self.program, what, pattern, str(tasks), str(THREADS)]
        settings = "01" if self.may_spare_submitter and THREADS > 1 else "0"
        return min(float(_output([*command, spare], self.env)) for spare in settings)


_PLAIT = _System("bench_plait", {"PLAIT_NUM_THREADS": str(THREADS)})
_SERIAL = _System("bench_plait", {**_PLAIT.env, "MXNET_ENGINE_TYPE": "NaiveEngine"})
_TBB = "TBB, unordered"
_SYSTEMS = {
    PLAIT: _PLAIT,
    "Taskflow": _System("bench_taskflow", may_spare_submitter=True),
    "OpenMP": _System("bench_openmp"),
    "StarPU": _System(
        "bench_starpu",
        {"STARPU_HOME": str(_PROGRAMS), "STARPU_SILENT": "1"},
        may_spare_submitter=True,
    ),
    _TBB: _System("bench_tbb"),
}

_PATTERNS = ("chain", "fan-out", "stencil", "random")
# The most that Plait may cost in a case, as a multiple of each system.
_LIMITS = {
    **{f"empty task, {name}": {"Taskflow": 1, "OpenMP": 0.2, _TBB: 2} for name in _PATTERNS},
    "two independent chains": {"Serial engine": round(1 / 1.8, 3)},
    "a + b on 16 floats, with the wait": {"PyTorch": 0.6},
}


def run() -> Iterator[Comparison]:
    _build()
    for comparison in _comparisons():
        yield replace(comparison, limits=_LIMITS.get(comparison.case, {}))


def _comparisons() -> Iterator[Comparison]:
    for pattern in _PATTERNS:
        yield _compare(f"empty task, {pattern}", "ns", _SYSTEMS, "cost", pattern, 100_000)
    yield _compare("smallest task at 50% efficiency", "ns", _SYSTEMS, "granularity", "stencil")
    yield _compare("CPU time while idle", "ms/s", _SYSTEMS, "idle", "random", rounds=3)

    yield _compare_loads("empty task, 10 million tasks", "ns", "cost", rounds=5)
    yield _compare_loads("peak memory, 10 million tasks", "MiB", "memory", rounds=1)

    # TBB shows how much two threads can gain on this machine at this moment.
    engines = {PLAIT: _PLAIT, "Serial engine": _SERIAL, _TBB: _SYSTEMS[_TBB]}
    yield _compare("two independent chains", "ms", engines, "work", "two-chains", 2000)
    yield from _small_arrays()


def _compare(
    case: str,
    unit: str,
    systems: Mapping[str, _System],
    what: str,
    pattern: str,
    tasks: int = 0,
    rounds: int = 5,
) -> Comparison:
    timers = {
        name: functools.partial(system.measure, what, pattern, tasks)
        for name, system in systems.items()
    }
    return compare(case, unit, timers, rounds)


def _compare_loads(case: str, unit: str, what: str, rounds: int) -> Comparison:
    measure = functools.partial(_PLAIT.measure, what)
    loads = {
        PLAIT: lambda: measure("random", 10_000_000),
        "Plait, 10,000 tasks": lambda: measure("random", 10_000),
        "Plait, 10,000 readers": lambda: measure("readers", 100_000),
    }
    return compare(case, unit, loads, rounds)


def _small_arrays() -> Iterator[Comparison]:
    here = Path(sys.executable)
    libraries = {
        PLAIT: (here, "plait"),
        "PyTorch": (peer_python("torch"), "torch"),
        "NumPy": (here, "numpy"),
    }
    with contextlib.ExitStack() as stack:
        children = {
            name: stack.enter_context(
                spawn(python, "benchmark.engine.arrays:SmallArrays", {"package": package}, env={})
            )
            for name, (python, package) in libraries.items()
        }
        for case, method in (
            ("a + b on 16 floats, with the wait", "add_and_wait"),
            ("100,000 additions of 2x2 arrays, one wait", "add_many_then_wait"),
        ):
            timers = {name: functools.partial(each.call, method) for name, each in children.items()}
            yield compare(case, "µs", timers)


def _build() -> None:
    _output([ROOT / "scripts" / "setup", "libstarpu-dev"])
    _output([ROOT / "scripts" / "peers", "taskflow"])
    _output(["cmake", _BUILD])  # Finds the peers.
    _output(["cmake", "--build", _BUILD, "--target", *(s.program for s in _SYSTEMS.values())])


def _output(command: list[str | Path], env: Mapping[str, str] | None = None) -> str:
    process = subprocess.run(
        command, env={**os.environ, **(env or {})}, stdout=subprocess.PIPE, text=True
    )
    if process.returncode != 0:
        name = Path(command[0]).name
        raise BenchmarkError(f"{name} ended with status {process.returncode}\n{process.stdout}")
    return process.stdout
