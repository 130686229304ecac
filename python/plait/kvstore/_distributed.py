"""The store that the ranks of an MPI job share."""

from __future__ import annotations

import atexit
import functools
import os
import sys

import numpy as np

from .. import _core
from ..base import MXNetError
from ..context import cpu
from ..ndarray import NDArray
from ..ndarray.sparse import RowSparseNDArray
from ..optimizer._base import Index
from ._device import sum_on_devices
from ._store import KVStore, Push, sum_on

# How launchers that Open MPI does not know tell the size of their job.
_OTHER_LAUNCHERS = ("DMLC_NUM_WORKER", "PMI_SIZE")


class DistributedStore(KVStore):
    """Every rank holds every value, and applies the same sums to it. So a pull sends nothing."""

    def __init__(self, kind: str, job: _core.Job) -> None:
        super().__init__(kind)
        self._job = job

    @property
    def rank(self) -> int:
        return self._job.rank

    @property
    def num_workers(self) -> int:
        return self._job.size

    def barrier(self) -> None:
        self._job.barrier()

    def _first_value(self, key: Index, array: NDArray) -> NDArray:
        value = super()._first_value(key, array._dense() if array.stype == "csr" else array)
        elements = value._as_table() if isinstance(value, RowSparseNDArray) else value
        self._job.broadcast(repr(key), elements)
        return value

    def _add_up(self, pushes: list[Push]) -> list[NDArray]:
        keys = [repr(key) for key, _ in pushes]
        if "device" in self.type:
            sums = [replicas[:1] for replicas in sum_on_devices(pushes)]
        else:
            sums = [terms for _, terms in pushes]

        # Ranks first learn which rows any of them has. Those then travel as one dense array.
        sparse = {i: own for i, terms in enumerate(sums) if (own := _sparse_sum(terms)) is not None}
        joined = {i: self._job.join(keys[i], own._parts.indices) for i, own in sparse.items()}
        rows = {i: np.unique(ids.asnumpy()) for i, ids in joined.items()}
        for i, own in sparse.items():
            sums[i] = [own._data_at(rows[i])]

        totals = self._job.sum(keys, [[term._dense() for term in terms] for terms in sums])
        for i, own in sparse.items():
            totals[i] = own._at(rows[i], totals[i])
        return totals


def _sparse_sum(terms: list[NDArray]) -> RowSparseNDArray | None:
    if any(term.stype != "row_sparse" for term in terms):
        return None
    total = sum_on(cpu(), terms)
    assert isinstance(total, RowSparseNDArray)
    return total


@functools.cache
def join_job() -> _core.Job:
    """Starts MPI, and has this process leave the job as it exits."""
    job = _core.Job.get()
    atexit.register(_leave, job)
    for name in _OTHER_LAUNCHERS:
        if job.size == 1 and os.environ.get(name, "1") != "1":
            raise MXNetError(
                f"{name} is {os.environ[name]}, but this process is alone; start the job with Open"
                " MPI's launcher, as in: mpirun -n 2 python train.py"
            )
    return job


def _leave(job: _core.Job) -> None:
    # The interpreter keeps the exception that ended the program.
    error = getattr(sys, "last_value", None)
    if error is not None and job.size > 1:
        job.abort(f"{type(error).__name__}: {error}".encode(errors="backslashreplace"))
    job.leave()
