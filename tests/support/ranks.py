"""Runs code as the ranks of an MPI job, on this machine's loopback and shared memory alone."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import plait as mx
from support.child import child_command

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and Path(mx._core.__file__).with_name("libplait_mpi.so").exists()),
    reason="needs Open MPI: scripts/setup libopenmpi-dev openmpi-bin",
)

#: What keeps MPI on this machine, as its settings.
CONFINED = {
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    # A failed job otherwise gives its ranks a second to end, twice over.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


def launch(count, command, *options, timeout=120, **environment):
    """Runs `command` on each rank, and returns the finished `mpirun`."""
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--timeout", str(timeout)]
    return subprocess.run(
        [*mpirun, "-n", str(count), *options, *map(str, command)],
        env=os.environ | CONFINED | {name: str(value) for name, value in environment.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def run_ranks(count, *pieces, options=(), **environment):
    """As `run_child`, but the result has the lines of all ranks, sorted."""
    # Unbuffered, the pieces of two ranks' lines would mix.
    job = launch(count, child_command(*pieces), *options, PYTHONUNBUFFERED="", **environment)
    if job.returncode != 0 or "Traceback" in job.stderr:
        pytest.fail(f"the job ended with status {job.returncode}:\n{job.stderr}")
    return sorted(job.stdout.splitlines())
