"""Turns lists of sequences into packed rows and their offsets, and back."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import ndarray as nd
from ._dtype import DTypeLike
from ._memory import Memory
from .context import Context
from .ndarray import NDArray

__all__ = ["Memory", "pack", "unpack"]


def pack(
    sequences: Iterable[Any],
    ctx: Context | None = None,
    dtype: DTypeLike = None,
    *,
    nested: bool = False,
) -> tuple[NDArray, ...]:
    """Gives `(data, offsets)`: the steps of all the sequences as rows, and where each starts.

    A sequence is a list, a NumPy array or an NDArray whose first axis counts steps. With `nested`
    it is a list of such sub-sequences, and the result is `(data, offsets, sub_offsets)`.

    Offsets are int32. If there is an NDArray among the sequences, the first sets the default dtype
    and context, and gradients flow back to all. Otherwise those are as for `nd.array`.
    """
    groups = [list(sequence) if nested else [sequence] for sequence in sequences]
    parts: dict[str, Any] = {}
    for i, group in enumerate(groups):
        if not group:
            raise ValueError(f"nothing in a nested batch may be empty, but sequence {i} is")
        for j, part in enumerate(group):
            name = f"sub-sequence {j} of sequence {i}" if nested else f"sequence {i}"
            parts[name] = _as_steps(part, name)
            if nested and len(parts[name]) == 0:
                raise ValueError(f"nothing in a nested batch may be empty, but {name} is")

    data = _join(parts, ctx, dtype)
    starts = _running_total(map(len, parts.values()))
    levels = [starts[_running_total(map(len, groups))], starts] if nested else [starts]
    return data, *(nd.array(level, data.context, "int32") for level in levels)


def unpack(data: NDArray, offsets: Any, sub_offsets: Any = None) -> list[Any]:
    """The list of sequences in packed data, each a view of its rows. It waits for the offsets.

    With `sub_offsets`, each sequence is a list of its sub-sequences.
    """
    starts = _checked(offsets, len(data), "offsets")
    if sub_offsets is None:
        return [data[first:end] for first, end in itertools.pairwise(starts)]

    sub_starts = _checked(sub_offsets, len(data), "sub_offsets")
    places = {row: place for place, row in enumerate(sub_starts)}
    for i, end in enumerate(starts[1:]):
        if end not in places:
            raise ValueError(f"sequence {i} ends at row {end}, which is inside a sub-sequence")
    parts = unpack(data, sub_starts)
    return [parts[places[first] : places[end]] for first, end in itertools.pairwise(starts)]


def _as_steps(sequence: Any, name: str) -> Any:
    if isinstance(sequence, list | tuple) and any(isinstance(x, NDArray) for x in sequence):
        first = next(x for x in sequence if isinstance(x, NDArray))
        return nd.array(sequence, first.context, first.dtype)
    try:
        steps = sequence if isinstance(sequence, NDArray) else np.asarray(sequence)
    except ValueError:
        raise ValueError(
            f"the steps of {name} differ in shape; for sub-sequences, pass nested=True"
        ) from None
    if steps.ndim == 0:
        raise ValueError(f"{name} must have an axis of steps, got {sequence!r}")
    return steps


def _join(parts: dict[str, Any], ctx: Context | None, dtype: DTypeLike) -> NDArray:
    """An empty part need not have the others' shape of a step, since `[]` cannot show one."""
    filled = {name: part for name, part in parts.items() if len(part) > 0}
    step_shapes = [part.shape[1:] for part in (filled or parts).values()]
    step_shape = step_shapes[0] if filled else max(step_shapes, key=len, default=())
    for name, part in filled.items():
        if part.shape[1:] != step_shape:
            raise ValueError(
                f"the steps of {name} have shape {part.shape[1:]}, but those of"
                f" {next(iter(filled))} have {step_shape}"
            )

    lead = next((part for part in parts.values() if isinstance(part, NDArray)), None)
    if lead is not None:
        ctx, dtype = ctx or lead.context, lead.dtype if dtype is None else dtype
    if not filled:
        return nd.empty((0, *step_shape), ctx, dtype)
    if lead is None:
        return nd.array(np.concatenate(list(filled.values())), ctx, dtype)
    joined: NDArray = nd.concat(*(nd.array(part, ctx, dtype) for part in filled.values()), dim=0)
    return joined


def _running_total(counts: Iterable[int]) -> Any:
    return np.cumsum([0, *counts])


def _checked(offsets: Any, rows: int, what: str) -> list[int]:
    values = np.asarray(offsets)
    if values.ndim != 1 or values.size == 0 or (values != np.floor(values)).any():
        raise ValueError(f"{what} must be a vector of one or more whole numbers, got {values}")
    if values[0] != 0:
        raise ValueError(f"{what} must start at 0, but sequence 0 starts at {values[0]}")
    for i, (first, end) in enumerate(itertools.pairwise(values.tolist())):
        if not first <= end <= rows:
            raise ValueError(f"by {what}, sequence {i} runs from {first} to {end} of {rows} rows")
    if values[-1] != rows:
        raise ValueError(f"{what} must end at the number of rows, {rows}, got {values[-1]}")
    return [int(value) for value in values.tolist()]
