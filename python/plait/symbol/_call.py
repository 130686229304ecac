"""Calling an operator on symbols."""

from typing import Any

from .._operators import Function, Operator
from .symbol import _call


def make_function(operator: Operator, name: str) -> Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) > operator.most_positional:
            args = operator.name_extras(args, kwargs, "Symbol")
        return _call(operator, args, kwargs)

    return operator.describe(function, name, "Symbol")
