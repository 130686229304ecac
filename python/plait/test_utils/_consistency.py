# ruff: noqa: NPY002
"""Runs of one network on several devices or dtypes, and its speed."""

import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._dtype import DTypeLike
from .._requests import Requests
from ..context import Context, current_context
from ..executor import Executor
from ..ndarray import NDArray, array, waitall
from ..symbol import Symbol
from ._compare import Tolerance, assert_almost_equal

__all__ = ["check_consistency", "check_speed"]


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Requests = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: DTypeLike = np.float64,
) -> Mapping[str, Any]:
    """Fails unless the outputs and gradients agree in all the settings of `ctx_list`.

    A setting is the keywords of `simple_bind`, and `sym` may hold a symbol for each. Arguments not
    in `arg_params` are random, of size `scale`, and states not in `aux_params` are 0. Unless
    `ground_truth` is given, it is what the most precise setting computes, by the name of the output
    or the argument. That is returned. Without `raise_on_err`, a difference is a warning.
    """
    if len(ctx_list) < 2:
        raise AssertionError(f"there must be two settings or more to compare, got {len(ctx_list)}")
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else sym
    executors = [
        symbol.simple_bind(grad_req=grad_req, **setting)
        for symbol, setting in zip(symbols, ctx_list, strict=True)
    ]
    output_names = symbols[0].list_outputs()
    widths = [np.dtype(executor.outputs[0].dtype).itemsize for executor in executors]
    most_precise = widths.index(max(widths))

    def draw(shape: tuple[int, ...]) -> Any:
        unit = np.random.uniform(-1, 1, shape) if use_uniform else np.random.normal(size=shape)
        return (scale * unit).astype(rand_type)

    values = {name: draw(x.shape) for name, x in executors[0].arg_dict.items()}
    values |= {**(arg_params or {}), **(aux_params or {})}
    for executor in executors:
        for name, bound in (executor.arg_dict | executor.aux_dict).items():
            bound[:] = values.get(name, 0)

    def compare(results: list[dict[str, NDArray]], mode: str) -> Mapping[str, Any]:
        truth = ground_truth or results[most_precise]
        for i, result in enumerate(results):
            for name, actual in result.items():
                labels = f"{name} of setting {i} in {mode}", "the ground truth"
                try:
                    assert_almost_equal(actual, truth[name], rtol, atol, labels, equal_nan)
                except AssertionError as error:
                    if raise_on_err:
                        raise
                    warnings.warn(str(error), stacklevel=3)
        return truth

    outputs = [dict(zip(output_names, x.forward(), strict=True)) for x in executors]
    truth = compare(outputs, "inference")
    if grad_req == "null":
        return truth
    # Every dtype holds these exactly.
    heads = [np.random.randint(-8, 9, y.shape) / 8 for y in executors[0].outputs]
    return compare([_train(executor, output_names, heads) for executor in executors], "training")


def _train(executor: Executor, output_names: list[str], heads: list[Any]) -> dict[str, NDArray]:
    outputs = executor.forward(is_train=True)
    executor.backward([array(dy, y.context, y.dtype) for y, dy in zip(outputs, heads, strict=True)])
    gradients = {name: x for name, x in executor.grad_dict.items() if x is not None}
    return dict(zip(output_names, outputs, strict=True)) | gradients


def check_speed(
    sym: Symbol,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Requests | None = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The mean seconds of `N` passes: "whole" is forward and backward, "forward" is inference.

    The arguments are those in `location`, or else random, of the shapes given by keyword.
    """
    if typ not in ("whole", "forward"):
        raise ValueError(f"typ must be 'whole' or 'forward', got {typ!r}")
    trains = typ == "whole"
    shapes = kwargs | {name: value.shape for name, value in (location or {}).items()}
    requests = (grad_req or "write") if trains else "null"
    executor = sym.simple_bind(ctx or current_context(), requests, **shapes)
    for name, bound in executor.arg_dict.items():
        bound[:] = (location or {}).get(name, np.random.normal(size=bound.shape))

    def run(passes: int) -> float:
        start = time.perf_counter()
        for _ in range(passes):
            executor.forward(is_train=trains)
            if trains:
                executor.backward()
        waitall()
        return (time.perf_counter() - start) / passes

    run(1)  # The first pass prepares the others.
    return run(N)
