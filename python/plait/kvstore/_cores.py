"""Shares out a machine's cores among the ranks that mpirun has started on it.

Left alone, mpirun binds each of one or two ranks to a single core, and each of more to a whole
socket. Neither suits a program with a pool of threads.
"""

import os
from pathlib import Path

from .. import _core

_OPTIONS = {b"bind-to", b"map-by", b"cpu-set", b"cpu-list", b"cpus-per-proc", b"rankfile"}
# How Open MPI 4 passes those on.
_CHOICES = (
    "hwloc_base_binding_policy",
    "rmaps_base_mapping_policy",
    "hwloc_base_cpu_set",
    "hwloc_base_cpu_list",
    "rmaps_base_cpus_per_rank",
    "orte_rankfile",
    "rmaps_rank_file_path",
)


def take_share() -> None:
    """Under mpirun, sets this process's cores and threads. Call it before any thread starts."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" not in os.environ:
        return
    ranks = int(os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"])
    given = os.sched_getaffinity(0)
    if "OMPI_MCA_orte_bound_at_launch" in os.environ:
        # The system narrows this to what the container allows.
        os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
    # The launcher has more if a wrapper, such as numactl, has bound this rank.
    cores = sorted(os.sched_getaffinity(0) | os.sched_getaffinity(os.getppid()), key=_place)

    if _user_chose_binding():
        os.sched_setaffinity(0, given)
    elif (share := len(cores) // ranks) > 0:
        first = int(os.environ["OMPI_COMM_WORLD_LOCAL_RANK"]) * share
        os.sched_setaffinity(0, cores[first : first + share])
    if not os.environ.get("PLAIT_NUM_THREADS"):
        threads = max(1, min(len(cores), _core.cpu_quota() or len(cores)) // ranks)
        os.environ["PLAIT_NUM_THREADS"] = str(min(threads, _core.thread_budget()))


def _user_chose_binding() -> bool:
    if "PRTE_LAUNCHED" not in os.environ:
        return any(f"OMPI_MCA_{name}" in os.environ for name in _CHOICES)
    # Open MPI 5 passes nothing on, so only the launcher's command line tells.
    try:
        words = Path(f"/proc/{os.getppid()}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return False
    return any(word.lstrip(b"-").partition(b"=")[0] in _OPTIONS for word in words)


def _place(cpu: int) -> tuple[int, ...]:
    """Sorts the threads of a core, and the cores of a socket, next to each other."""
    folder = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
    try:
        return *(int((folder / n).read_text()) for n in ("physical_package_id", "core_id")), cpu
    except (OSError, ValueError):
        return 0, cpu, cpu
