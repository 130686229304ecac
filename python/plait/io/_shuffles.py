"""An iterator's shuffles, which another process can repeat."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ._state import State

_Shuffle: TypeAlias = "Callable[[np.random.RandomState], None]"


class Shuffles:
    """The first draws from NumPy's global generator, and the rest from a copy that goes on from
    there. So `np.random.seed` fixes them all, whatever else draws in the meantime."""

    _generator: np.random.RandomState

    def __init__(self) -> None:
        self._origin = ""  # The generator's state before the first shuffle, as JSON.
        self._count = 0

    def apply(self, shuffle: _Shuffle) -> None:
        """Calls `shuffle` with the generator."""
        if self._count == 0:
            shared = np.random.get_state(legacy=False)  # noqa: NPY002
            self._start_from(json.dumps(shared, default=np.ndarray.tolist))
        shuffle(self._generator)
        if self._count == 0:
            np.random.set_state(self._generator.get_state(legacy=False))  # noqa: NPY002
        self._count += 1

    def get_state(self) -> State:
        return {"generator": self._origin, "count": self._count}

    def replay(self, state: State, shuffle: _Shuffle) -> None:
        """Repeats the shuffles that led to `state`, on data that is back in its first order."""
        self._count = state["count"]
        if self._count:
            self._start_from(state["generator"])
        for _ in range(self._count):
            shuffle(self._generator)

    def _start_from(self, origin: str) -> None:
        state = json.loads(origin)
        self._origin = origin
        self._generator = np.random.RandomState(getattr(np.random, state["bit_generator"])(0))
        self._generator.set_state(state)
