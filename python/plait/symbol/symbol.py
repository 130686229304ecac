"""The symbol class."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, NoReturn

from .. import _core
from .._dtype import DTypeLike
from .._files import FilePath
from .._operators import Operator, operator_named
from .._requests import Requests
from ..base import MXNetError, NotImplementedForSymbol
from ..context import Context, current_context
from ..executor import Executor
from ..executor._given import Arrays
from ..executor._new_arrays import ArrayMaker
from ..name import NameManager
from ..ndarray import NDArray
from . import _notes
from ._interface import Interface

__all__ = ["Symbol"]


def _arithmetic(on_symbols: str, on_scalar: str) -> Callable[[Symbol, Any], Any]:
    def apply(self: Symbol, other: Any) -> Any:
        if isinstance(other, Symbol):
            return self._apply(on_symbols, other)
        return self._apply(on_scalar, scalar=other) if isinstance(other, Number) else NotImplemented

    return apply


def _needs_an_array(name: str) -> Callable[[Symbol], NoReturn]:
    def refuse(self: Symbol) -> NoReturn:
        raise NotImplementedForSymbol(f"a Symbol has no elements, so {name} is for an NDArray only")

    return refuse


class Symbol(Interface):
    """One or more outputs of a graph of operators. `bind` makes it ready to run."""

    __slots__ = ("__weakref__",)
    __array_priority__ = 1000.0  # So that `numpy_scalar * symbol` comes here.

    def __init__(self, handle: _core.Symbol) -> None:
        self._graph = handle

    # Arithmetic between symbols needs equal shapes. The `broadcast_` operators do not. Nodes are
    # named after the alias that is used here, and programs look them up by MXNet's choice.

    __add__ = __radd__ = _arithmetic("_plus", "_PlusScalar")
    __sub__ = _arithmetic("_minus", "_MinusScalar")
    __rsub__ = _arithmetic("_minus", "_RMinusScalar")
    __mul__ = __rmul__ = _arithmetic("_mul", "_MulScalar")
    __truediv__ = _arithmetic("_div", "_DivScalar")
    __rtruediv__ = _arithmetic("_div", "_RDivScalar")
    __mod__ = _arithmetic("_mod", "_ModScalar")
    __rmod__ = _arithmetic("_mod", "_RModScalar")
    __pow__ = _arithmetic("_power", "_PowerScalar")
    __rpow__ = _arithmetic("_power", "_rpower_scalar")
    __eq__ = _arithmetic("_equal", "_equal_scalar")
    __ne__ = _arithmetic("_not_equal", "_not_equal_scalar")
    __gt__ = _arithmetic("_greater", "_greater_scalar")
    __ge__ = _arithmetic("_greater_equal", "_greater_equal_scalar")
    __lt__ = _arithmetic("_lesser", "_lesser_scalar")
    __le__ = _arithmetic("_lesser_equal", "_lesser_equal_scalar")

    def __neg__(self) -> Any:
        return self * -1.0

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        raise NotImplementedForSymbol("a Symbol has no truth value; to test for None, use `is`")

    as_in_context = _needs_an_array("as_in_context")
    asnumpy = _needs_an_array("asnumpy")
    asscalar = _needs_an_array("asscalar")
    backward = _needs_an_array("backward")
    copy = _needs_an_array("copy")
    detach = _needs_an_array("detach")
    wait_to_read = _needs_an_array("wait_to_read")

    def reshape(self, *args: Any, **kwargs: Any) -> Any:
        """Applies the operator `reshape`."""
        return self._apply("reshape", *args, **kwargs)

    def flatten(self, inplace: bool = False, **kwargs: Any) -> Any:
        """Applies the operator `flatten`."""
        return self._apply("flatten", **kwargs)

    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: Any) -> Any:
        """Applies the operator `expand_dims`."""
        return self._apply("expand_dims", axis, **kwargs)

    def squeeze(
        self, axis: int | Sequence[int] | None = None, inplace: bool = False, **kwargs: Any
    ) -> Any:
        """Applies the operator `squeeze`."""
        return self._apply("squeeze", axis, **kwargs)

    def astype(self, dtype: DTypeLike, **kwargs: Any) -> Any:
        """Applies the operator `cast`."""
        return self._apply("cast", dtype, **kwargs)

    def _apply(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return _call(operator_named(name), (self, *args), kwargs)

    # Structure.

    @property
    def name(self) -> str | None:
        """The node's name; None for a group."""
        node = self._graph.node()
        return node.name if node else None

    def get_internals(self) -> Symbol:
        """A group of every variable and every node's outputs."""
        return Symbol(self._graph.internals())

    def get_children(self) -> Symbol | None:
        """A group of the inputs of the outputs' nodes; None if there are none."""
        children = Symbol(self._graph.children())
        return children if len(children) else None

    def __len__(self) -> int:
        return len(self.list_outputs())

    def __iter__(self) -> Iterator[Symbol]:
        return (Symbol(self._graph.output(i)) for i in range(len(self)))

    def __getitem__(self, key: int | str | slice) -> Symbol:
        names = self.list_outputs()
        if isinstance(key, str):
            if names.count(key) != 1:
                raise ValueError(f"{names.count(key)} outputs are named {key!r}, of {names}")
            key = names.index(key)
        chosen = range(len(names))[key]
        if isinstance(chosen, int):
            return Symbol(self._graph.output(chosen))
        return Symbol(_core.Symbol.group([self._graph.output(i) for i in chosen]))

    def __call__(self, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> Symbol:
        """A copy in which arguments, by position or by name, are replaced by other symbols.

        `name` renames its last node.
        """
        replacements = self._by_name(args, kwargs)
        for key, value in replacements.items():
            if not isinstance(value, Symbol):
                raise TypeError(f"{key!r} must be replaced by a Symbol, got {value!r}")
        graph = self._graph.substitute({k: v._graph for k, v in replacements.items()})
        return Symbol(graph.renamed(name) if name else graph)

    def debug_str(self) -> str:
        """A line for each node, with its inputs and attributes."""
        nodes = json.loads(self.tojson())["nodes"]
        lines = []
        for node in nodes:
            parts = [nodes[i]["name"] + (f"[{k}]" if k else "") for i, k, *_ in node["inputs"]]
            parts += [f"{key}={value}" for key, value in node.get("attrs", {}).items()]
            op = "Variable" if node["op"] == "null" else node["op"]
            lines.append(f"{node['name']} = {op}({', '.join(parts)})")
        return "\n".join([*lines, f"outputs: {', '.join(self.list_outputs())}"])

    def __repr__(self) -> str:
        if self.name is None:
            return f"<Symbol group [{', '.join(str(output.name) for output in self)}]>"
        return f"<Symbol {self.name}>"

    # Attributes.

    def attr(self, key: str) -> str | None:
        """One attribute of the node, or None. A group has none."""
        return None if self.name is None else self.list_attr().get(key)

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The node's attributes. For those of every node, use `attr_dict`."""
        if recursive:
            raise ValueError("list_attr describes one node; attr_dict describes them all")
        return _notes.with_bare_keys(self._node("list_attr").attrs)

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has any, by the node's name."""
        return {name: _notes.with_bare_keys(a) for name, a in self._graph.node_attrs() if a}

    def _set_attr(self, **kwargs: str) -> None:
        """Adds to the node's attributes, in every symbol that has it. MXNet programs call this."""
        self._node("_set_attr")
        self._graph.add_notes(_notes.as_in_files(kwargs))

    def _node(self, purpose: str) -> _core.Node:
        node = self._graph.node()
        if node is None:
            raise MXNetError(f"{purpose} needs one node, got {self!r}")
        return node

    # Running.

    def bind(
        self,
        ctx: Context,
        args: Arrays,
        args_grad: Arrays | None = None,
        grad_req: Requests = "write",
        aux_states: Arrays | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """Makes an executor on the given arrays, each set a list in order or a dict by name.

        An argument with no array in `args_grad` gets no gradient. `grad_req` is "write", "add" or
        "null", for all arguments or for each. The working memory of `shared_exec` is shared,
        which changes no result. `group2ctx` gives a device to the nodes of each `ctx_group`.
        """
        return Executor(self, ctx, args, args_grad, grad_req, aux_states, shared_exec, group2ctx)

    def simple_bind(
        self,
        ctx: Context,
        grad_req: Requests = "write",
        type_dict: Mapping[str, DTypeLike] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **kwargs: Sequence[int],
    ) -> Executor:
        """Makes an executor on new arrays of zeros, given the shapes of some arguments by name.

        The arguments in `shared_arg_names`, their gradients and the auxiliary states are those of
        `shared_exec`. Others reuse an array of their name and shape from `shared_buffer`. A
        variable's arrays are made on the device of its `ctx_group`, if `group2ctx` gives one.
        `stype_dict` gives storage types, over those that the variables declare.
        """
        maker = ArrayMaker(self, kwargs, type_dict or {}, stype_dict or {}, ctx, group2ctx)
        if shared_buffer is not None:
            maker.reuse(shared_buffer)
        if shared_exec is not None:
            maker.share(shared_exec, shared_arg_names or ())
        arrays, grads = maker.variables(), maker.gradients(grad_req)
        return self.bind(ctx, arrays, grads, grad_req, arrays, group2ctx, shared_exec)

    def eval(self, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """Binds to the arrays given by name, runs once, and returns the outputs."""
        return self.bind(ctx or current_context(), kwargs, aux_states=kwargs).forward()

    # Files.

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph in MXNet's JSON format. No graph here has casts to remove."""
        return self._graph.to_json()

    def save(self, fname: FilePath, remove_amp_cast: bool = True) -> None:
        """Writes `tojson` to a file, replacing it atomically."""
        self._graph.save(os.fsencode(fname))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_json, (self.tojson(),)


def load_json(json_str: str) -> Symbol:
    """Reads a graph from JSON text."""
    return Symbol(_core.Symbol.from_json(json_str))


def _call(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Symbol:
    name = NameManager.current.get(kwargs.pop("name", None), operator.short_name.lower())
    attr = dict(kwargs.pop("attr", None) or {})
    attr |= {key: _core.attr_text(kwargs.pop(key)) for key in list(kwargs) if _notes.is_note(key)}
    inputs, named, attrs = operator.sort_arguments(args, kwargs, Symbol)
    graphs = {key: value._graph for key, value in named.items()}
    notes = _notes.gather(attr)
    return Symbol(
        _core.Symbol.apply(operator.op, name, attrs, notes, [x._graph for x in inputs], graphs)
    )
