"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Index, Optimizer, register


@register
class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum.

        velocity = momentum * velocity - lr * (clip(rescale_grad * grad) + wd * weight)
        weight += velocity

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores, in the weight
    and in its state. Other arguments are those of `Optimizer`.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum
        self.lazy_update = lazy_update

    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        if self.momentum == 0:
            return None
        return nd.zeros(weight.shape, weight.context, weight.dtype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray | None) -> None:
        attrs = self._begin_step(index, self.lazy_update)
        if state is None:
            nd.sgd_update(weight, grad, out=weight, **attrs)
        else:
            nd.sgd_mom_update(weight, grad, state, out=weight, momentum=self.momentum, **attrs)

    def update_multi_precision(
        self, index: Index, weight: NDArray, grad: NDArray, state: Any
    ) -> None:
        is_fusable = self._needs_float32_copy(weight) and grad.dtype == weight.dtype
        # The fused operators would pass over a subclass's own `update`.
        if not is_fusable or type(self).update is not SGD.update:
            super().update_multi_precision(index, weight, grad, state)
            return
        copy, velocity = state
        attrs: dict[str, Any] = self._begin_step(index, self.lazy_update) | {"out": weight}
        if velocity is None:
            nd.mp_sgd_update(weight, grad, copy, **attrs)
        else:
            nd.mp_sgd_mom_update(weight, grad, velocity, copy, momentum=self.momentum, **attrs)
