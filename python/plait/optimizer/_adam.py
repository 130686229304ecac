"""Adam and its kin. Each also takes the arguments of `Optimizer`."""

import math
from typing import Any

from ..ndarray import NDArray
from ._base import Index, register
from ._fused import Attrs, FusedOptimizer, check_fractions, zeros_for


class MomentsOptimizer(FusedOptimizer):
    """Its state is two running statistics, which keep the shares `beta1` and `beta2`."""

    def __init__(self, beta1: float, beta2: float, **kwargs: Any) -> None:
        check_fractions(beta1=beta1, beta2=beta2)
        super().__init__(**kwargs)
        self.beta1 = beta1
        self.beta2 = beta2

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        return zeros_for(weight), zeros_for(weight)

    def _shared_attrs(self, index: Index) -> Attrs:
        return super()._shared_attrs(index) | {"beta1": self.beta1, "beta2": self.beta2}


@register
class Adam(MomentsOptimizer):
    """Adam, after Kingma and Ba (2015). Update number `t` is:

        g = clip(rescale_grad * grad + wd * weight)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        weight -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * mean / (sqrt(var) + epsilon)

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores, in the weight
    and in its state.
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
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.lazy_update = lazy_update

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        t = self._index_update_count[index]
        attrs["lr"] *= math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        attrs["epsilon"] = self.epsilon
        if not self.lazy_update:
            attrs["lazy_update"] = False
        return "adam"


@register
class Adamax(MomentsOptimizer):
    """`Adam` with a fading maximum in the place of `var`.

        peak = max(beta2 * peak, abs(g))
        weight -= lr / (1 - beta1**t) * mean / peak

    An element whose `peak` is 0 stays as it is.
    """

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        attrs["lr"] /= 1 - self.beta1 ** self._index_update_count[index]
        return "adamax"


@register
class Nadam(MomentsOptimizer):
    """`Adam` with Nesterov's momentum, after Dozat (2016).

        mu(t) = beta1 * (1 - 0.96**(t * schedule_decay) / 2)
        m_schedule *= mu(t)
        ahead = (1 - mu(t)) * g / (1 - m_schedule) + mu(t + 1) * mean / (1 - m_schedule * mu(t + 1))
        weight -= lr * ahead / (sqrt(var / (1 - beta2**t)) + epsilon)

    As in MXNet, all the weights share `m_schedule`, and the update of each moves it.
    """

    _progress = ("m_schedule",)

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.schedule_decay = schedule_decay
        self.m_schedule = 1.0

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        t = self._index_update_count[index]
        now, later = (self.beta1 * (1 - 0.96 ** (n * self.schedule_decay) / 2) for n in (t, t + 1))
        self.m_schedule *= now
        attrs["grad_share"] = (1 - now) / (1 - self.m_schedule)
        attrs["mean_share"] = later / (1 - self.m_schedule * later)
        attrs.update(epsilon=self.epsilon, t=t)
        return "nadam"


@register
class FTML(MomentsOptimizer):
    """Follow the Moving Leader, after Zheng and Kwok (2017). `nd.ftml_update` has the formula."""

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        return tuple(zeros_for(weight) for _ in range(3))

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        attrs["clip_grad"] = attrs.pop("clip_gradient", -1)
        attrs.update(epsilon=self.epsilon, t=self._index_update_count[index])
        return "ftml"
