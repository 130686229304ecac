"""Learning rates that change with the number of updates."""

import bisect
import itertools
import math
from collections.abc import Sequence

__all__ = [
    "CosineScheduler",
    "FactorScheduler",
    "LRScheduler",
    "MultiFactorScheduler",
    "PolyScheduler",
]


class LRScheduler:
    """Maps the number of updates so far to a learning rate. Subclasses override `__call__`.

    For the first `warmup_steps` updates the rate climbs from `warmup_begin_lr` to `base_lr` if
    `warmup_mode` is "linear", and stays at `warmup_begin_lr` if it is "constant".
    """

    #: The attributes that change as training goes on.
    _progress: tuple[str, ...] = ("base_lr",)

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps must not be negative, got {warmup_steps}")
        if warmup_begin_lr > base_lr:
            raise ValueError(f"warmup_begin_lr, {warmup_begin_lr}, exceeds base_lr, {base_lr}")
        if warmup_mode not in ("linear", "constant"):
            raise ValueError(f"warmup_mode must be 'linear' or 'constant', got {warmup_mode!r}")
        self.base_lr = base_lr
        self.warmup_steps = warmup_steps
        self.warmup_begin_lr = warmup_begin_lr
        self.warmup_final_lr = base_lr
        self.warmup_mode = warmup_mode

    def __call__(self, num_update: int) -> float:
        """The rate for update number `num_update`, which never decreases between calls."""
        raise NotImplementedError(f"{type(self).__name__} must override __call__")

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate for an update within the warm-up."""
        if num_update >= self.warmup_steps:
            raise ValueError(f"update {num_update} is past the warm-up of {self.warmup_steps}")
        if self.warmup_mode == "constant":
            return self.warmup_begin_lr
        climb = self.warmup_final_lr - self.warmup_begin_lr
        return self.warmup_begin_lr + climb * num_update / self.warmup_steps


class _Staircase(LRScheduler):
    """Multiplies `base_lr` by `factor` at intervals, so `base_lr` is always the current rate."""

    factor: float
    _drops_taken = 0
    _progress = ("base_lr", "_drops_taken")

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        due = self._drops_before(num_update)
        if due > self._drops_taken:
            self.base_lr = self._limit(self.base_lr * self.factor ** (due - self._drops_taken))
            self._drops_taken = due
        return self.base_lr

    def _drops_before(self, num_update: int) -> int:
        raise NotImplementedError

    def _limit(self, rate: float) -> float:
        return rate


class FactorScheduler(_Staircase):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise ValueError(f"step must be at least 1, got {step}")
        self.step = step
        self.factor = _checked_factor(factor)
        self.stop_factor_lr = stop_factor_lr

    def _drops_before(self, num_update: int) -> int:
        return math.ceil(num_update / self.step) - 1

    def _limit(self, rate: float) -> float:
        return max(rate, self.stop_factor_lr)


class MultiFactorScheduler(_Staircase):
    """Multiplies the rate by `factor` after each update whose number is listed in `step`."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if not step or any(a >= b for a, b in itertools.pairwise([0, *step])):
            raise ValueError(f"step must list positive numbers in increasing order, got {step}")
        self.step = step
        self.factor = _checked_factor(factor)

    def _drops_before(self, num_update: int) -> int:
        return bisect.bisect_left(self.step, num_update)


class _Curve(LRScheduler):
    """Falls from the constructor's `base_lr` after the warm-up to `final_lr` at `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update <= warmup_steps:
            raise ValueError(f"max_update, {max_update}, must exceed warmup_steps, {warmup_steps}")
        self.base_lr_orig = base_lr
        self.max_update = max_update
        self.max_steps = max_update - warmup_steps
        self.final_lr = final_lr

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        progress = (num_update - self.warmup_steps) / self.max_steps
        height = self._height(min(progress, 1))
        self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * height
        return self.base_lr

    def _height(self, progress: float) -> float:
        """Goes from 1 to 0 as `progress` goes from 0 to 1."""
        raise NotImplementedError


class PolyScheduler(_Curve):
    """Falls from `base_lr` to `final_lr` at `max_update`, as a polynomial of degree `pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return math.pow(1 - progress, self.power)


class CosineScheduler(_Curve):
    """Falls from `base_lr` to `final_lr` at `max_update`, along half a period of a cosine."""

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


def _checked_factor(factor: float) -> float:
    if factor > 1:
        raise ValueError(f"factor must be at most 1, got {factor}")
    return factor
