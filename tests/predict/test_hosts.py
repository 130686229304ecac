"""The library inside a C++ program that has a locale, and that calls it from destructors."""

from pathlib import Path

import numpy as np
import pytest

import plait as mx
from support.c_models import Net, assert_close, file_bytes
from support.toolchain import run


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    program = tmp_path_factory.mktemp("host") / "host"
    source, include = Path(__file__).with_name("host.cc"), mx.libinfo.find_include_path()
    run("c++", source, f"-I{include}", *mx.libinfo.find_lib_path(), "-pthread", "-o", program)
    return program


@pytest.mark.parametrize("habit", ["locale", "static", "thread_local"])
def test_a_programs_habits_change_no_prediction(habit, host, tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # Freed memory does not keep its contents.
    net = Net(channels=1024)
    net.arrays["arg:fc_weight"] /= 32  # No class takes all the probability.
    net.symbol.save(tmp_path / "graph")
    (tmp_path / "params").write_bytes(file_bytes(net.arrays))
    data = (np.arange(16 * 12 * 12) % 7 / 8).reshape(1, 16, 12, 12)

    printed = run(host, tmp_path / "graph", tmp_path / "params", habit, timeout=30)
    outputs = np.float32([line.split() for line in printed.splitlines()])
    assert_close(outputs, net.values(data)["softmax"].repeat(2, axis=0))
