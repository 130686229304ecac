"""Operators written in Python, and a view of the registry."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _core
from ._describe import in_call_order
from ._dtype import NUMPY_TYPES, dtype_name
from ._requests import REQUESTS
from .base import MXNetError
from .context import Context
from .ndarray import NDArray

__all__ = [
    "CustomOp",
    "CustomOpProp",
    "OpInfo",
    "OpRegistry",
    "OperatorArguments",
    "get_all_registered_operators",
    "get_operator_arguments",
    "register",
]


class OperatorArguments(NamedTuple):
    """An operator's inputs, then its attributes."""

    narg: int
    names: list[str]
    #: For an attribute: its type, then "required" or its default.
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """The name and the aliases of every operator, internal ones included."""
    return _core.operator_names()


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """The names and types of what an operator takes."""
    op = _core.describe_operator(op_name)
    types = {port.name: "NDArray-or-Symbol" + "[]" * port.is_list for port in op.inputs}
    types |= {attr.name: attr.summary for attr in op.attrs}
    names = in_call_order(op, types)
    return OperatorArguments(len(names), names, [types[name] for name in names])


class OpInfo(NamedTuple):
    """An operator's registration. Each dict takes names, in their order, to descriptions."""

    #: The operator's own, if it was found by an alias.
    name: str
    doc: str
    inputs: dict[str, str]
    #: Those that only serve the gradient included.
    outputs: dict[str, str]
    #: A description starts with the type, and then "required" or the default.
    attributes: dict[str, str]


class OpRegistry(Mapping[str, OpInfo]):
    """A view of the registered operators, by name or alias: `OpRegistry()["sigmoid"].doc`."""

    def __getitem__(self, name: str) -> OpInfo:
        if name not in _core.operator_names():
            raise KeyError(name)
        op = _core.describe_operator(name)
        return OpInfo(
            op.name,
            op.doc,
            {port.name: port.doc for port in op.inputs},
            {port.name: port.doc for port in op.outputs} or {"output": "The result."},
            {attr.name: f"{attr.summary}. {attr.doc}" for attr in op.attrs},
        )

    def __iter__(self) -> Iterator[str]:
        return iter(_core.operator_names())

    def __len__(self) -> int:
        return len(_core.operator_names())


class CustomOp:
    """The two passes of an operator. They run off the calling thread, and may wait for arrays.

    Each executor has its own instance, so `forward` may leave things in it for `backward`.
    """

    def forward(
        self,
        is_train: bool,
        req: list[str],
        in_data: list[NDArray],
        out_data: list[NDArray],
        aux: list[NDArray],
    ) -> None:
        """Computes `out_data`, storing each with `assign` and its entry of `req`."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def backward(
        self,
        req: list[str],
        out_grad: list[NDArray],
        in_data: list[NDArray],
        out_data: list[NDArray],
        in_grad: list[NDArray],
        aux: list[NDArray],
    ) -> None:
        """Computes `in_grad`, storing each with `assign` and its entry of `req`."""
        raise NotImplementedError(f"{type(self).__name__} has no backward method")

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Writes `src` to `dst`, adds it or does nothing, as `req` says."""
        if req == "add":
            addend = dst.zeros_like()
            addend[:] = src
            dst += addend
        elif req != "null":
            dst[:] = src


class CustomOpProp:
    """The description of an operator. Its constructor gets the call's attributes, as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        return []

    def infer_shape(self, in_shape: list[list[int]]) -> tuple[Sequence[Any], ...]:
        """The shapes of the arguments, outputs and states. An unknown shape is empty.

        It is called once the first argument's is known, which by default the outputs take.
        """
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> tuple[Sequence[Any], ...]:
        """The dtypes, as `infer_shape` gives the shapes. An unknown dtype is None."""
        first = in_type[0] if in_type else "float32"
        outputs, states = self.list_outputs(), self.list_auxiliary_states()
        return in_type, [first] * len(outputs), [first] * len(states)

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> list[int]:
        """What `backward` needs. Plait does not ask, and always supplies everything."""
        return (out_grad if self.need_top_grad_ else []) + in_data + out_data

    def create_operator(
        self, ctx: Context, in_shapes: list[list[int]], in_dtypes: list[Any]
    ) -> CustomOp:
        """Makes the instance that does the work."""
        raise NotImplementedError(f"{type(self).__name__} has no create_operator method")


_Prop = TypeVar("_Prop", bound=type[CustomOpProp])
_registered: dict[str, type[CustomOpProp]] = {}


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """Decorates a `CustomOpProp`, so that `Custom(..., op_type=reg_name)` applies it."""

    def add(prop: _Prop) -> _Prop:
        _registered[reg_name] = prop
        return prop

    return add


class _Instance:
    """One use of a custom operator, as the core calls it. Inputs are arguments, then states."""

    def __init__(self, attrs: dict[str, str]) -> None:
        op_type = attrs.pop("op_type")
        if op_type not in _registered:
            raise MXNetError(f"op_type {op_type!r} is not registered; {list(_registered)} are")
        make: Callable[..., CustomOpProp] = _registered[op_type]
        self._prop = make(**attrs)
        self._arguments = list(self._prop.list_arguments())
        self._states = list(self._prop.list_auxiliary_states())
        self._outputs = list(self._prop.list_outputs())
        self._operator = CustomOp()
        self._made_for: object = None

    def describe(self) -> tuple[list[str], list[str], list[str]]:
        return self._arguments, self._states, self._outputs

    def infer_shapes(self, inputs: list[tuple[int, ...] | None]) -> list[list[int] | None]:
        given = self._split(inputs)[0]
        if given and (given[0] is None or -1 in given[0]):
            return []
        found = self._prop.infer_shape([[max(n, 0) for n in shape or ()] for shape in given])
        shapes = [list(map(int, shape)) for shape in self._in_order("infer_shape", found)]
        if all(shape is not None and -1 not in shape for shape in given):
            return [*shapes]
        return [[n or -1 for n in shape] or None for shape in shapes]

    def infer_types(self, inputs: list[str | None]) -> list[str | None]:
        given = self._split(inputs)[0]
        if given and given[0] is None:
            return []
        found = self._prop.infer_type([NUMPY_TYPES.get(name) for name in given])
        return [None if t is None else dtype_name(t) for t in self._in_order("infer_type", found)]

    def forward(
        self, is_train: bool, requests: list[int], inputs: list[NDArray], outputs: list[NDArray]
    ) -> None:
        arguments, states = self._split(inputs)
        layout = [list(x.shape) for x in arguments], [x.dtype for x in arguments]
        if layout != self._made_for:
            ctx = outputs[0].context
            self._operator, self._made_for = self._prop.create_operator(ctx, *layout), layout
        req = [REQUESTS[code] for code in requests]
        with outputs[0].context:
            self._operator.forward(
                is_train=is_train, req=req, in_data=arguments, out_data=outputs, aux=states
            )

    def backward(
        self,
        requests: list[int],
        inputs: list[NDArray],
        outputs: list[NDArray],
        out_grad: list[NDArray],
        in_grad: list[NDArray],
    ) -> None:
        arguments, states = self._split(inputs)
        req = [REQUESTS[code] for code in requests]
        for gradient, request in zip(in_grad, req, strict=True):
            if request == "write":  # A loss commonly leaves its label's gradient alone.
                gradient[:] = 0
        with outputs[0].context:
            self._operator.backward(
                req=req,
                out_grad=out_grad,
                in_data=arguments,
                out_data=outputs,
                in_grad=in_grad,
                aux=states,
            )

    def _split(self, inputs: list[Any]) -> tuple[list[Any], list[Any]]:
        return inputs[: len(self._arguments)], inputs[len(self._arguments) :]

    def _in_order(self, method: str, found: Sequence[Sequence[Any]]) -> list[Any]:
        arguments, outputs, states = found if len(found) == 3 else (*found, [])
        groups = (arguments, self._arguments), (states, self._states), (outputs, self._outputs)
        for facts, names in groups:
            if len(facts) != len(names):
                raise MXNetError(f"{method} must give an entry for each of {names}, got {facts}")
        return [*arguments, *states, *outputs]
