"""`contrib`'s forms of the AdamW and LAMB operators, which take lists and plain numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _internal
from ._functions import full
from .ndarray import NDArray

__all__ = [
    "adamw_update",
    "mp_adamw_update",
    "multi_adamw_update",
    "multi_lamb_update",
    "multi_mp_adamw_update",
    "multi_mp_lamb_update",
]


def adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """A step of Adam with decoupled weight decay. `mean` and `var` change in place.

    The result is `weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`. If
    `rescale_grad` is 0, infinite or NaN, nothing changes.
    """
    inputs = weight, grad, mean, var, _beside(weight, rescale_grad)
    attrs = lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return _internal._adamw_update(*inputs, *attrs, out=out, name=name, **kwargs)


def mp_adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """`adamw_update`, worked out on the float32 copy `weight32`, which changes in place."""
    inputs = weight, grad, mean, var, weight32, _beside(weight, rescale_grad)
    attrs = lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return _internal._mp_adamw_update(*inputs, *attrs, out=out, name=name, **kwargs)


def multi_adamw_update(
    weights: Sequence[NDArray],
    grads: Sequence[NDArray],
    mean: Sequence[NDArray],
    var: Sequence[NDArray],
    rescale_grad: NDArray | float,
    lrs: Sequence[float],
    wds: Sequence[float],
    etas: Sequence[float],
    out: Sequence[NDArray] | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`adamw_update` for several weights in one call. `size`, if given, is their number."""
    inputs = *_interleave(weights, grads, mean, var), _beside(weights[0], rescale_grad)
    attrs: dict[str, Any] = {
        "lrs": lrs,
        "wds": wds,
        "etas": etas,
        "num_weights": size or len(weights),
    }
    return _internal._multi_adamw_update(*inputs, **attrs, out=out, name=name, **kwargs)


def multi_mp_adamw_update(
    weights: Sequence[NDArray],
    grads: Sequence[NDArray],
    mean: Sequence[NDArray],
    var: Sequence[NDArray],
    weights32: Sequence[NDArray],
    rescale_grad: NDArray | float,
    lrs: Sequence[float],
    wds: Sequence[float],
    etas: Sequence[float],
    out: Sequence[NDArray] | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`mp_adamw_update` for several weights in one call. `size`, if given, is their number."""
    inputs = *_interleave(weights, grads, mean, var, weights32), _beside(weights[0], rescale_grad)
    attrs: dict[str, Any] = {
        "lrs": lrs,
        "wds": wds,
        "etas": etas,
        "num_weights": size or len(weights),
    }
    return _internal._multi_mp_adamw_update(*inputs, **attrs, out=out, name=name, **kwargs)


def multi_lamb_update(
    weights: Sequence[NDArray],
    grads: Sequence[NDArray],
    mean: Sequence[NDArray],
    var: Sequence[NDArray],
    step_count: Sequence[int],
    lrs: Sequence[float],
    wds: Sequence[float],
    out: Sequence[NDArray] | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """A whole step of LAMB for several weights. `mean` and `var` change in place.

    `kwargs` are the attributes of `lamb_update_phase1` and `lamb_update_phase2` that all share.
    """
    inputs = _interleave(weights, grads, mean, var)
    attrs: dict[str, Any] = {"learning_rates": lrs, "wds": wds, "step_count": step_count}
    return _internal._multi_lamb_update(
        *inputs, **attrs, num_tensors=num_tensors or len(weights), out=out, **kwargs
    )


def multi_mp_lamb_update(
    weights: Sequence[NDArray],
    grads: Sequence[NDArray],
    mean: Sequence[NDArray],
    var: Sequence[NDArray],
    weights32: Sequence[NDArray],
    step_count: Sequence[int],
    lrs: Sequence[float],
    wds: Sequence[float],
    out: Sequence[NDArray] | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """`multi_lamb_update`, worked out on the float32 copies `weights32`, which change in place."""
    inputs = _interleave(weights, grads, mean, var, weights32)
    attrs: dict[str, Any] = {"learning_rates": lrs, "wds": wds, "step_count": step_count}
    return _internal._multi_mp_lamb_update(
        *inputs, **attrs, num_tensors=num_tensors or len(weights), out=out, **kwargs
    )


def _beside(weight: NDArray, number: NDArray | float) -> NDArray:
    if isinstance(number, NDArray):
        return number.as_in_context(weight.context)
    return full((1,), number, weight.context)


def _interleave(*lists: Sequence[NDArray]) -> list[NDArray]:
    lengths = [len(arrays) for arrays in lists]
    if len(set(lengths)) > 1 or 0 in lengths:
        raise ValueError(f"the lists of arrays must be equally long and not empty, got {lengths}")
    return [array for group in zip(*lists, strict=True) for array in group]
