"""Runs code in a fresh interpreter, for what could hang, crash or needs its own settings."""

import os
import subprocess
import sys
import textwrap

import pytest

_PRELUDE = "import os, sys, time\nimport numpy as np\nimport plait as mx\n"


def child_command(code):
    return [sys.executable, "-c", _PRELUDE + textwrap.dedent(code)]


def run_child(code, timeout=120, **environment):
    """Returns what the code prints. It sees os, sys, time, np and mx, and must exit cleanly."""
    process = subprocess.run(
        child_command(code),
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if process.returncode != 0:
        pytest.fail(f"the child ended with status {process.returncode}:\n{process.stderr}")
    return process.stdout.strip()
