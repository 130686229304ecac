"""Two ranks of one thread each beside one rank, on the training step of the `train` suite."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator

from ..harness import PLAIT, ROOT, THREADS, BenchmarkError, Comparison, UnavailableError

CASES = ("resnet-18",)
_BATCH_SIZE = 16
_ROUNDS = 7


def run(*cases: str) -> Iterator[Comparison]:
    if THREADS < 2 or not shutil.which("mpirun"):
        raise UnavailableError("it needs two cores and Open MPI")
    for network in cases or CASES:
        samples = _launch(network, _BATCH_SIZE, _ROUNDS)
        note = f"{PLAIT} is two ranks with batches of {_BATCH_SIZE} each"
        yield Comparison(network, "ms per image", samples, target=1.8, notes=[note])


def _launch(*arguments: object) -> dict[str, list[float]]:
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    # The ranks use only shared memory, and the launcher only the loopback.
    mpirun += ["--mca", "btl", "self,vader", "--mca", "pml", "ob1"]
    mpirun += ["--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]
    job = subprocess.run(
        [*mpirun, sys.executable, "-m", "benchmark.runners.ranks", json.dumps(arguments)],
        cwd=ROOT,
        env=os.environ | {"PLAIT_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    if job.returncode != 0:
        raise BenchmarkError(f"the job of two ranks ended with status {job.returncode}")
    return json.loads(job.stdout)
