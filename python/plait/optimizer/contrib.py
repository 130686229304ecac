"""Optimizers that MXNet keeps apart as contributions."""

from __future__ import annotations

from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from ..ndarray.sparse import RowSparseNDArray
from ._base import Index, Optimizer, register

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Optimizer):
    """`AdaGrad` with one rate for each row of a matrix, so that a large table needs little state.

        g = clip(rescale_grad * grad)
        history += mean(g**2, axis=1, keepdims=True)
        weight -= lr * g / sqrt(history + eps)

    The work on a row-sparse gradient follows what it stores. There is no weight decay. Other
    arguments are those of `Optimizer`.
    """

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        if weight.ndim != 2:
            raise ValueError(f"GroupAdaGrad takes matrices, but {index!r} has shape {weight.shape}")
        return nd.zeros((len(weight), 1), weight.context, weight._dtype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray) -> None:
        if decay := self._get_wd(index):
            raise ValueError(f"GroupAdaGrad has no weight decay, but that of {index!r} is {decay}")
        self._update_count(index)
        if isinstance(grad, RowSparseNDArray):
            data, rows, _ = grad._parts
            history = nd._internal._take_rows(state, rows)
            direction = grad._with_data(self._direction(data, history))
            nd._internal._put(state, rows, history, out=state)
        else:
            direction = self._direction(grad, state)
        nd.sgd_update(weight, direction, lr=self._get_lr(index), out=weight)

    def _direction(self, grad: NDArray, history: NDArray) -> Any:
        """Adds to `history`."""
        g = grad * self.rescale_grad
        if self.clip_gradient:
            g = g.clip(-self.clip_gradient, self.clip_gradient)
        history += g.square().mean(axis=1, keepdims=True)
        return g / (history + self.float_stable_eps).sqrt()
