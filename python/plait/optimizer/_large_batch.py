"""Optimizers for very large batches. Each also takes the arguments of `Optimizer`."""

from __future__ import annotations

from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from ._adam import MomentsOptimizer
from ._base import Index, register
from ._fused import Attrs, apply_rule
from ._sgd import SGD, MomentumOptimizer


@register
class LARS(SGD):
    """`SGD` with a rate for each layer, after You, Gitman and Ginsburg (2017).

    With `w` and `g` the norms of a weight and of its rescaled gradient, its rate is
    `lr * eta * w / (g + wd * w + eps)`, or `lr` if either is 0 or its name ends in `bias`, `gamma`
    or `beta`. By default only names that end in `_weight` decay.

    With `momentum_correction`, the first update after the rate changes scales the momentum by the
    same ratio.
    """

    _progress = ("cur_lr", "last_lr")
    _decayed = ("_weight",)

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, lazy_update, **kwargs)
        self.eta = eta
        self.eps = eps
        self.momentum_correction = momentum_correction
        self.cur_lr: float | None = None
        self.last_lr: float | None = None

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        rate = self.learning_rate
        self.last_lr, self.cur_lr = rate if self.cur_lr is None else self.cur_lr, rate
        rule = super()._rule(index, state, attrs)
        if state is not None and self.momentum_correction and self.last_lr:
            attrs["momentum"] *= rate / self.last_lr
        if self.idx2name.get(index, str(index)).endswith(("bias", "gamma", "beta")):
            return rule
        attrs.update(eta=self.eta, epsilon=self.eps)
        return rule.replace("sgd", "lars")


@register
class LAMB(MomentsOptimizer):
    """Moves along `Adam`'s direction by a share of the weight's norm, after You et al. (2020).

        direction = mean / (sqrt(var) + epsilon) + wd * weight
        weight -= lr * norm(weight) / norm(direction) * direction

    The ratio is 1 if either norm is 0, and the bounds limit what the weight's norm counts as. With
    `bias_correction`, `mean` and `var` allow for their start at 0.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound
        self.bias_correction = bias_correction

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        attrs.update(
            learning_rates=(attrs.pop("lr"),),
            wds=(attrs.pop("wd"),),
            step_count=(self._index_update_count[index],),
            epsilon=self.epsilon,
            lower_bound=self.lower_bound or -1,
            upper_bound=self.upper_bound or -1,
            bias_correction=self.bias_correction,
        )
        return "multi_lamb"  # The operator for many weights is the one that has both phases.


#: How far a warm-up has come, as a power of the share of its updates that are done.
_WARMUP_POWERS = {"linear": 1, "power2": 2, "sqrt": 0.5}


@register
class LBSGD(MomentumOptimizer):
    """`SGD` on the mean of every `batch_scale` gradients, at `batch_scale` times the rate.

    That multiple climbs from 1 over `warmup_epochs * updates_per_epoch` gradients, counted from
    `begin_epoch`, by the `warmup_strategy` "linear", "power2" or "sqrt". Under "lars" it is instead
    `w / sqrt(g**2 + wd * w**2)`, kept between 0.01 and 100, where `w` and `g` are the norms of the
    weight and of the mean gradient. `num_epochs` has no effect.
    """

    _progress = ("_sums",)

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        if warmup_strategy not in (strategies := (*_WARMUP_POWERS, "lars")):
            raise ValueError(
                f"warmup_strategy must be one of {strategies}, got {warmup_strategy!r}"
            )
        if batch_scale < 1 or batch_scale % 1:
            raise ValueError(f"batch_scale must be a whole number from 1, got {batch_scale}")
        super().__init__(multi_precision=multi_precision, **kwargs)
        self.momentum = momentum
        self.warmup_strategy = warmup_strategy
        self.warmup_epochs = warmup_epochs
        self.batch_scale = batch_scale
        self.updates_per_epoch = updates_per_epoch
        self.init_updates = begin_epoch * updates_per_epoch
        self.num_epochs = num_epochs
        #: The gradients that have come since each weight's last step, added up.
        self._sums: dict[Index, NDArray] = {}

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        attrs = self._shared_attrs(index)  # As in MXNet, a schedule sees the count from before.
        self._update_count(index)
        seen = self.init_updates + self._index_update_count[index] - self.begin_num_update
        total = self._sums.pop(index, None)
        total = grad if total is None else grad + total.as_in_context(grad.context)
        if seen % self.batch_scale:
            self._sums[index] = grad.copy() if total is grad else total
            return

        attrs["rescale_grad"] /= self.batch_scale
        rule = self._with_momentum("sgd", state, attrs)
        if self.warmup_strategy != "lars":
            attrs["lr"] *= self._warmup_multiple(seen)
            apply_rule(rule, weight, total, state, None, attrs)
            return
        rate, decay = attrs.pop("lr"), attrs.pop("wd")
        rates = rate * self._lars_multiple(weight, total, decay)
        inputs = state, rates, nd.full(1, decay, weight.context)
        apply_rule(f"preloaded_multi_{rule}", weight, total, inputs, None, attrs)

    def _warmup_multiple(self, seen: int) -> float:
        length = self.warmup_epochs * self.updates_per_epoch
        done = seen / length if seen < length else 1
        return float(1 + (self.batch_scale - 1) * done ** _WARMUP_POWERS[self.warmup_strategy])

    def _lars_multiple(self, weight: NDArray, total: NDArray, decay: float) -> Any:
        w2, g2 = (nd.multi_sum_sq(x, num_arrays=1) for x in (weight, total))
        return (w2 / (g2 / self.batch_scale**2 + decay * w2 + 1e-18)).sqrt().clip(0.01, 100)
