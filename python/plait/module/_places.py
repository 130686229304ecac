"""Reads the arguments that say where a module runs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ..context import Context

Contexts: TypeAlias = Context | Sequence[Context]
_Groups: TypeAlias = Mapping[str, Contexts]
Groups: TypeAlias = _Groups | Sequence[_Groups]


class Place(NamedTuple):
    """Where one copy of the network runs, and the weight of its share of each batch."""

    context: Context
    group2ctx: dict[str, Context]
    load: float


def places_of(
    context: Contexts, work_load_list: Sequence[float] | None, group2ctxs: Groups | None
) -> list[Place]:
    contexts = _listed("context", context)
    count = len(contexts)
    loads = [1.0] * count if work_load_list is None else list(work_load_list)
    if len(loads) != count or not all(0 < load < math.inf for load in loads):
        raise ValueError(f"work_load_list needs a positive number for each of {contexts}: {loads}")
    groups = group2ctxs or {}
    by_context = [groups] * count if isinstance(groups, Mapping) else groups
    if len(by_context) != count:
        raise ValueError(f"group2ctxs has {len(by_context)} dicts for {count} contexts")
    return [
        Place(contexts[k], {n: _nth(n, given, k, count) for n, given in own.items()}, loads[k])
        for k, own in enumerate(by_context)
    ]


def _listed(argument: str, contexts: Contexts) -> list[Context]:
    listed = list(contexts) if isinstance(contexts, list | tuple) else [contexts]
    if not listed or not all(isinstance(context, Context) for context in listed):
        raise TypeError(
            f"{argument} must be a Context such as cpu(), or a list of them, got {contexts!r}"
        )
    return listed  # type: ignore[return-value]


def _nth(group: str, given: Contexts, k: int, count: int) -> Context:
    contexts = _listed(f"group2ctxs[{group!r}]", given)
    if len(contexts) not in (1, count):
        raise ValueError(f"group2ctxs[{group!r}] needs one context or {count}, got {contexts}")
    return contexts[k % len(contexts)]
