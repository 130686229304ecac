# ruff: noqa: NPY002
"""Checks of a symbol's outputs and gradients.

A `location` holds the arguments' values, in order or by name. NumPy arrays are converted to
`dtype`, or keep their own if that is "asnumpy".
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .._dtype import DTypeLike
from .._requests import Requests, requests_by_name
from ..base import MXNetError
from ..context import Context, current_context
from ..executor import Executor
from ..ndarray import NDArray, array
from ..symbol import Symbol
from ._compare import Tolerance, assert_almost_equal, to_numpy
from ._settings import default_numeric_eps

__all__ = [
    "check_numeric_gradient",
    "check_symbolic_backward",
    "check_symbolic_forward",
    "numeric_grad",
    "simple_forward",
]

Values = Sequence[Any] | Mapping[str, Any]


def simple_forward(
    sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """Runs a symbol on NumPy arrays. Returns its output, or a list of several, as NumPy's."""
    executor = _bind(sym, inputs, None, ctx, np.float32)
    outputs = [y.asnumpy() for y in executor.forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Values,
    expected: Values,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Values | None = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> list[NDArray]:
    """Fails unless the outputs, in inference mode, are as `expected`. Returns them."""
    outputs = _bind(sym, location, aux_states, ctx, dtype).forward()
    names = sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    for name, actual, value in zip(names, outputs, wanted, strict=False):
        assert_almost_equal(value, actual, rtol, atol, ("the expected", name), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Symbol,
    location: Values,
    out_grads: Values | None,
    expected: Values,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Values | None = None,
    grad_req: Requests = "write",
    ctx: Context | None = None,
    grad_stypes: Mapping[str, str] | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> dict[str, NDArray]:
    """Fails unless the gradients are as `expected`, and stored as `grad_req` says. Returns them.

    Only the arguments that `expected` has are checked.
    """
    _refuse_sparse(grad_stypes)
    names = sym.list_arguments()
    expected = _by_name(expected, names)
    requests = requests_by_name(grad_req, names)
    executor = _bind(sym, location, aux_states, ctx, dtype, {x: requests[x] for x in expected})
    gradients = _gradients_of(executor)
    before = {name: to_numpy(gradient) for name, gradient in gradients.items()}

    outputs = executor.forward(is_train=True)
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads[name] for name in sym.list_outputs()]
    executor.backward([_like(y, dy) for y, dy in zip(outputs, out_grads or (), strict=False)])
    for name, gradient in gradients.items():
        stored = _as_stored(to_numpy(expected[name]), requests[name], before[name])
        labels = "the expected", f"the gradient of {name}"
        assert_almost_equal(stored, gradient, rtol, atol, labels, equal_nan)
    return gradients


def check_numeric_gradient(
    sym: Symbol,
    location: Values,
    aux_states: Values | None = None,
    numeric_eps: float | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: DTypeLike = np.float32,
) -> None:
    """Fails unless the gradients of a random weighting of the outputs match finite differences.

    `grad_nodes` lists the arguments to check, or gives each a request. By default all are checked.
    """
    _refuse_sparse(grad_stype_dict)
    if not isinstance(grad_nodes, Mapping):
        names = sym.list_arguments() if grad_nodes is None else grad_nodes
        grad_nodes = dict.fromkeys(names, "write")
    executor = _bind(sym, location, aux_states, ctx, dtype, grad_nodes)
    gradients = _gradients_of(executor)
    before = {name: to_numpy(gradient) for name, gradient in gradients.items()}
    states = {name: to_numpy(state) for name, state in executor.aux_dict.items()}

    outputs = executor.forward(is_train=use_forward_train)
    heads = [_like(y, np.random.uniform(0.1, 1.1, y.shape)) for y in outputs]
    executor.backward(heads)
    weights = [to_numpy(head) for head in heads]
    for name, gradient in gradients.items():
        step = numeric_eps or default_numeric_eps().get(before[name].dtype, 1)
        slopes = _slopes(executor, name, weights, step, use_forward_train, states)
        stored = _as_stored(slopes, grad_nodes[name], before[name])
        labels = "the finite differences", f"the gradient of {name}"
        assert_almost_equal(stored, gradient, rtol, atol, labels)


def numeric_grad(
    executor: Executor,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: DTypeLike = np.float32,
) -> dict[str, NumpyArray[Any]]:
    """The gradient of the sum of the first output, by central differences of step `eps`."""
    for name, value in location.items():
        executor.arg_dict[name][:] = value
    return {
        name: _slopes(executor, name, [1], eps, use_forward_train, aux_states or {}).astype(dtype)
        for name in location
    }


def _slopes(
    executor: Executor,
    name: str,
    weights: Sequence[Any],
    step: float,
    is_train: bool,
    states: Mapping[str, Any],
) -> NumpyArray[np.float64]:
    """Of the weighted sum of the outputs, along each element of one argument."""
    argument = executor.arg_dict[name]
    centre = to_numpy(argument)

    def run(place: int, move: float) -> tuple[float, list[NumpyArray[np.float64]]]:
        moved = centre.copy()
        moved.flat[place] += move
        argument[:] = moved
        for key, state in states.items():
            executor.aux_dict[key][:] = state
        outputs = executor.forward(is_train=is_train)
        return float(moved.flat[place]), [to_numpy(y).astype(np.float64) for y in outputs]

    slopes = np.zeros(centre.shape)
    for place in range(centre.size if centre.dtype.kind == "f" else 0):
        (high, above), (low, below) = run(place, step / 2), run(place, -step / 2)
        rise = sum(np.sum(w * (a - b)) for w, a, b in zip(weights, above, below, strict=False))
        slopes.flat[place] = rise / ((high - low) or step)  # The step as it was rounded.
    argument[:] = centre
    return slopes


def _bind(
    sym: Symbol,
    location: Values,
    aux_states: Values | None,
    ctx: Context | None,
    dtype: DTypeLike,
    requests: Mapping[str, str] | None = None,
) -> Executor:
    """On copies of the values. The gradients start out random."""
    ctx = ctx or current_context()

    def copies(values: Values, names: list[str]) -> dict[str, NDArray]:
        by_name = _by_name(values, names)
        if by_name.keys() != set(names):
            raise ValueError(f"values are needed for {names}, got {list(by_name)}")
        return {name: _copy(value, ctx, dtype) for name, value in by_name.items()}

    args = copies(location, sym.list_arguments())
    states = copies(aux_states or {}, sym.list_auxiliary_states())
    gradients = {x: _like(args[x], np.random.normal(size=args[x].shape)) for x in requests or ()}
    return sym.bind(ctx, args, gradients, requests or "null", states)


def _copy(value: Any, ctx: Context, dtype: DTypeLike) -> NDArray:
    keeps_dtype = isinstance(value, NDArray) or (isinstance(dtype, str) and dtype == "asnumpy")
    return array(value, ctx, value.dtype if keeps_dtype else dtype)


def _like(model: NDArray, value: Any) -> NDArray:
    return array(value, model.context, model.dtype)


def _by_name(values: Values, names: list[str]) -> dict[str, Any]:
    return dict(values) if isinstance(values, Mapping) else dict(zip(names, values, strict=False))


def _gradients_of(executor: Executor) -> dict[str, NDArray]:
    return {name: array for name, array in executor.grad_dict.items() if array is not None}


def _as_stored(gradient: NumpyArray[Any], request: str, before: NumpyArray[Any]) -> Any:
    return {"write": gradient, "add": before + gradient, "null": before}[request]


def _refuse_sparse(stypes: Mapping[str, str] | None) -> None:
    if sparse := [name for name, stype in (stypes or {}).items() if stype != "default"]:
        raise MXNetError(f"only dense gradients can be checked, but {sparse} are to be sparse")
