"""Optimizers whose whole step is one update operator."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, TypeAlias

from .. import _core
from .. import ndarray as nd
from .._operators import Operator, operator_named
from ..ndarray import NDArray
from ..ndarray._call import call
from ._base import Index, Optimizer

Attrs: TypeAlias = dict[str, Any]


class FusedOptimizer(Optimizer):
    """A subclass names its rule, and gets its operator's plain, mixed and lazy forms."""

    #: Whether the state in multi-precision is (state, float32 copy), and not the other way round.
    _keeps_copy_last: ClassVar[bool] = False

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        self._step(index, weight, grad, state, None)

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        state = super().create_state_multi_precision(index, weight)
        return state[::-1] if self._keeps_copy_last and self._needs_float32_copy(weight) else state

    def update_multi_precision(
        self, index: Index, weight: NDArray, grad: NDArray, state: Any
    ) -> None:
        if not self._needs_float32_copy(weight):
            self.update(index, weight, grad, state)
            return
        copy, inner_state = state[::-1] if self._keeps_copy_last else state
        # The mixed form would pass over a subclass's own `update`.
        if grad._dtype == weight._dtype and type(self).update is FusedOptimizer.update:
            self._step(index, weight, grad, inner_state, copy)
        else:
            super().update_multi_precision(index, weight, grad, (copy, inner_state))

    def _rule(self, index: Index, state: Any, attrs: Attrs) -> str:
        """Completes `attrs`, and names the rule as its operator does: "adam" for `adam_update`."""
        raise NotImplementedError

    def _step(
        self, index: Index, weight: NDArray, grad: NDArray, state: Any, copy: NDArray | None
    ) -> None:
        self._update_count(index)
        attrs = self._shared_attrs(index)
        apply_rule(self._rule(index, state, attrs), weight, grad, state, copy, attrs)

    def _shared_attrs(self, index: Index) -> Attrs:
        attrs = {
            "lr": self._get_lr(index),
            "wd": self._get_wd(index),
            "rescale_grad": self.rescale_grad,
        }
        if self.clip_gradient:
            attrs["clip_gradient"] = self.clip_gradient
        return attrs


def apply_rule(
    rule: str, weight: NDArray, grad: NDArray, state: Any, copy: NDArray | None, attrs: Attrs
) -> None:
    """Changes `weight`, `state` and any float32 `copy` in place."""
    states = state if isinstance(state, (tuple, list)) else (state,)
    inputs = tuple(x for x in (weight, grad, *states, copy) if x is not None)
    call(_operator_of(rule, is_mixed=copy is not None), inputs, attrs | {"out": weight})


@functools.cache
def _operator_of(rule: str, is_mixed: bool) -> Operator:
    """The forms that MXNet lacks are internal."""
    many, multi, base = rule.rpartition("multi_")
    name = f"{many}{multi}{'mp_' * is_mixed}{base}_update"
    return operator_named(name if name in _core.operator_names() else f"_{name}")


def zeros_for(weight: NDArray) -> NDArray:
    """Dense even for a row-sparse weight, so that a lazy update finds any row at once."""
    return nd.zeros(weight.shape, weight.context, weight._dtype)


def check_fractions(**fractions: float) -> None:
    if not all(0 <= value < 1 for value in fractions.values()):
        names, values = " and ".join(fractions), " and ".join(map(str, fractions.values()))
        raise ValueError(f"{names} must lie in [0, 1), got {values}")
