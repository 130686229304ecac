"""Calling an operator on arrays."""

from typing import Any

from .. import _core
from .._operators import Function, Operator
from ..context import _resolve

#: Takes an `Operator`, and the `args` and `kwargs` of a call of it.
call = _core.call


def _sort(
    operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[_core.Op, int, dict[str, Any], dict[str, Any]]:
    """The number of inputs by position, those by name, and the attributes. `call` asks just once
    for each form of call, and itself sees to `out` and `ctx`."""
    extras = ("out", "name") if operator.input_names else ("out", "name", "ctx")
    own = {key: value for key, value in kwargs.items() if key not in extras}
    inputs, named, attrs = operator.sort_arguments(args, own, _core.array_class())
    return operator.op, len(inputs), named, attrs


_core.set_call_helpers(_sort, _resolve)


def _cast(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The one operator that makes a sparse array from dense ones alone."""
    from .sparse._calls import apply

    return apply(operator.name, args, kwargs)


def make_function(operator: Operator, name: str) -> Function:
    run = _cast if operator.name == "cast_storage" else call

    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) > operator.most_positional:
            args = operator.name_extras(args, kwargs, "NDArray")
        return run(operator, args, kwargs)

    return operator.describe(function, name, "NDArray")
