"""The boot value of a memory that has no array of its own for each batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False)
class Memory:
    """A memory of `recurrent_group` or `generate` in which every sequence starts alike.

    `shape` is that of one sequence's value. It starts as zeros, or as `id` in every element, or as
    the array `bias` after the `Activation` named by `act`. With a bias, `shape` may be left out.
    """

    shape: int | Sequence[int] | None = None
    _: dataclasses.KW_ONLY
    id: int | None = None
    bias: Any = None
    act: str = "linear"

    def __post_init__(self) -> None:
        if self.id is not None and self.bias is not None:
            raise ValueError("a Memory starts from an id or from a bias, not from both")
        if self.act != "linear" and self.bias is None:
            raise ValueError(f"act={self.act!r} applies to a Memory's bias, but it has none")
        if self.shape is None and self.id is None and self.bias is None:
            raise ValueError("a Memory that starts as zeros needs a shape")
