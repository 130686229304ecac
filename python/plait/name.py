"""Automatic names for symbols."""

from __future__ import annotations

from collections import Counter

from ._scope import CurrentScope, ScopeStack

__all__ = ["NameManager", "Prefix"]


class NameManager:
    """Numbers the symbols that are given no name. A `with` block starts a fresh count."""

    current: CurrentScope[NameManager] = CurrentScope(lambda: _managers)

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def get(self, name: str | None, hint: str) -> str:
        """`name`, or else `hint` followed by the next free number."""
        if name:
            return name
        self._counts[hint] += 1
        return f"{hint}{self._counts[hint] - 1}"

    def __enter__(self) -> NameManager:
        _managers.push(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _managers.pop()


class Prefix(NameManager):
    """Puts `prefix` before the name of every operator made in its `with` block."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


_managers: ScopeStack[NameManager] = ScopeStack(NameManager)
