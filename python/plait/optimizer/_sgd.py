"""Gradient descent and its close kin. Each also takes the arguments of `Optimizer`."""

from __future__ import annotations

import math
from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Index, Optimizer, register
from ._fused import Attrs, FusedOptimizer, apply_rule, zeros_for


class MomentumOptimizer(FusedOptimizer):
    """Its state is a velocity, or None if `momentum` is 0."""

    momentum: float

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_for(weight) if self.momentum else None

    def _with_momentum(self, rule: str, velocity: NDArray | None, attrs: Attrs) -> str:
        if velocity is None:
            return rule
        attrs["momentum"] = self.momentum
        return f"{rule}_mom"


@register
class SGD(MomentumOptimizer):
    """Stochastic gradient descent, with optional momentum.

        velocity = momentum * velocity - lr * (clip(rescale_grad * grad) + wd * weight)
        weight += velocity

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores, in the weight
    and in its state.
    """

    _keeps_copy_last = True

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum
        self.lazy_update = lazy_update

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        if not self.lazy_update:
            attrs["lazy_update"] = False
        return self._with_momentum("sgd", state, attrs)


@register
class ccSGD(SGD):
    """An old name of `SGD`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)


@register
class NAG(MomentumOptimizer):
    """Gradient descent with Nesterov's momentum, which looks one step ahead.

        g = clip(rescale_grad * grad)
        weight += momentum**2 * velocity - (1 + momentum) * lr * (g + wd * weight)
        velocity = momentum * velocity - lr * (g + wd * weight)

    As in MXNet, the last line sees the new weight.
    """

    _keeps_copy_last = True

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        return "sgd" if state is None else self._with_momentum("late_nag", state, attrs)


@register
class Signum(MomentumOptimizer):
    """Steps by the sign of the gradient's running mean, after Bernstein et al. (2018).

        mean = momentum * mean - (1 - momentum) * (clip(rescale_grad * grad) + wd * weight)
        weight += lr * (sign(mean) - wd_lh * weight)

    With no momentum, `weight -= lr * (sign(grad) + (wd + wd_lh) * weight)`.
    """

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum = momentum
        self.wd_lh = wd_lh

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        if state is None:
            attrs["wd"] += self.wd_lh
            return "signsgd"
        attrs.update(momentum=self.momentum, wd_lh=self.wd_lh)
        return "signum"


@register
class DCASGD(MomentumOptimizer):
    """Gradient descent that compensates for delay, after Zheng et al. (2017).

    It is `SGD` with `lamda * g * g * (weight - previous)` added to the clipped gradient `g`, where
    `previous` is the weight before the last step.
    """

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum
        self.lamda = lamda

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return super().create_state(index, weight), weight.tostype("default").copy()

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        attrs["lamda"] = self.lamda
        return self._with_momentum("dcasgd", state[0], attrs)


@register
class SGLD(FusedOptimizer):
    """Stochastic gradient Langevin dynamics, after Welling and Teh (2011).

    It takes half a step of `SGD`, and adds normal noise whose variance is the learning rate.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def _step(
        self, index: Index, weight: NDArray, grad: NDArray, state: Any, copy: NDArray | None
    ) -> None:
        self._update_count(index)
        attrs = self._shared_attrs(index)
        dtype = (weight if copy is None else copy)._dtype
        noise = nd.random.normal(0, math.sqrt(attrs["lr"]), weight.shape, dtype, weight.context)
        # As a velocity that is kept whole, the noise joins the step in the same pass.
        attrs.update(lr=attrs["lr"] / 2, momentum=1, lazy_update=False)
        apply_rule("sgd_mom", weight, grad, noise, copy, attrs)


@register
class Test(Optimizer):
    """Adds the rescaled gradient to the weight, and keeps a copy. It serves tests of stores."""

    __test__ = False  # Its name would have pytest collect it.

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        return zeros_for(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray) -> None:
        nd.sgd_update(weight, grad, lr=-self.rescale_grad, out=weight)
        state[:] = weight
