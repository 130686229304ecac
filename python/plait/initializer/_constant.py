"""Initializers that fill weights with given values."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..ndarray import NDArray
from ._base import Initializer, register, registry


@registry.add_with_aliases("zeros")
class Zero(Initializer):
    """Sets weights to 0."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = 0


@registry.add_with_aliases("ones")
class One(Initializer):
    """Sets weights to 1."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = 1


@register
class Constant(Initializer):
    """Sets weights to `value`: a number, or an array that broadcasts to their shape."""

    def __init__(self, value: NDArray | ArrayLike) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        value = self.value.asnumpy() if isinstance(self.value, NDArray) else np.asarray(self.value)
        try:
            arr[:] = np.broadcast_to(value, arr.shape)
        except ValueError:
            raise ValueError(
                f"a constant of shape {value.shape} cannot fill {name!r}, of shape {arr.shape}"
            ) from None


@register
class Bilinear(Initializer):
    """Makes each square filter of a deconvolution one that interpolates bilinearly."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if len(arr.shape) != 4:
            raise ValueError(f"Bilinear needs 4 axes, but {name!r} has shape {arr.shape}")
        height, width = arr.shape[2:]
        scale = (width + 1) // 2
        peak = scale - (1 + scale % 2) / 2
        down, across = (1 - np.abs(np.arange(n) - peak) / scale for n in (height, width))
        arr[:] = np.broadcast_to(np.outer(down, across), arr.shape)
