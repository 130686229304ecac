"""Recurrent layers, structured losses and large tables. The cases are in `benchmark/sequence`."""

import contextlib
import dataclasses
import functools
import importlib
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from .. import sequence
from ..contest import PEER_ENV
from ..harness import PLAIT, BenchmarkError, Comparison, compare
from ..remote import Remote, peer_python, spawn
from ..sequence import CORPUS, Case, System

_RUNNER = "benchmark.runners.steps:StepRunner"
_TURN_MILLISECONDS = 200
_ROUNDS = 9

CASES: dict[str, Case] = {
    name: case
    for module in pkgutil.iter_modules(sequence.__path__)
    for name, case in importlib.import_module(f"{sequence.__name__}.{module.name}").CASES.items()
}


def run(*cases: str) -> Iterator[Comparison]:
    with contextlib.ExitStack() as stack:
        # A process serves every case, as a peer takes longer to start than most take to time.
        @functools.cache
        def runner_of(library: str) -> Remote:
            is_ours = library == "plait"
            python = Path(sys.executable) if is_ours else peer_python(library)
            env = {} if is_ours else PEER_ENV
            return stack.enter_context(spawn(python, _RUNNER, {"library": library}, env))

        for name in cases or CASES:
            if CASES[name].needs_corpus and not CORPUS.is_file():
                print(f"{name} is left out: there is no {CORPUS}; set PLAIT_CORPUS\n", flush=True)
            else:
                print(f"Preparing {name}", flush=True)
                yield _compare(name, CASES[name], runner_of)


def _compare(name: str, case: Case, runner_of: Callable[[str], Remote]) -> Comparison:
    runners = {each: runner_of(system.library) for each, system in case.systems.items()}
    results = {each: _load(runners[each], each, system) for each, system in case.systems.items()}
    if case.tolerance is not None:
        check_results(name, results, case.tolerance)
    turns = {each: _turn(runner, each) for each, runner in runners.items()}
    comparison = compare(name, "ms", turns, _ROUNDS)
    for runner in set(runners.values()):
        runner.call("unload")
    return dataclasses.replace(comparison, target=case.target, limit=case.limit)


def _load(runner: Remote, name: str, system: System) -> list[np.ndarray]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        runner.call("load", name, system.maker, system.options, file.name)
        with np.load(file.name) as results:
            return [result.astype(np.float64).ravel() for result in results.values()]


def _turn(runner: Remote, name: str) -> Callable[[], float]:
    time = functools.partial(runner.call, "milliseconds_per_step", name)
    return functools.partial(time, max(1, round(_TURN_MILLISECONDS / min(time(1), time(1)))))


def check_results(case: str, results: Mapping[str, Sequence[np.ndarray]], tolerance: float) -> None:
    """Fails unless each result of each system is Plait's, to `tolerance` of its norm."""
    ours = results[PLAIT]
    if not ours:
        raise BenchmarkError(f"{case}: the step of {PLAIT} returns nothing to compare")
    for system, theirs in results.items():
        if [x.size for x in theirs] != [x.size for x in ours]:
            raise BenchmarkError(f"{case}: the results of {system} and of {PLAIT} differ in size")
        for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            difference, norm = np.linalg.norm(a - b), np.linalg.norm(a)
            if not difference <= tolerance * norm:  # Written so that NaN fails.
                raise BenchmarkError(
                    f"{case}: result {index} of {system} and of {PLAIT} differ by {difference:.2g},"
                    f" at a norm of {norm:.2g}, so they are not doing the same work"
                )
