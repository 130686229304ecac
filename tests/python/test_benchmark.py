"""The benchmark harness."""

import functools
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmark import __main__ as command
from benchmark import harness, overlap
from benchmark.contest import check_agreement
from benchmark.harness import PLAIT, BenchmarkError, Comparison
from benchmark.remote import spawn

ROOT = Path(__file__).resolve().parents[2]


def test_systems_take_turns_and_the_first_round_is_dropped():
    turns = []

    def measure(name):
        turns.append(name)
        return len(turns)

    systems = {name: functools.partial(measure, name) for name in "ab"}
    assert harness.compare("case", "ms", systems, rounds=2).samples == {"a": [4, 5], "b": [3, 6]}
    assert "".join(turns) == "abbaab"


def test_the_ratio_is_to_the_peer_with_the_best_median():
    comparison = Comparison(
        "case", "ms", {PLAIT: [1, 2, 4], "erratic": [1, 9, 9], "best": [3, 3, 3]}
    )
    assert "1.50 times as fast as the best peer, best (0.75 to 3.00" in comparison.table()
    row = {"suite": "suite", "case": "case", "system": PLAIT, "median": 2, "unit": "ms"}
    assert comparison.rows("suite")[0] == row


def test_a_child_keeps_its_state_and_its_failure_is_reported():
    with spawn(Path(sys.executable), "builtins:dict", {"a": 1}, env={}) as child:
        child.call("update", {"b": 2})
        assert child.call("copy") == {"a": 1, "b": 2}
        with pytest.raises(BenchmarkError, match="builtins:dict ended with status 1 in pop"):
            child.call("pop", "c")


class Spinner:
    """Like a thread pool that spins when it has no work."""

    def __init__(self):
        threading.Thread(target=self._spin, daemon=True).start()

    def _spin(self):
        while True:
            pass

    def cpu_seconds(self):
        return time.process_time()


def test_a_child_takes_no_cpu_time_between_calls():
    env = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    with spawn(Path(sys.executable), "test_benchmark:Spinner", {}, env) as child:
        before = child.call("cpu_seconds")
        time.sleep(0.5)
        assert child.call("cpu_seconds") - before < 0.05


@pytest.mark.parametrize(
    "samples, limit, verdict",
    [
        ({PLAIT: [3], "a": [6], "b": [4]}, 0.75, "0.750 times as much as b; .* 0.75 is met"),
        ({PLAIT: [3], "a": [6], "b": [4]}, 0.7, "0.750 times as much as b; .* 0.7 is missed"),
        ({PLAIT: [1, 9, 3]}, 3, "takes 3.00 GB; the target of at most 3 is met"),
        ({PLAIT: [1, 9, 3]}, 2, "takes 3.00 GB; the target of at most 2 is missed"),
    ],
)
def test_a_cost_is_held_against_a_limit(samples, limit, verdict):
    assert re.search(f"{verdict}$", Comparison("case", "GB", samples, limit=limit).table())


def test_each_named_system_has_its_own_limit():
    samples = {PLAIT: [3.0], "slow": [12.0], "fast": [2.0], "unnamed": [1.0]}
    assert Comparison("case", "ns", samples, limits={"slow": 0.2, "fast": 2}).verdict() == (
        "Plait takes 0.250 times as much as slow; the target of at most 0.2 is missed. "
        "Plait takes 1.500 times as much as fast; the target of at most 2 is met"
    )
    assert Comparison("case", "ns", samples, limits={}).verdict() == ""


CASES = ["a-1", "a-16", "c"]


@pytest.fixture
def bench(monkeypatch):
    """The command, on suites with the same three cases. The one named memory fails."""

    def run(name, *cases):
        if name == "memory":
            raise BenchmarkError("it broke")
        for case in cases or CASES:
            yield Comparison(case, "ms", {PLAIT: [1], "peer": [2]}, target=1.5)

    def suite(name):
        return SimpleNamespace(CASES=CASES, run=functools.partial(run, name))

    monkeypatch.setattr(command, "_suite", suite)

    def main(*arguments):
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
        command.main()

    return main


def test_cases_are_chosen_by_patterns(bench, tmp_path):
    bench("train", "infer", "--case", "*-1", "--case", "c", "--json", tmp_path / "rows.json")
    rows = json.loads((tmp_path / "rows.json").read_text())
    ran = [(row["suite"], row["case"]) for row in rows if row["system"] == PLAIT]
    assert ran == [("train", "a-1"), ("train", "c"), ("infer", "a-1"), ("infer", "c")]


def test_a_failed_suite_fails_the_run_once_the_others_are_done(bench, capsys):
    with pytest.raises(SystemExit, match="scripts/bench: it broke"):
        bench("memory", "train")
    assert "train, c: Plait is 2.00 times as fast" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments, message",
    [(["trian"], "choose a suite from"), (["train", "--case", "d*"], "choose from a-1, a-16")],
)
def test_an_unknown_name_is_refused(bench, arguments, message, capsys):
    with pytest.raises(SystemExit):
        bench(*arguments)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("target, outcome", [(1.5, "met"), (1.6, "missed")])
def test_the_ratio_is_held_against_a_target(target, outcome):
    comparison = Comparison("case", "ms", {PLAIT: [2], "peer": [3]}, target)
    assert comparison.table().endswith(f"the target of {target} is {outcome}")


def two_steps(first, second):
    """The probabilities of one example among 1,000 classes, from the scores in each step."""
    powers = np.exp([[first], [second]])
    return powers / powers.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    "first, second, fault",
    [
        (1.0001, 1.52, None),
        (1.01, 1.5, "in step 1"),  # A wrong forward pass.
        (1, 1, "in step 2"),  # No update.
        (1, np.nan, "in step 2"),
    ],
)
def test_systems_must_agree_before_and_after_learning(first, second, fault, rng):
    scores = rng.normal(size=1000)
    outputs = {
        PLAIT: two_steps(scores, 1.5 * scores),
        "peer": two_steps(first * scores, second * scores),
    }
    if fault is None:
        check_agreement("case", "float32", outputs)
        return
    with pytest.raises(BenchmarkError, match=f"{fault} the scores of peer and of Plait differ"):
        check_agreement("case", "float32", outputs)


LANES = ["worker 1", "gpu(0) kernels 1", "gpu(0) kernels 2", "gpu(0) copies in"]
KERNELS = [("dot", 1, 0, 3000), ("dot", 2, 2000, 9000)]  # name, lane, start, end


@pytest.mark.parametrize(
    "spans, expected",
    [
        ([*KERNELS, ("copy", 3, 1000, 5000), ("tanh", 0, 1500, 8000)], 3.5),
        ([*KERNELS, ("copy", 3, 1000, 5000), ("tanh", 0, 5000, 8000)], 0),
        ([*KERNELS, ("copy", 3, 1000, 5000), ("dot", 0, 1500, 8000)], 0),
        ([("copy", 3, 1000, 5000), ("tanh", 0, 1500, 8000)], 0),
    ],
    ids=["all three", "only in pairs", "the host only queues", "no kernel"],
)
def test_overlap_needs_all_three_at_once(spans, expected):
    events = [
        {"ph": "M", "name": "thread_name", "tid": lane, "args": {"name": name}}
        for lane, name in enumerate(LANES)
    ]
    events += [
        {"ph": "X", "name": name, "tid": lane, "ts": start, "dur": end - start}
        for name, lane, start, end in spans
    ]
    assert overlap.milliseconds({"traceEvents": events}) == expected


def test_the_gpu_suite_is_left_out_without_a_gpu_and_fails_if_asked_for():
    def bench(*arguments):
        program = "import pkgutil, runpy; every = pkgutil.iter_modules\n"
        program += (
            "pkgutil.iter_modules = lambda path: [m for m in every(path) if m.name == 'gpu']\n"
        )
        program += "runpy.run_module('benchmark', run_name='__main__')"
        environment = os.environ | {"PLAIT_CUDA_LIBRARY": "/absent.so"}
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    everything, named = bench(), bench("gpu")
    assert everything.returncode == 0
    assert "Suite gpu is left out: " in everything.stdout
    assert named.returncode == 1
    assert "gpu(0)" in named.stderr
