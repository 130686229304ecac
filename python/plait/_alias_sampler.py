"""Drawing from one distribution over many classes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from numpy.typing import NDArray as NumpyArray

from .context import Context, cpu, current_context
from .ndarray import NDArray, _internal, array


class AliasSampler:
    """Draws classes in proportion to `weights`, each in constant time.

    The weights are finite and not negative, and need not sum to 1. A class of weight 0 is never
    drawn. As the `noise_dist` of `nce_loss`, a sampler adds nothing to the cost of a call, however
    many classes it has.
    """

    def __init__(self, weights: NDArray | ArrayLike) -> None:
        self._weights = np.array(weights, dtype=np.float64)
        self._digest = hashlib.sha256(self._weights.tobytes()).hexdigest()[:32]
        table = _internal._alias_table(array(self._weights, cpu(), "float64"))
        table[0].wait_to_read()
        self._tables: dict[Context, list[NDArray]] = {cpu(): table}

    def __len__(self) -> int:
        return len(self._weights)

    # Calls of operators are remembered by the text of their attributes, so it tells all apart.
    def __repr__(self) -> str:
        return f"<AliasSampler of {len(self)} classes, {self._digest}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._weights,)

    @property
    def thresholds(self) -> NumpyArray[np.float64]:
        """There is an equally likely cell for each class. This share of it gives that class."""
        return self._tables[cpu()][0].asnumpy()

    @property
    def alternatives(self) -> NumpyArray[np.int32]:
        """The class that the rest of each cell gives."""
        return self._tables[cpu()][1].asnumpy()

    def sample(self, shape: int | Sequence[int] = 1, ctx: Context | None = None) -> NDArray:
        """Independent draws, as int32. They follow `random.seed`."""
        ctx = ctx or current_context()
        if ctx not in self._tables:
            self._tables[ctx] = [part.as_in_context(ctx) for part in self._tables[cpu()]]
        thresholds, alternatives = self._tables[ctx]
        return _internal._sample_alias(thresholds, alternatives, shape=shape)
