"""Makes a store by the name of its kind."""

from ._device import DeviceStore
from ._distributed import DistributedStore, join_job
from ._store import KVStore

_LOCAL = ("local", "local_update_cpu", "local_allreduce_cpu")
_ON_DEVICES = ("device", "nccl", "local_allreduce_device")
_DISTRIBUTED = ("dist_sync", "dist", "dist_device_sync", "dist_sync_device")


def create(name: str = "local") -> KVStore:
    """A new store of a kind.

    Args:
        name: "local" adds up values in main memory, and "device" or "nccl" on their GPUs.
            "dist_sync" adds up those of all the processes that `mpirun` has started, and
            "dist_device_sync" does so after each has added up its own on its GPUs.
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {type(name).__name__}")
    kind = name.lower()
    if kind.startswith("dist") and "async" in kind:
        raise NotImplementedError(
            f"the kvstore {name!r} is not offered, as Plait has no parameter servers; use"
            " 'dist_sync', and start the job with: mpirun -n N python train.py"
        )
    if kind not in _LOCAL + _ON_DEVICES + _DISTRIBUTED:
        raise NotImplementedError(
            f"the kvstore {name!r} is not supported; use 'local', 'device' or 'dist_sync'"
        )
    if kind in _DISTRIBUTED and (job := join_job()).size > 1:
        return DistributedStore(kind, job)
    return DeviceStore(kind) if kind in _ON_DEVICES or "device" in kind else KVStore(kind)
