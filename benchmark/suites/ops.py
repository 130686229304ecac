"""Common operators one call at a time, their use of memory bandwidth, and imperative training."""

import contextlib
import dataclasses
import functools
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from ..contest import System, contest, pytorch
from ..harness import PLAIT, BenchmarkError, Comparison, compare
from ..operators.table import OPERATORS, SIZES, STREAMS
from ..remote import Remote, peer_python, spawn
from ..runners.base import Workload

_TIMERS = "benchmark.operators.timers"
_TORCH, _CHANNELS_LAST = "PyTorch", "PyTorch channels-last"
_ROUNDS = 7

_CALLS = {f"{name}-{size}": (name, size) for name in OPERATORS for size in ("small", "large")}
_STREAMS = {f"{name}-bandwidth": name for name in STREAMS}
CASES = [*_CALLS, *_STREAMS, "mlp-imperative"]


def run(*cases: str) -> Iterator[Comparison]:
    cases = cases or tuple(CASES)
    here = Path(sys.executable)
    torch = pytorch(peer_python("torch"), channels_last=False, compiled=False)
    with contextlib.ExitStack() as stack:

        def start(python: Path, timer: str, env: Mapping[str, str], **options: object) -> Remote:
            return stack.enter_context(spawn(python, f"{_TIMERS}:{timer}", options, env))

        timers = {PLAIT: start(here, "PlaitTimer", {})}
        for system in (_TORCH, _CHANNELS_LAST):
            timers[system] = start(
                torch.python, "TorchTimer", torch.env, channels_last=system != _TORCH
            )
        copy = start(here, "CopyTimer", torch.env, size="streaming")

        calls = []
        for case in filter(_CALLS.__contains__, cases):
            calls.append(_compare_call(case, timers))
            yield calls[-1]
        if len(calls) > 1:
            yield from summarize(calls)
        for case in filter(_STREAMS.__contains__, cases):
            yield _compare_with_copy(case, timers[PLAIT], copy)

    if "mlp-imperative" in cases:
        plait = System(here, "benchmark.runners.imperative:ImperativeRunner", {}, {})
        workload = Workload("mlp", 64, training=True)
        steps = contest("mlp-imperative", workload, {PLAIT: plait, _TORCH: torch}, steps=100)
        yield dataclasses.replace(steps, target=1.0)


def _load(timer: Remote, name: str, size: str) -> np.ndarray:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        timer.call("load", name, size, file.name)
        return np.load(file.name)


def _compare_call(case: str, timers: Mapping[str, Remote]) -> Comparison:
    name, size = _CALLS[case]
    has_images = any(len(shape) == 4 for shape in OPERATORS[name].shapes(SIZES[size]).values())
    systems = [system for system in timers if has_images or system != _CHANNELS_LAST]
    check_results(case, {system: _load(timers[system], name, size) for system in systems})
    turns = {system: functools.partial(timers[system].call, "microseconds") for system in systems}
    return compare(case, "µs", turns, _ROUNDS)


def check_results(case: str, results: Mapping[str, np.ndarray]) -> None:
    """Fails unless each system's result is Plait's, to 0.1% of its norm."""
    is_random = OPERATORS[_CALLS[case][0]].is_random

    def comparable(result: np.ndarray) -> np.ndarray:
        values = result.astype(np.float64).ravel()
        return np.array([values.mean(), values.std()]) if is_random else values

    ours = comparable(results[PLAIT])
    allowed = np.linalg.norm(ours) * (5 / np.sqrt(results[PLAIT].size) if is_random else 1e-3)
    for system, result in results.items():
        has_shape = result.squeeze().shape == results[PLAIT].squeeze().shape
        if not (has_shape and np.linalg.norm(comparable(result) - ours) <= allowed):
            raise BenchmarkError(f"{case}: the results of {system} and of {PLAIT} differ")


def summarize(calls: Sequence[Comparison]) -> Iterator[Comparison]:
    """The geometric mean and the worst case, each beside the peer's best setting for each call."""
    pairs = {}
    for call in calls:
        theirs = min((costs for name, costs in call.samples.items() if name != PLAIT), key=median)
        pairs[call.case] = {PLAIT: call.samples[PLAIT], _TORCH: theirs}
    speeds = {case: median(pair[_TORCH]) / median(pair[PLAIT]) for case, pair in pairs.items()}
    means = {
        system: list(map(geometric_mean, zip(*(p[system] for p in pairs.values()), strict=True)))
        for system in (PLAIT, _TORCH)
    }
    ranked = sorted(speeds, key=speeds.__getitem__)
    notes = [f"{speeds[case]:6.2f} times as fast on {case}" for case in ranked]
    yield Comparison("geometric mean", "µs", means, target=1.2, notes=notes)
    yield Comparison(f"worst call, {ranked[0]}", "µs", pairs[ranked[0]], target=0.7)


def _compare_with_copy(case: str, plait: Remote, copy: Remote) -> Comparison:
    """Counts each byte that is read or written once, for the operator and for the copy."""
    name = _STREAMS[case]
    _load(plait, name, "streaming")
    megabytes = SIZES["streaming"].side ** 2 * 4 / 1e6
    turns = {
        PLAIT: lambda: plait.call("microseconds") / (STREAMS[name] * megabytes),
        "memcpy": lambda: copy.call("by_memcpy") / (2 * megabytes),
        "a copy past the cache": lambda: copy.call("past_the_cache") / (2 * megabytes),
    }
    return dataclasses.replace(compare(case, "µs/MB", turns, _ROUNDS), target=0.8)
