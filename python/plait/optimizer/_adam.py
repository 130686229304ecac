"""Adam."""

import math
from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Index, Optimizer, register


@register
class Adam(Optimizer):
    """Adam, after Kingma and Ba (2015). Update number `t` is:

        g = clip(rescale_grad * grad + wd * weight)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        weight -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * mean / (sqrt(var) + epsilon)

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores, in the weight
    and in its state. Other arguments are those of `Optimizer`.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
            raise ValueError(f"beta1 and beta2 must lie in [0, 1), got {beta1} and {beta2}")
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1 = beta1
        self.beta2 = beta2
        self.epsilon = epsilon
        self.lazy_update = lazy_update

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        mean, var = (nd.zeros(weight.shape, weight.context, weight.dtype) for _ in range(2))
        return mean, var

    def update(
        self, index: Index, weight: NDArray, grad: NDArray, state: tuple[NDArray, NDArray]
    ) -> None:
        attrs = self._begin_step(index, self.lazy_update)
        t = self._index_update_count[index]
        attrs["lr"] *= math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        attrs.update(beta1=self.beta1, beta2=self.beta2, epsilon=self.epsilon)
        nd.adam_update(weight, grad, *state, out=weight, **attrs)
