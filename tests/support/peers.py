"""Runs code under MXNet or PyTorch, which live in environments of their own."""

import subprocess
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import ArrayLike

import plait as mx

_ENVIRONMENTS = Path(__file__).resolve().parents[2] / ".peers"
_IMPORTS = {"mxnet": "import mxnet as mx", "torch": "import torch"}

# Arrays cross in .npz files, which every NumPy version reads alike.
_DRIVER = """
import sys
import numpy as np
{imports}

scope = dict(globals(), **np.load(sys.argv[1]), out={{}})
exec(compile(sys.stdin.read(), "<snippet>", "exec"), scope)
np.savez(sys.argv[2], **{{
    name: value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)
    for name, value in scope["out"].items()
}})
"""


def python_of(peer: str) -> Path:
    python = _ENVIRONMENTS / peer / "bin" / "python"
    if not python.exists():
        pytest.fail(f"{python} is missing: run scripts/peers {peer}", pytrace=False)
    return python


def run_in_peer(peer: str, snippet: str, /, **inputs: ArrayLike) -> dict[str, np.ndarray]:
    """Runs `snippet` under the peer "mxnet" or "torch" and returns what it put in `out`.

    The snippet sees `np`, the peer (as `mx` or `torch`), an empty dict `out`, and each input as
    a NumPy array of that name. A string travels as a 0-d array: read it with `str`. Starting a
    peer takes seconds, so give one snippet many cases.

        result = run_in_peer("mxnet", "out['y'] = mx.nd.relu(mx.nd.array(x))", x=[-1, 2])
    """
    python = python_of(peer)
    with tempfile.TemporaryDirectory() as folder:
        sent, received = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(sent, **inputs)
        process = subprocess.run(
            [python, "-I", "-c", _DRIVER.format(imports=_IMPORTS[peer]), sent, received],
            input=textwrap.dedent(snippet),
            capture_output=True,
            text=True,
        )
        if process.returncode != 0:
            pytest.fail(f"the snippet failed under {peer}:\n{process.stderr}", pytrace=False)
        with np.load(received) as outputs:
            return dict(outputs)


def run_in_plait(snippet: str, /, **inputs: ArrayLike) -> dict[str, ArrayLike]:
    """Runs in this process a snippet that is written for MXNet."""
    scope = {"mx": mx, "np": np, "out": {}, **inputs}
    exec(textwrap.dedent(snippet), scope)
    return scope["out"]
