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
        if len(args) > operator.most_positional:
            args = operator.name_extras(args, kwargs, "NDArray")
        return call(operator, args, kwargs)

    return operator.describe(function, name, "NDArray")
