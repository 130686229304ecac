"""Attributes for many symbols at once."""

from __future__ import annotations

from collections.abc import Mapping

from ._scope import CurrentScope, ScopeStack

__all__ = ["AttrScope"]


class AttrScope:
    """Gives its attributes to every symbol made in its `with` block. Inner scopes win."""

    current: CurrentScope[AttrScope] = CurrentScope(lambda: _scopes)

    def __init__(self, **kwargs: str) -> None:
        self._attrs = _checked(kwargs)

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """This scope's attributes, overridden by `attr`."""
        return self._attrs | _checked(attr or {})

    def __enter__(self) -> AttrScope:
        _scopes.push(AttrScope(**_scopes.current.get(self._attrs)))
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.pop()


def _checked(attrs: Mapping[str, str]) -> dict[str, str]:
    for key, value in attrs.items():
        if not isinstance(value, str):
            raise ValueError(f"the attribute {key} must be a string, got {value!r}")
    return dict(attrs)


_scopes: ScopeStack[AttrScope] = ScopeStack(AttrScope)
