"""Optimizers that divide by the gradient's past size. Each also takes `Optimizer`'s arguments."""

from __future__ import annotations

from typing import Any

from ..ndarray import NDArray
from ._base import Index, register
from ._fused import Attrs, FusedOptimizer, zeros_for


@register
class AdaGrad(FusedOptimizer):
    """AdaGrad, after Duchi, Hazan and Singer (2011).

        g = clip(rescale_grad * grad)
        history += g**2
        weight -= lr * (g / sqrt(history + eps) + wd * weight)

    A row-sparse gradient changes only the rows that it stores.
    """

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        return zeros_for(weight)

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        attrs["epsilon"] = self.float_stable_eps
        return "sparse_adagrad"


@register
class AdaDelta(FusedOptimizer):
    """AdaDelta, after Zeiler (2012). It uses no learning rate.

    g = clip(rescale_grad * grad)
    var = rho * var + (1 - rho) * g**2
    delta = g * sqrt((acc + epsilon) / (var + epsilon))
    acc = rho * acc + (1 - rho) * delta**2
    weight -= delta + wd * weight
    """

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho = rho
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        return zeros_for(weight), zeros_for(weight)

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        del attrs["lr"]
        attrs.update(rho=self.rho, epsilon=self.epsilon)
        return "adadelta"


@register
class RMSProp(FusedOptimizer):
    """RMSProp, after Tieleman and Hinton (2012), or if `centered`, after Graves (2013).

        g = clip(rescale_grad * grad + wd * weight)
        n = gamma1 * n + (1 - gamma1) * g**2
        weight -= lr * g / sqrt(n + epsilon)

    The centred form takes the square of the running mean of `g` from `n`, and has the momentum
    `gamma2`. `clip_weights` limits the magnitude of each new element.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1 = gamma1
        self.gamma2 = gamma2
        self.epsilon = epsilon
        self.centered = centered
        self.clip_weights = clip_weights

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        return tuple(zeros_for(weight) for _ in range(3 if self.centered else 1))

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        attrs.update(gamma1=self.gamma1, epsilon=self.epsilon, clip_weights=self.clip_weights or -1)
        if not self.centered:
            return "rmsprop"
        attrs["gamma2"] = self.gamma2
        return "rmspropalex"


@register
class Ftrl(FusedOptimizer):
    """Follow the Regularised Leader, after McMahan et al. (2013). See `nd.ftrl_update`.

    The L1 penalty `lamda1` sets weak weights to exactly 0. A row-sparse gradient changes only the
    rows that it stores.
    """

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.lr = learning_rate  # As in MXNet, a scheduler keeps its own `base_lr`.
        self.lamda1 = lamda1
        self.beta = beta

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        return zeros_for(weight), zeros_for(weight)

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        attrs.update(lamda1=self.lamda1, beta=self.beta)
        return "ftrl"
