"""A sequence as one symbol with a time axis, or as a list with a symbol for each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from .. import symbol as sym
from ..symbol import Symbol

Steps: TypeAlias = Symbol | Sequence[Symbol]


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise ValueError(f"layout must have a T for the time axis, as in NTC, got {layout!r}")
    return layout.index("T")


def apart(steps: Steps, length: int, layout: str) -> list[Symbol]:
    _check(steps, length)
    if not isinstance(steps, Symbol):
        return list(steps)
    return list(sym.split(steps, num_outputs=length, axis=time_axis(layout), squeeze_axis=True))


def merged(steps: Steps, length: int, layout: str) -> Symbol:
    _check(steps, length)
    if isinstance(steps, Symbol):
        return steps
    axis = time_axis(layout)
    return sym.concat(*(sym.expand_dims(step, axis=axis) for step in steps), dim=axis)


def in_form(steps: Steps, length: int, layout: str, merge: bool | None) -> Steps:
    """Merged or apart, or as they are if `merge` is None."""
    if merge is None:
        _check(steps, length)
        return steps
    return merged(steps, length, layout) if merge else apart(steps, length, layout)


def _check(steps: Steps, length: int) -> None:
    if isinstance(steps, Symbol):
        if len(steps) != 1:
            raise ValueError(f"a symbol of {len(steps)} outputs is no sequence; pass list(inputs)")
    elif length is not None and len(steps) != length:
        raise ValueError(f"length is {length}, but there are {len(steps)} inputs")
