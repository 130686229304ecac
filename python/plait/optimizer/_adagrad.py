"""AdaGrad."""

from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Index, Optimizer, register


@register
class AdaGrad(Optimizer):
    """AdaGrad, after Duchi, Hazan and Singer (2011).

        g = clip(rescale_grad * grad)
        history += g**2
        weight -= lr * (g / sqrt(history + eps) + wd * weight)

    A row-sparse gradient changes only the rows that it stores. Other arguments are those of
    `Optimizer`.
    """

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        return nd.zeros(weight.shape, weight.context, weight.dtype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray) -> None:
        attrs = self._begin_step(index) | {"epsilon": self.float_stable_eps}
        nd.sparse.adagrad_update(weight, grad, state, out=weight, **attrs)
