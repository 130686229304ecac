"""What optimizers share: update counts, and each parameter's learning rate and weight decay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from .._registry import Class, Registry
from .._warnings import warn
from ..lr_scheduler import LRScheduler
from ..ndarray import NDArray
from ..symbol import Symbol

# Identifies a parameter: by its position in a module, or by its name.
Index: TypeAlias = int | str

_DEFAULT_LEARNING_RATE = 0.01


class Optimizer:
    """The base of optimizers. A subclass overrides `update`, and `create_state` if it keeps any.

    Its `update` calls `_update_count(index)`, then reads `_get_lr(index)` and `_get_wd(index)`.

    Args:
        rescale_grad: Multiplies every gradient; usually 1 / batch size.
        param_idx2name: Names the parameters, so that multipliers can be set by name.
        wd: Weight decay. Named parameters get it only if they end in `_weight` or `_gamma`.
        clip_gradient: Limits each element of a rescaled gradient to this magnitude.
        learning_rate: 0.01 by default. If given, it becomes the scheduler's `base_lr`.
        lr_scheduler: Gives the learning rate for each update.
        sym: The network, whose variables may have `lr_mult` and `wd_mult` attributes.
        begin_num_update: The number of updates already made, when training resumes.
        multi_precision: Updates 16-bit weights through a float32 copy.
        param_dict: Objects whose `lr_mult` and `wd_mult` override all others, by index.
    """

    #: The classes that `create` knows, by their names in lower case.
    opt_registry: ClassVar[dict[str, type[Optimizer]]]
    #: The attributes, other than the counts of updates, that change as training goes on.
    _progress: ClassVar[tuple[str, ...]] = ()
    #: The endings of the names that get weight decay by default.
    _decayed: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: LRScheduler | None = None,
        sym: Symbol | None = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Index, Any] | None = None,
    ) -> None:
        if lr_scheduler is not None and learning_rate is not None:
            _set_base_lr(lr_scheduler, learning_rate)
        self.lr = _DEFAULT_LEARNING_RATE if learning_rate is None else learning_rate
        self.lr_scheduler = lr_scheduler
        self.wd = wd
        self.rescale_grad = rescale_grad
        self.clip_gradient = clip_gradient
        self.multi_precision = multi_precision
        self.begin_num_update = begin_num_update
        self.num_update = begin_num_update
        self.idx2name: dict[Index, str] = dict(param_idx2name or {})
        self.param_dict = param_dict or {}
        self._index_update_count: dict[Index, int] = {}
        self._variable_attrs = {} if sym is None else _variable_attrs(sym)
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: Class) -> Class:
        """A class decorator that lets `create` and `Module.fit` name an optimizer."""
        return _registry.add(klass)

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Optimizer:
        """Builds the optimizer whose class has this name, in any case."""
        return _registry.create(name, **kwargs)

    @property
    def learning_rate(self) -> float:
        """The current rate, before any parameter's multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Sets the rate of an optimizer that has no scheduler."""
        if self.lr_scheduler is not None:
            raise UserWarning("the learning rate cannot be set while lr_scheduler decides it")
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: Mapping[Index, float]) -> None:
        """Sets learning-rate multipliers by name or index, over those of the variables."""
        self.lr_mult = {**self._declared("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Index, float]) -> None:
        """Sets weight-decay multipliers by name or index, over those of the variables."""
        exempt: dict[Index, float] = {
            name: 0.0 for name in self.idx2name.values() if not name.endswith(self._decayed)
        }
        self.wd_mult = {**exempt, **self._declared("__wd_mult__"), **args_wd_mult}

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """Makes what `update` keeps for one parameter between steps."""
        return None

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Takes one step, changing `weight` and `state` in place."""
        raise NotImplementedError(f"{type(self).__name__} must override update")

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """Makes the state for `update_multi_precision`."""
        if not self._needs_float32_copy(weight):
            return self.create_state(index, weight)
        copy = weight.astype(np.float32)
        return copy, self.create_state(index, copy)

    def update_multi_precision(
        self, index: Index, weight: NDArray, grad: NDArray, state: Any
    ) -> None:
        """Takes one step, through a float32 copy where `multi_precision` asks for one."""
        if self._needs_float32_copy(weight):
            copy, inner_state = state
            self.update(index, copy, grad.astype(np.float32), inner_state)
            weight[:] = copy.astype(weight.dtype)
        else:
            self.update(index, weight, grad, state)

    def _update_count(self, index: Index | list[Index] | tuple[Index, ...]) -> None:
        for each in index if isinstance(index, (list, tuple)) else [index]:
            count = self._index_update_count.get(each, self.begin_num_update) + 1
            self._index_update_count[each] = count
            self.num_update = max(self.num_update, count)

    def _get_lr(self, index: Index) -> float:
        if index in self.param_dict:
            return self.learning_rate * float(self.param_dict[index].lr_mult)
        return self.learning_rate * self._multiplier(self.lr_mult, index)

    def _get_wd(self, index: Index) -> float:
        if index in self.param_dict:
            return self.wd * float(self.param_dict[index].wd_mult)
        return self.wd * self._multiplier(self.wd_mult, index)

    def _get_lrs(self, indices: Sequence[Index]) -> list[float]:
        return [self._get_lr(index) for index in indices]

    def _get_wds(self, indices: Sequence[Index]) -> list[float]:
        return [self._get_wd(index) for index in indices]

    def _multiplier(self, multipliers: Mapping[Index, float], index: Index) -> float:
        key = index if index in multipliers else self.idx2name.get(index, index)
        return multipliers.get(key, 1.0)

    def _declared(self, key: str) -> dict[Index, float]:
        """The multipliers that variables hold in their attribute `key`."""
        variables = self._variable_attrs.items()
        return {name: float(attrs[key]) for name, attrs in variables if key in attrs}

    def _needs_float32_copy(self, weight: NDArray) -> bool:
        return self.multi_precision and weight._dtype in ("float16", "bfloat16")


_registry = Registry("optimizer", Optimizer)
Optimizer.opt_registry = _registry.classes
register = Optimizer.register
create = Optimizer.create_optimizer


def _set_base_lr(scheduler: LRScheduler, learning_rate: float) -> None:
    if scheduler.base_lr != learning_rate:
        warn(
            f"the optimizer's learning_rate is {learning_rate} but its scheduler's base_lr is"
            f" {scheduler.base_lr}; pass the same value to both".encode()
        )
    scheduler.base_lr = learning_rate


def _variable_attrs(sym: Symbol) -> dict[str, Mapping[str, str]]:
    attrs = sym.attr_dict()
    return {name: attrs[name] for name in sym.list_arguments() if name in attrs}
