"""Holds an object in a child process, so that each system runs in its own environment.

Calls and results cross as lines of JSON. Run as a program, this module is the child's side.
"""

import contextlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .harness import ROOT, BenchmarkError

# Resolved, as PyTorch's path is part of the keys in its cache, which worktrees share by a link.
PEERS = (ROOT / ".peers").resolve()


def peer_python(peer: str, *extras: str) -> Path:
    """The interpreter of a peer that scripts/peers knows, which is installed if need be."""
    if subprocess.run([ROOT / "scripts" / "peers", peer, *extras]).returncode != 0:
        raise BenchmarkError(f"{peer} could not be installed")
    return PEERS / peer / "bin" / "python"


class Remote:
    """The handle of an object that lives in a child process.

    The child is stopped between calls. Thread pools spin long after their work, and would take the
    cores from the next system.
    """

    def __init__(self, factory: str, process: subprocess.Popen[str]) -> None:
        self._factory = factory
        self._process = process

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *args: object) -> Any:
        """Calls one of the object's methods and waits for its result."""
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([method, args]), file=self._process.stdin, flush=True)
        if reply := self._process.stdout.readline():
            self._process.send_signal(signal.SIGSTOP)
            return json.loads(reply)
        raise BenchmarkError(
            f"{self._factory} ended with status {self._process.wait()} in {method}"
        )


@contextlib.contextmanager
def spawn(
    python: Path, factory: str, options: Mapping[str, object], env: Mapping[str, str]
) -> Iterator[Remote]:
    """Makes `factory(**options)` under `python`. The factory is named as "module:class"."""
    process = subprocess.Popen(
        [python, "-m", __name__, factory, json.dumps(options)],
        cwd=ROOT,
        env={**os.environ, **env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        yield Remote(factory, process)
    finally:
        process.kill()
        process.communicate()


def _serve(factory: str, options: str) -> None:
    # Replies get standard output to themselves: whatever a library prints goes to standard error.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    target = pkgutil.resolve_name(factory)(**json.loads(options))
    for line in sys.stdin:
        method, args = json.loads(line)
        print(json.dumps(getattr(target, method)(*args)), file=replies, flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        _serve(*sys.argv[1:])
