"""Optimizers, schedules and metrics give MXNet 1.9.1's values, step for step."""

import textwrap

import numpy as np
import pytest

import plait as mx
from support.peers import run_in_peer
from support.toolkit import PROGRAMS, RECORDING

pytestmark = pytest.mark.filterwarnings("ignore:.*base_lr")


def assert_plait_gives(expected, program):
    scope = {"mx": mx, "np": np, "out": {}}
    exec(textwrap.dedent(program), scope)
    assert scope["out"].keys() == expected.keys()
    for case, values in expected.items():
        np.testing.assert_allclose(scope["out"][case], values, 2e-5, 2e-6, err_msg=case)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_against_the_recording(name, device):
    with np.load(RECORDING) as recording:
        cases = [key for key in recording if key.startswith(f"{name}: ")]
        expected = {key.removeprefix(f"{name}: "): recording[key] for key in cases}
    with mx.Context(device):
        assert_plait_gives(expected, PROGRAMS[name])


@pytest.mark.peers
@pytest.mark.parametrize("name", PROGRAMS)
def test_against_live_mxnet(name):
    assert_plait_gives(run_in_peer("mxnet", PROGRAMS[name]), PROGRAMS[name])
