"""What `nd.random` and `sym.random` share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._operators import Function, Namespace, Operator


def are_arrays(parameters: dict[str, Any], kind: type) -> bool:
    """Whether a distribution's parameters are all of class `kind`. Fails if only some are."""
    arrays = [name for name, value in parameters.items() if isinstance(value, kind)]
    if arrays and len(arrays) < len(parameters):
        raise TypeError(
            f"{' and '.join(parameters)} must both be numbers or both be of type {kind.__name__}, "
            f"but only {arrays[0]} is of that type"
        )
    return bool(arrays)


def like_functions(module: dict[str, Any], make: Callable[[Operator, str], Function]) -> Namespace:
    """`uniform_like` and its kin, which are operators as they stand."""
    namespace = Namespace(module, make, prefix="_random_")
    namespace.names = [name for name in namespace.names if name.endswith("_like")]
    return namespace
