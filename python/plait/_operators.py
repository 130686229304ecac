"""Python functions for the registry's operators. `nd` and `sym` differ only in what a call does."""

from __future__ import annotations

import functools
import keyword
import math
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._attributes import flag
from ._describe import EXTRAS, docstring_of, in_call_order, names_in_namespace, signature_of
from ._dtype import dtype_name
from .base import MXNetError

Function = Callable[..., Any]

_NAMESPACE_PREFIX = re.compile(r"^_(contrib|image|linalg|random(?=_\w+_like$))_")


class Operator:
    """An operator as Python calls it."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: The name within its namespace: `det` for `_linalg_det`.
        self.short_name = _NAMESPACE_PREFIX.sub("", name)
        self.op = _core.describe_operator(name)
        self.input_names = [port.name for port in self.op.inputs]
        self.takes_list = any(port.is_list for port in self.op.inputs)
        self._verbatim = self.op.takes_any_attrs
        # So does MXNet, whose programs often say `zeros_like(x, ctx=ctx)`.
        self._ignores_attrs = not self.op.attrs and not self._verbatim
        self._attrs = {a.name: a for a in self.op.attrs if a.name != self.op.list_length_attr}
        self._takes_none = {a.name for a in self._attrs.values() if "None" in a.summary}
        self._keywords = {f"{a}_": a for a in self._attrs if keyword.iskeyword(a)}
        self._positional = in_call_order(self.op, [*self.input_names, *self._attrs])
        self.most_positional = math.inf if self.takes_list else len(self._positional)

    def name_extras(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], operand: str
    ) -> tuple[Any, ...]:
        """Moves the arguments past `most_positional`, such as `out`, to `kwargs`."""
        names = [*self._positional, *EXTRAS[operand]]
        own = len(self._positional)
        kwargs |= self._name_positional(names, args, own, kwargs)
        return args[:own]

    def sort_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], kind: type
    ) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        """Splits a call into inputs by position, inputs by name, and attributes.

        Inputs must be of class `kind`. One that is None is left out, as is an attribute that is
        None and cannot be. An attribute named by a Python keyword may have an underscore added.
        """
        if self._keywords:
            kwargs = {self._keywords.get(key, key): value for key, value in kwargs.items()}
        if not self.takes_list:
            leading = 0
            while leading < len(args) and isinstance(args[leading], kind):
                leading += 1
            if leading < len(args):
                kwargs = self._name_positional(self._positional, args, leading, kwargs)
                args = args[:leading]
        named: dict[str, Any] = {}
        attrs: dict[str, Any] = {}
        for key, value in kwargs.items():
            if self._verbatim and not isinstance(value, kind):
                attrs[key] = str(value)
            elif value is None and key not in self._takes_none:
                continue
            elif key in self.input_names or isinstance(value, kind):
                named[key] = value
            else:
                attrs[key] = _dtype_attr(value) if key == "dtype" else _listed(value)
        if self.takes_list:
            self._check_inputs(dict(enumerate(args)), kind)
        if named:
            self._check_inputs(named, kind)
        if attrs and self._ignores_attrs:
            message = f"[{self.op.name}] takes no attributes, and ignores {', '.join(attrs)}"
            warnings.warn(message, stacklevel=4)
            attrs = {}
        if self.op.name == "RNN" and _passes_packed_state(len(args), named, attrs):
            attrs.setdefault("use_state", True)
        return list(args), named, attrs

    def _check_inputs(self, inputs: dict[Any, Any], kind: type) -> None:
        for which, value in inputs.items():
            if not isinstance(value, kind):
                raise TypeError(
                    f"[{self.op.name}] input {which!r} must be of type {kind.__name__}, "
                    f"got {type(value).__name__}"
                )

    def _name_positional(
        self, names: list[str], args: tuple[Any, ...], first: int, kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        by_position = dict(zip(names[first:], args[first:], strict=False))
        if len(names) < len(args):
            raise TypeError(
                f"[{self.op.name}] takes at most {len(names)} positional arguments, got {len(args)}"
            )
        if twice := by_position.keys() & kwargs.keys():
            raise TypeError(f"[{self.op.name}] got {min(twice)!r} both by position and by name")
        return by_position | kwargs

    def describe(self, function: Function, name: str, operand: str) -> Function:
        """Gives `function` the signature and documentation of this operator on `operand`s."""
        function.__name__ = function.__qualname__ = name
        function.__doc__ = docstring_of(self.op, operand)
        function.__dict__["__signature__"] = signature_of(self.op, operand)
        return function


def _passes_packed_state(by_position: int, named: dict[str, Any], attrs: dict[str, Any]) -> bool:
    """Whether a call of `RNN` is packed, where states are optional, and has them."""
    has_peepholes = flag(attrs, "peephole") and "peepholes" not in named
    without_state = 2 if "offsets" in named else 3 + has_peepholes
    return flag(attrs, "packed") and ("state" in named or by_position > without_state)


def _dtype_attr(value: Any) -> Any:
    """A dtype's name. Anything else is left for the operator to take or to refuse."""
    try:
        return None if value is None else dtype_name(value)
    except MXNetError:
        return value


def _listed(value: Any) -> Any:
    """The numbers of a NumPy vector or of an `AliasSampler`. Anything else stays as it is."""
    value = getattr(value, "_weights", value)
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim == 1 else value


operator_named = functools.cache(Operator)


class Namespace:
    """Offers some operators as a module's functions, each made on first use.

    `names_in_namespace` says which they are.
    """

    def __init__(
        self,
        module: dict[str, Any],
        make: Callable[[Operator, str], Function],
        prefix: str = "",
        internal: bool = False,
        suffix: str = "",
    ) -> None:
        self._module, self._make, self._prefix = module, make, prefix
        self.names = names_in_namespace(prefix, internal, suffix)

    def operator_for(self, name: str) -> Operator:
        return operator_named(self._prefix + name)

    def get(self, name: str) -> Function:
        if name not in self.names:
            raise AttributeError(f"module {self._module['__name__']!r} has no attribute {name!r}")
        function = self._make(self.operator_for(name), name)
        function.__module__ = self._module["__name__"]
        self._module[name] = function
        return function

    def dir(self) -> list[str]:
        return sorted({*self._module, *self.names})
