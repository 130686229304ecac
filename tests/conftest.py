import contextlib
from pathlib import Path

import numpy as np
import pytest

import plait as mx
from support.gpus import why_no_gpu
from support.samples import SHARED_DATA
from support.turns import turn


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="compare with live MXNet and PyTorch")
    parser.addoption(
        "--device",
        choices=["cpu", "gpu"],
        default="cpu",
        help="the default context of the tests under tests/operator; gpu implies --require-gpu",
    )
    parser.addoption(
        "--require-gpu", action="store_true", help="fail, not skip, if no GPU can be used"
    )
    parser.addoption("--dist-folder", help="test the sdist and the wheel that are in this folder")
    parser.addoption(
        "--hostile-rounds", type=int, default=1, help="how many seeds test_hostile.py tries"
    )


def runs_alone(item):
    return item.get_closest_marker("alone") is not None


def is_one_of_several_workers(config):
    return getattr(config, "workerinput", {}).get("workercount", 1) > 1


def pytest_collection_modifyitems(config, items):
    """No core should idle beside a long test, be it at the end or while another waits its turn."""
    if is_one_of_several_workers(config):
        items.sort(key=lambda item: (not runs_alone(item), not item.get_closest_marker("long")))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # So the wait is outside the test's timeout.
def pytest_runtest_protocol(item):
    if not is_one_of_several_workers(item.config):
        yield
        return
    # Each worker's temporary folder lies in that of the run.
    with turn(Path(item.config.option.basetemp).with_name("turns"), runs_alone(item)):
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("peers") and not item.config.getoption("--peers"):
        pytest.skip("needs --peers")
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        if item.config.getoption("--require-gpu") or item.config.getoption("--device") == "gpu":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture(autouse=True)
def no_earlier_failure():
    """`waitall` raises the first failure since its last call, which may be another test's."""
    with contextlib.suppress(mx.MXNetError):
        mx.nd.waitall()


@pytest.fixture
def shared_data():
    """Real checkpoints and graphs, which are kept beside the checkout and not in it."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"there is no sample data in {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture
def rng():
    return np.random.default_rng(0)
