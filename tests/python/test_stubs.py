"""The build writes stubs for the operators, by which mypy checks a user's calls."""

import re
import subprocess
import sys

# mypy must complain of exactly the lines that name an error.
PROGRAM = """\
import plait as mx

x, s = mx.nd.ones((2, 3)), mx.sym.var("s")
a: mx.nd.NDArray = mx.nd.Activation(x, "relu", out=x)
b: mx.nd.NDArray = mx.nd.linalg.gemm2(x, mx.nd.concat(x, x, dim=0), transpose_b=True, alpha=2)
c: mx.sym.Symbol = mx.sym.Convolution(s, kernel=(3, 3), num_filter=8, name="c", lr_mult=2)
d: mx.sym.Symbol = mx.sym.Custom(data=mx.sym.image.to_tensor(s), op_type="mine", anything=1)
e = mx.nd.op.sum(mx.nd.contrib.boolean_mask(x, x), axis=0), mx.sym.random.uniform_like(s, high=2)
first, second = mx.nd.split(x, num_outputs=2, axis=0)
from plait.ndarray import exp
f: mx.sym.Symbol = exp(x)  # assignment
mx.nd.exp(s)  # arg-type
mx.nd.Activation(x, "rellu")  # arg-type
mx.sym.FullyConnected(s, num_hidden=1.5)  # arg-type
mx.sym.FullyConnected(s, num_hiden=1)  # call-arg
mx.nd.linalg.det(x, scale=1)  # call-arg
mx.nd.random.normal_like(x, low=0)  # call-arg
mx.nd.exponent(x)  # attr-defined
mx.sym.contrib.exp(s)  # attr-defined
"""


def test_mypy_checks_calls_of_operators(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = re.findall(r"^program.py:(\d+): error: .*\[(.*)\]$", report, re.MULTILINE)
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == [(str(n), line.split("# ")[1]) for n, line in lines if "#" in line], report
