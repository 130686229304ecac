"""The README's chart shows what was measured, beside the fastest peer."""

import json

import pytest

from make_docs.ratios import Bar, beside_best_peer, read_medians


def write_rows(file, **cases):
    rows = [
        {"suite": "train", "case": case, "system": system, "median": median, "unit": "ms"}
        for case, costs in cases.items()
        for system, median in costs.items()
    ]
    file.write_text(json.dumps(rows))
    return file


def test_a_bar_names_the_fastest_peer_and_the_worst_comes_first(tmp_path):
    rows = write_rows(
        tmp_path / "rows.json",
        win={"Plait": 2, "MXNet 1.9.1": 8, "PyTorch eager NCHW": 6, "TBB, unordered": 1},
        loss={"Plait": 4, "ONNX Runtime": 3},
        windy={"Plait": 9, "NumPy": 1},
    )
    bars = beside_best_peer(read_medians([rows]), "x", "train", "win|loss")
    assert bars == [Bar("x", 0.75, "ONNX Runtime"), Bar("x", 3, "PyTorch")]


def test_a_later_run_replaces_a_whole_case(tmp_path):
    first = write_rows(tmp_path / "1.json", a={"Plait": 1, "NumPy": 2}, b={"Plait": 3, "NumPy": 4})
    second = write_rows(tmp_path / "2.json", a={"Plait": 5, "PyTorch": 6})
    assert read_medians([first, second]) == {
        ("train", "a"): {"Plait": 5, "PyTorch": 6},
        ("train", "b"): {"Plait": 3, "NumPy": 4},
    }


def test_a_case_that_was_not_measured_is_named():
    with pytest.raises(LookupError, match="the case mlp of `scripts/bench train`"):
        beside_best_peer({}, "MLP", "train", "mlp")
