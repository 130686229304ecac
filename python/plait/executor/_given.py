"""Sorts and checks the arrays that a caller gives to an executor."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ..base import MXNetError
from ..ndarray import NDArray

#: A list in order, or a dict by name.
Arrays: TypeAlias = Sequence[NDArray | None] | Mapping[str, NDArray | None]


def in_order(role: str, arrays: Arrays, names: list[str]) -> list[NDArray | None]:
    if isinstance(arrays, Mapping):
        return checked(role, [arrays.get(name) for name in names])
    if len(arrays) != len(names):
        raise ValueError(f"{role} needs an item for each of {names}, got {len(arrays)}")
    return checked(role, arrays)


def required(role: str, arrays: Arrays, names: list[str]) -> list[NDArray]:
    ordered = in_order(role, arrays, names)
    if missing := [name for name, array in zip(names, ordered, strict=True) if array is None]:
        raise ValueError(f"{role} has no array for {', '.join(missing)}")
    return [array for array in ordered if array is not None]


def checked(role: str, arrays: Sequence[NDArray | None]) -> list[NDArray | None]:
    for array in arrays:
        if not isinstance(array, NDArray | None):
            raise TypeError(f"{role} must hold NDArrays, got {type(array).__name__}")
    return list(arrays)


def check_known(name: str, arrays: Mapping[str, NDArray], kind: str) -> None:
    if name not in arrays:
        raise ValueError(f"there is no {kind} {name!r}; the graph has {list(arrays)}")


def check_shape(name: str, bound: NDArray, value: Any) -> None:
    if not hasattr(value, "shape"):
        raise TypeError(f"{name!r} must be an NDArray or a NumPy array, got {type(value).__name__}")
    if value.shape != bound.shape:
        raise MXNetError(f"{name!r} is bound with shape {bound.shape}, got {value.shape}")


def refuse_shared_gradients(names: list[str], gradients: list[NDArray | None]) -> None:
    seen = set()
    for name, gradient in zip(names, gradients, strict=True):
        if gradient is not None and (name, id(gradient)) in seen:
            raise MXNetError(f"two variables are named {name!r}; make one, and use it twice")
        seen.add((name, id(gradient)))
