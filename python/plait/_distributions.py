"""What `nd.random` and `sym.random` share."""

from __future__ import annotations

from typing import Any


def are_arrays(parameters: dict[str, Any], kind: type) -> bool:
    """Whether a distribution's parameters are all of class `kind`. Fails if only some are."""
    arrays = [name for name, value in parameters.items() if isinstance(value, kind)]
    if arrays and len(arrays) < len(parameters):
        raise TypeError(
            f"{' and '.join(parameters)} must both be numbers or both be of type {kind.__name__}, "
            f"but only {arrays[0]} is of that type"
        )
    return bool(arrays)
