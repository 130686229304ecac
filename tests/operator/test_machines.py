"""The operators on each instruction set and at several thread counts, in child processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import plait as mx

pytestmark = [pytest.mark.cpu, pytest.mark.long]

HERE = Path(__file__).parent


def python(*arguments, **environment):
    path = os.pathsep.join(sys.path)
    return subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("target", ["baseline", "avx2", "avx512"])
def test_on_each_simd_target(target):
    if target == mx._core.simd_target():
        pytest.skip(f"{target} is what the other tests run on")
    probe = "import plait; plait._core.simd_target()"
    if "PLAIT_SIMD must be one of" in python("-c", probe, PLAIT_SIMD=target).stderr:
        pytest.skip(f"this processor has no {target}")
    names = ["table", "elementwise", "fused", "softmax", "random", "random_shapes", "stores"]
    files = [HERE / f"test_{name}.py" for name in names]
    files.append(HERE.parent / "symbolic" / "test_random_graphs.py")
    files.append(HERE.parent / "hard_cases" / "test_extreme_values.py")
    run = python("-m", "pytest", "-qq", "-p", "no:cacheprovider", *files, PLAIT_SIMD=target)
    assert run.returncode == 0, run.stdout + run.stderr


PRINT_DIGESTS = """
import zlib
import numpy as np
import plait as mx
from support.operator_calls import call_symbolic
from support.operator_cases import all_cases

def show(name, arrays):
    print(name, [zlib.crc32(x.tobytes()) for x in arrays if x is not None])

for case in all_cases():
    call = mx, case.op, case.attrs, case.draw("float32"), case.train
    outputs = call_symbolic(*call).outputs
    show(case, outputs)
    if case.differentiable and case.inputs:
        show(case, call_symbolic(*call, heads=outputs).gradients)

mx.random.seed(1)
noise = mx.nd.random.normal(shape=(1000, 1001))
sums = [mx.nd.sum(mx.nd.Dropout(noise, mode="always"), axis) for axis in (None, 0, 1)]
show("noise", [x.asnumpy() for x in [noise, *sums]])
rates = mx.nd.abs(noise[:100])
draws = [mx.random.gamma(rates, rates), mx.random.poisson(rates * 20), mx.random.shuffle(noise)]
show("draws", [x.asnumpy() for x in [*draws, mx.random.multinomial(rates, 300)]])
"""


def test_every_bit_is_the_same_at_any_thread_count():
    one, five = (python("-c", PRINT_DIGESTS, PLAIT_NUM_THREADS=count) for count in "15")
    assert one.returncode == five.returncode == 0, one.stderr + five.stderr
    assert one.stdout.splitlines() == five.stdout.splitlines()
