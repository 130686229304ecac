"""Calling an operator on symbols."""

from typing import Any

from .._operators import Function, Operator
from .symbol import _call


def make_function(operator: Operator, name: str) -> Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        return _call(operator, args, kwargs)

    extras = {"name": "The node's name.", "attr": "Further attributes for the node, as strings."}
    return operator.describe(function, name, extras)
