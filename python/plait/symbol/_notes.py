"""Notes: the attributes of a node that are not its operator's."""

from collections.abc import Mapping

from .._describe import BARE_KEYS
from ..attribute import AttrScope, _checked


def is_note(key: str) -> bool:
    return key in BARE_KEYS or (key.startswith("__") and key.endswith("__"))


def gather(attr: Mapping[str, str] | None) -> dict[str, str]:
    """A new node's notes: those of the open scopes and `attr`, as files spell them."""
    return as_in_files(AttrScope.current.get(attr))


def as_in_files(notes: Mapping[str, str]) -> dict[str, str]:
    return {f"__{key}__" if key in BARE_KEYS else key: v for key, v in _checked(notes).items()}


def with_bare_keys(attrs: dict[str, str]) -> dict[str, str]:
    return attrs | {key: attrs[f"__{key}__"] for key in BARE_KEYS if f"__{key}__" in attrs}
