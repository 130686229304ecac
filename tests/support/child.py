"""Runs code in a fresh interpreter, for what could hang, crash or needs its own settings."""

import os
import subprocess
import sys
import textwrap

import pytest

_PRELUDE = "import os, sys, threading, time\nimport numpy as np\nimport plait as mx\n"


def child_command(*pieces):
    return [sys.executable, "-c", _PRELUDE + "\n".join(map(textwrap.dedent, pieces))]


def run_child(*pieces, timeout=120, **environment):
    """Returns what the pieces of code print. They run after `_PRELUDE`, and must exit cleanly."""
    process = subprocess.run(
        child_command(*pieces),
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if process.returncode != 0 or "Traceback" in process.stderr:
        pytest.fail(f"the child ended with status {process.returncode}:\n{process.stderr}")
    return process.stdout.strip()
