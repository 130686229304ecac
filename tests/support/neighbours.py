"""Runs Plait in one process with PyTorch."""

import hashlib
import os
import subprocess
import sys

import pytest

from support.peers import python_of

BESIDE_TORCH = ["plait, torch", "torch, plait"]

# Each has a BLAS, a LAPACK and a pool of threads of its own.
_ALONE = """
import numpy as np

x = np.float32(np.random.default_rng(0).integers(-1000, 1000, (700, 700)) / 999)
a = plait.nd.array(x)
square = plait.nd.dot(a, a, transpose_b=True)
results = [square, plait.nd.dot(a[:1], a), *plait.nd.linalg.gelqf(a[:200])]
results += [plait.nd.linalg.potrf(square + plait.nd.eye(700))]
for result in results:
    sys.stdout.buffer.write(result.asnumpy().tobytes())
"""
_TOGETHER = """
theirs = torch.from_dlpack(a)
assert theirs.data_ptr() == np.from_dlpack(a).ctypes.data
np.testing.assert_allclose((theirs @ theirs.T).numpy(), square.asnumpy(), atol=1e-2)
"""


def check_beside_torch(order, folder):
    """The Plait in `folder` gives the same bits with PyTorch as without it."""

    def run(code):
        environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([python_of("torch"), "-c", code], env=environment)

    if run("import sys; print(*sys.version_info[:2])").split() != [
        str(number).encode() for number in sys.version_info[:2]
    ]:
        pytest.skip("PyTorch's environment has another version of Python")
    alone = run(f"import sys, plait\n{_ALONE}")
    together = run(f"import sys, {order}\n{_ALONE}{_TOGETHER}")
    assert hashlib.sha256(together).digest() == hashlib.sha256(alone).digest()
