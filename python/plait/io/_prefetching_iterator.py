"""Running iterators that are written in Python a batch ahead, as engine tasks."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from .. import _core
from .. import ndarray as nd
from ..context import cpu, current_context
from ._batch import DataBatch, DataDesc
from ._iterator import DataIter
from ._source import BatchSource
from ._state import State, check_state, make_state

_Renames: TypeAlias = Sequence[Mapping[str, str]] | None


class _Fetch:
    """One call of an iterator's `next`, under way. It draws random numbers by `key`."""

    def __init__(self, source: Any, key: tuple[int, int]) -> None:
        self._source, self._context = source, current_context()
        self._state: State | Exception
        self._outcome: DataBatch | BaseException
        self._done = nd.empty(1, cpu())
        _core.push(self._run, [self._done], 0, f"{type(source).__name__}.next", key)

    def _run(self, _arrays: object) -> None:
        try:
            self._state = copy.deepcopy(self._source.get_state())
        except Exception as error:  # It matters only if someone asks.
            self._state = error
        try:
            with self._context:
                has_method = hasattr(self._source, "next")
                self._outcome = self._source.next() if has_method else next(self._source)
        except BaseException as error:
            self._outcome = error

    def wait(self) -> None:
        self._done.wait_to_read()

    def state_before(self) -> State:
        self.wait()
        if isinstance(self._state, Exception):
            raise self._state
        return self._state

    def batch(self) -> DataBatch | None:
        """None at the end of the epoch."""
        self.wait()
        if isinstance(self._outcome, StopIteration):
            return None
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome


class PrefetchingIter(BatchSource):
    """Asks `iters`, one iterator or a list of them, for each batch while the last one is in use.

    The arrays of several iterators join into one batch. `rename_data` and `rename_label` have a
    dict for each iterator, from its names to new ones. What an iterator raises, `next` raises.
    """

    def __init__(
        self,
        iters: DataIter | Sequence[DataIter],
        rename_data: _Renames = None,
        rename_label: _Renames = None,
    ) -> None:
        self.iters = list(iters) if isinstance(iters, Sequence) else [iters]
        if not self.iters:
            raise ValueError("iters must hold at least one iterator")
        for source in self.iters:
            if not hasattr(source, "next") and not hasattr(source, "__next__"):
                raise TypeError(f"iters must hold iterators, got {type(source).__name__}")
        if len(set(map(id, self.iters))) < len(self.iters):
            raise ValueError("iters holds the same iterator twice")
        for name, renames in (("rename_data", rename_data), ("rename_label", rename_label)):
            if renames is not None and (
                isinstance(renames, Mapping) or len(renames) != len(self.iters)
            ):
                raise ValueError(f"{name} must be a list with a dict for each iterator")
        self.rename_data, self.rename_label = rename_data, rename_label
        leading_extent = next((desc.shape[0] for desc in self.provide_data), 0)
        super().__init__(getattr(self.iters[0], "batch_size", 0) or leading_extent)
        if (key := getattr(self.iters[0], "default_bucket_key", None)) is not None:
            self.default_bucket_key = key
        # Fetches take no number from the program's sequence, or a resumed run would be one off.
        self._seed = hash(tuple(_core.get_random_state())) % 2**64
        self._rounds = 0  # The rounds of fetches that are over.
        self._ahead: list[_Fetch] = []

    @property
    def provide_data(self) -> list[DataDesc]:
        """Describes the data of all the iterators."""
        return _join_descs(self.iters, "provide_data", self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """Describes the labels of all the iterators."""
        return _join_descs(self.iters, "provide_label", self.rename_label)

    def _advance(self) -> DataBatch:
        if not self._ahead:
            self._start()
        outcomes = [fetch.batch() for fetch in self._finish()]
        batches = [batch for batch in outcomes if batch is not None]
        if not batches:
            raise StopIteration
        if len(batches) < len(outcomes):
            raise ValueError(f"iterator {outcomes.index(None)} has ended before the others")
        batch = self._join(batches)
        self._start()
        return batch

    def reset(self) -> None:
        self._finish()
        for source in self.iters:
            source.reset()

    def get_state(self) -> State:
        inner = [fetch.state_before() for fetch in self._ahead]
        return make_state(
            "PrefetchingIter",
            {"iterators": len(self.iters)},
            inner=inner or [source.get_state() for source in self.iters],
            ahead=bool(self._ahead),
            seed=self._seed,
            rounds=self._rounds,
        )

    def set_state(self, state: State) -> None:
        check_state(state, "PrefetchingIter", {"iterators": len(self.iters)})
        for fetch in self._ahead:
            fetch.wait()
        for source, inner in zip(self.iters, state["inner"], strict=True):
            source.set_state(inner)
        self._seed, self._rounds, self._ahead = state["seed"], state["rounds"], []
        if state["ahead"]:  # A reset must find the iterators where it would have.
            self._start()

    def _start(self) -> None:
        first = self._rounds * len(self.iters)
        self._ahead = [_Fetch(it, (self._seed, n)) for n, it in enumerate(self.iters, first)]

    def _finish(self) -> list[_Fetch]:
        for fetch in self._ahead:
            fetch.wait()
        fetches, self._ahead = self._ahead, []
        self._rounds += bool(fetches)
        return fetches

    def _join(self, batches: list[DataBatch]) -> DataBatch:
        if len(batches) == 1 and self.rename_data is None and self.rename_label is None:
            return batches[0]
        if len(pads := {batch.pad or 0 for batch in batches}) > 1:
            raise ValueError(f"the iterators' batches have different pads: {sorted(pads)}")
        first = batches[0]
        describes_itself = all(batch.provide_data for batch in batches)
        sources = batches if describes_itself else []
        return DataBatch(
            [array for batch in batches for array in batch.data],
            [array for batch in batches for array in batch.label or []],
            first.pad,
            first.index,
            first.bucket_key,
            _join_descs(sources, "provide_data", self.rename_data) or None,
            _join_descs(sources, "provide_label", self.rename_label) or None,
        )


def _join_descs(sources: Sequence[object], attribute: str, renames: _Renames) -> list[DataDesc]:
    joined = []
    for number, source in enumerate(sources):
        names = renames[number] if renames else {}
        for given in getattr(source, attribute, None) or []:
            desc = given if isinstance(given, DataDesc) else DataDesc(*given)
            name = names.get(desc.name, desc.name)
            joined.append(DataDesc(name, desc.shape, desc.dtype, desc.layout))
    return joined
