"""Gradients of imperative code.

Operations on arrays with an attached gradient are recorded inside `record()`, and `backward` goes
through the recording in reverse. Each thread has its own modes.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import Any

from . import _core
from ._requests import request_code
from .base import MXNetError
from .ndarray import NDArray
from .ndarray._differentiable import mark
from .ndarray._indexing import spread
from .symbol import Symbol

__all__ = [
    "Function",
    "backward",
    "get_symbol",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]

_Arrays = NDArray | Sequence[NDArray]
_HeadGradients = NDArray | Sequence[NDArray | None] | None


def is_recording() -> bool:
    """Whether this thread's operations are being recorded."""
    return _core.is_recording()


def is_training() -> bool:
    """Whether operators such as `Dropout` and `BatchNorm` behave as in training on this thread."""
    return _core.is_training()


def set_recording(is_recording: bool) -> bool:
    """Turns recording on or off, and returns how it was."""
    return _core.set_recording(bool(is_recording))


def set_training(train_mode: bool) -> bool:
    """Turns training mode on or off, and returns how it was."""
    return _core.set_training(bool(train_mode))


class _Modes:
    """Sets the modes for a `with` block. None leaves recording as it is."""

    def __init__(self, recording: bool | None, training: bool) -> None:
        self._recording, self._training = recording, training
        self._outer: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        recording = is_recording() if self._recording is None else set_recording(self._recording)
        self._outer.append((recording, set_training(self._training)))

    def __exit__(self, *exception: object) -> None:
        recording, training = self._outer.pop()
        if self._recording is not None:
            set_recording(recording)
        set_training(training)


def record(train_mode: bool = True) -> _Modes:
    """A `with` block whose operations are recorded."""
    return _Modes(True, train_mode)


def pause(train_mode: bool = False) -> _Modes:
    """A `with` block whose operations are not recorded."""
    return _Modes(False, train_mode)


def train_mode() -> _Modes:
    """A `with` block in training mode, recorded or not as its surroundings are."""
    return _Modes(None, True)


def predict_mode() -> _Modes:
    """A `with` block in inference mode, recorded or not as its surroundings are."""
    return _Modes(None, False)


def mark_variables(
    variables: _Arrays, gradients: _Arrays, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """As `attach_grad` on each variable, but with the given arrays as their gradients."""
    variables = _listed("variables", variables)
    gradients = _listed("gradients", gradients, len(variables))
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    if len(requests) != len(variables):
        raise ValueError(f"grad_reqs must have {len(variables)} item(s), got {len(requests)}")
    codes = [request_code(request) for request in requests]
    for variable, gradient, code in zip(variables, gradients, codes, strict=True):
        mark(variable, gradient, code)


def backward(
    heads: _Arrays,
    head_grads: _HeadGradients = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Computes the attached gradients of the arrays that `heads` were computed from.

    `head_grads` are the gradients that arrive at the heads; None stands for ones. The recording is
    freed unless `retain_graph` is set. `train_mode` is the mode of each `Function.backward`:
    operators use the mode of their forward pass.
    """
    _core.backward(_paired(heads, head_grads), bool(retain_graph), bool(train_mode))


def grad(
    heads: _Arrays,
    variables: _Arrays,
    head_grads: _HeadGradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """As `backward`, but returns a list of the gradients of `variables`, and changes no other.

    With `create_graph` their computation is recorded, so that they can be differentiated in their
    turn, and the recording behind the heads is retained.
    """
    return _core.gradients(
        _paired(heads, head_grads),
        [variable._history for variable in _listed("variables", variables)],
        bool(retain_graph),
        bool(train_mode),
        bool(create_graph),
    )


def get_symbol(x: NDArray) -> Symbol:
    """The recording behind `x` as a symbol, with the variables `var0`, `var1` and so on."""
    return Symbol(_core.recorded_symbol(*_listed("x", [x])))


class Function:
    """A computation with a gradient of your own: define `forward` and `backward`, and call it.

    An instance serves one recorded call, so `forward` may leave things in it for `backward`.
    Neither method is recorded.
    """

    saved_tensors: tuple[Any, ...] = ()
    _was_recorded = False

    def __init__(self) -> None:
        self.saved_tensors = ()

    def forward(self, *inputs: Any) -> Any:
        """Returns an array, or a sequence of arrays."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def backward(self, *output_grads: Any) -> Any:
        """Takes a gradient for each output, and returns one for each input, or None for zero.

        Each broadcasts to its input's shape.
        """
        raise NotImplementedError(f"{type(self).__name__} has no backward method")

    def save_for_backward(self, *args: Any) -> None:
        """Keeps `args` as `saved_tensors`. Overwriting one before the backward pass is an error."""
        self.saved_tensors = args

    def __call__(self, *inputs: Any) -> Any:
        name = type(self).__name__
        if self._was_recorded:
            raise MXNetError(f"[{name}] an instance serves one recorded call; make another")
        arguments = map(_without_history, inputs) if is_recording() else inputs
        with pause(is_training()):
            outputs = self.forward(*arguments)
        if not is_recording():
            return outputs
        self._was_recorded = True
        arrays = _listed(f"[{name}] the inputs", inputs)
        results = _core.record_function(
            name,
            functools.partial(self._step_back, [x.shape for x in arrays]),
            arrays,
            _listed(f"[{name}] the result of forward", outputs),
            [x for x in self.saved_tensors if isinstance(x, NDArray)],
        )
        if isinstance(outputs, NDArray):
            return results[0]
        return tuple(results) if isinstance(outputs, tuple) else results

    def _step_back(
        self, shapes: list[tuple[int, ...]], output_grads: list[NDArray]
    ) -> list[NDArray | None]:
        what = f"[{type(self).__name__}] the result of backward"
        gradients = _listed(what, self.backward(*output_grads), kind=NDArray | None)
        for i, (gradient, shape) in enumerate(zip(gradients, shapes, strict=False)):
            if gradient is not None:
                with contextlib.suppress(ValueError):  # The core reports a misfit.
                    gradients[i] = spread(gradient, shape, gradient)
        return gradients


def _without_history(x: Any) -> Any:
    """What a function may keep. The tape holds the function, so after `x += f(x)` the array itself
    would close a cycle that Python cannot see. A leaf is never overwritten in that way."""
    return x.detach() if isinstance(x, NDArray) and x.grad is None else x


def _listed(what: str, arrays: Any, count: int | None = None, kind: Any = NDArray) -> list[Any]:
    """One array or a sequence of them, as a list."""
    is_many = isinstance(arrays, Iterable) and not isinstance(arrays, NDArray)
    items = list(arrays) if is_many else [arrays]
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"{what} must be NDArrays, got {type(item).__name__}")
    if count not in (None, len(items)):
        raise ValueError(f"{what} must have {count} item(s), got {len(items)}")
    return items


def _paired(heads: _Arrays, head_grads: _HeadGradients) -> list[tuple[NDArray, NDArray | None]]:
    heads = [head._dense() for head in _listed("heads", heads)]
    if head_grads is None:
        return [(head, None) for head in heads]
    gradients = _listed("head_grads", head_grads, len(heads), NDArray | None)
    return [(y, dy if dy is None else dy._dense()) for y, dy in zip(heads, gradients, strict=True)]
