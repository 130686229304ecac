"""Calling an operator on arrays."""

from typing import Any

from .. import _core
from .._operators import Function, Operator
from ..context import _resolve


def call(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    out = kwargs.pop("out", None)
    kwargs.pop("name", None)
    ctx = None if operator.input_names else kwargs.pop("ctx", None)
    inputs, named, attrs = operator.sort_arguments(args, kwargs, _core.array_class())
    return _core.invoke(operator.op, inputs, named, attrs, out, _resolve(ctx))


def make_function(operator: Operator, name: str) -> Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        return call(operator, args, kwargs)

    extras = {"out": "Arrays to write the result to.", "name": "Has no effect on arrays."}
    return operator.describe(function, name, extras)
