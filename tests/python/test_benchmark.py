"""The benchmark harness."""

import functools
import sys
from pathlib import Path

import pytest

from benchmark import harness
from benchmark.harness import PLAIT, BenchmarkError, Comparison
from benchmark.remote import spawn


def test_systems_take_turns_and_the_first_round_is_dropped(monkeypatch):
    monkeypatch.setattr(harness, "_SETTLE_SECONDS", 0)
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
