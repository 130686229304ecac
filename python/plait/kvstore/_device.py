"""The store that adds up values on the devices where they are."""

from __future__ import annotations

from collections.abc import Iterator

from .. import _core
from ..ndarray import NDArray
from ..optimizer._base import Index
from ._store import KVStore, Push, sum_on


class DeviceStore(KVStore):
    """Holds each dense value on a device. With NCCL, every GPU that pushed has the sum at once."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        #: A key's latest sum on each GPU, and the version that the first of them then had.
        self._replicas: dict[Index, tuple[list[NDArray], int]] = {}

    def _first_value(self, key: Index, array: NDArray) -> NDArray:
        return array.copy() if array.stype == "default" else super()._first_value(key, array)

    def _add_up(self, pushes: list[Push]) -> Iterator[NDArray]:
        for (key, _), sums in zip(pushes, sum_on_devices(pushes), strict=True):
            self._replicas.pop(key, None)
            if len(sums) > 1 and self._updater is None:
                self._replicas[key] = sums, _core.version(sums[0])
            yield sums[0]

    def _source(self, key: Index, out: NDArray) -> NDArray:
        value = self._values[key]
        sums, version = self._replicas.get(key, ([], 0))
        if sums and sums[0] is value and _core.version(value) == version:
            return next((x for x in sums if x.context == out.context), value)
        return value


def sum_on_devices(pushes: list[Push]) -> Iterator[list[NDArray]]:
    """Each key's sum: by NCCL beside each of its terms, or else by copies beside the first."""
    dense = {i: terms for i, (_, terms) in enumerate(pushes) if _are_dense(terms)}
    by_nccl = dict(zip(dense, _core.sum_across_gpus(list(dense.values())), strict=True))
    for i, (_, terms) in enumerate(pushes):
        yield by_nccl.pop(i, []) or [sum_on(terms[0].context, terms)]


def _are_dense(terms: list[NDArray]) -> bool:
    return all(term.stype == "default" for term in terms)
