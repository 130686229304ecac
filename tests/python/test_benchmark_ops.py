"""The suite of single operators: its calls run, and its checks and sums can fail."""

import numpy as np
import pytest

from benchmark.harness import PLAIT, BenchmarkError, Comparison
from benchmark.operators import timers
from benchmark.operators.table import OPERATORS
from benchmark.runners.imperative import ImperativeRunner
from benchmark.runners.module import ModuleRunner
from benchmark.suites import ops


@pytest.mark.parametrize("name", OPERATORS)
def test_each_call_runs(name, tmp_path, monkeypatch):
    monkeypatch.setattr(timers, "_SECONDS_A_TURN", 0)
    timer = timers.PlaitTimer()
    timer.load(name, "small", tmp_path / "result.npy")
    assert np.isfinite(np.load(tmp_path / "result.npy")).all()
    assert timer.microseconds() > 0


def test_results_must_agree(rng):
    ours = rng.uniform(0, 1, (32, 32))
    ops.check_results("exp-small", {PLAIT: ours, "peer": ours + 1e-6})
    ops.check_results("dropout-small", {PLAIT: ours, "peer": ours.T})
    for case, theirs in [
        ("exp-small", ours.T),
        ("exp-small", ours.ravel()),
        ("exp-small", ours * np.nan),
        ("dropout-small", ours * 2),
    ]:
        with pytest.raises(BenchmarkError, match=f"{case}.*peer"):
            ops.check_results(case, {PLAIT: ours, "peer": theirs})


def test_the_summary_takes_the_peers_best_setting_for_each_call():
    mean, worst = ops.summarize(
        [
            Comparison("a", "µs", {PLAIT: [1], "plain": [16], "tuned": [8]}),
            Comparison("b", "µs", {PLAIT: [4], "plain": [2], "tuned": [3]}),
        ]
    )
    assert "2.00 times as fast" in mean.verdict()
    assert mean.verdict().endswith("1.2 is met")
    assert worst.case.endswith(", b")
    assert worst.verdict().endswith("0.7 is missed")


def test_imperative_training_learns_as_a_module_does():
    outputs = []
    for runner in (ImperativeRunner(), ModuleRunner("plait")):
        runner.load("mlp", 8, True)
        outputs.append(runner.first_outputs(3))
    np.testing.assert_allclose(*outputs, atol=1e-5)


@pytest.mark.peers
def test_pytorch_agrees_on_every_small_call(monkeypatch):
    monkeypatch.setattr(ops, "_ROUNDS", 1)
    cases = [case for case in ops.CASES if case.endswith("-small")]
    assert [comparison.case for comparison in ops.run(*cases)][:-2] == cases
