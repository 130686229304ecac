"""`contrib`'s forms of the AdamW operators, which take a plain number for `rescale_grad`."""

from __future__ import annotations

from typing import Any

from . import _internal
from ._functions import full
from .symbol import Symbol

__all__ = ["adamw_update", "mp_adamw_update"]


def adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    rescale_grad: Symbol | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """A step of Adam with decoupled weight decay, as `nd.contrib.adamw_update` describes it."""
    inputs = weight, grad, mean, var, _as_symbol(rescale_grad)
    attrs = lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return _internal._adamw_update(*inputs, *attrs, name=name, **kwargs)


def mp_adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    weight32: Symbol,
    rescale_grad: Symbol | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """`adamw_update`, worked out on the float32 copy `weight32`."""
    inputs = weight, grad, mean, var, weight32, _as_symbol(rescale_grad)
    attrs = lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return _internal._mp_adamw_update(*inputs, *attrs, name=name, **kwargs)


def _as_symbol(number: Symbol | float) -> Symbol:
    return number if isinstance(number, Symbol) else full((1,), number)
