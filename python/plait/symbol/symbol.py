"""The symbol class."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from operator import index
from typing import Any, NoReturn, TypeVar

from .. import _core, executor
from .._dtype import NUMPY_TYPES, DTypeLike, dtype_name
from .._files import FilePath
from .._methods import OperatorMethods
from .._operators import Operator, operator_named
from .._sparse_binding import storage_types
from ..base import MXNetError, NotImplementedForSymbol
from ..context import Context, current_context
from ..name import NameManager
from ..ndarray import NDArray, zeros
from . import _notes

__all__ = ["Symbol"]

T = TypeVar("T")
Shape = tuple[int, ...]
# For the arguments, the outputs and the auxiliary states.
Facts = tuple[list[T], list[T], list[T]]
NO_FACTS = (None, None, None)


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


class Symbol(OperatorMethods):
    """One or more outputs of a graph of operators. `bind` makes it ready to run."""

    __slots__ = ("__weakref__", "_graph")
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

    def list_arguments(self) -> list[str]:
        """The names of the variables that callers supply: data, labels and weights."""
        return [name for name, is_state in self._graph.variables() if not is_state]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators update, such as moving averages."""
        return [name for name, is_state in self._graph.variables() if is_state]

    def list_inputs(self) -> list[str]:
        """The names of all variables."""
        return [name for name, _ in self._graph.variables()]

    def list_outputs(self) -> list[str]:
        return self._graph.output_names()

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

    # Inference.

    def infer_shape(self, *args: Any, **kwargs: Any) -> Any:
        """The shapes of the arguments, outputs and auxiliary states, from those of some arguments.

        If any stays unknown, warns and returns three Nones.
        """
        facts = self._infer_shapes(self._by_name(args, kwargs))
        if unknown := self._unknown_shapes(facts):
            warnings.warn(f"cannot infer the shapes of {', '.join(unknown)}", stacklevel=2)
            return NO_FACTS
        return tuple([_zero_for_unknown(shape) for shape in group] for group in facts)

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Any:
        """As `infer_shape`, but an unknown extent is 0 and an unknown shape is ()."""
        facts = self._infer_shapes(self._by_name(args, kwargs))
        return tuple([_zero_for_unknown(shape) for shape in group] for group in facts)

    def infer_type(self, *args: DTypeLike, **kwargs: DTypeLike) -> Any:
        """The dtypes of the arguments, outputs and auxiliary states, from those of some arguments.

        Variables that nothing decides are float32.
        """
        facts = self._infer_types(self._by_name(args, kwargs))
        return tuple([NUMPY_TYPES.get(name or "") for name in group] for group in facts)

    def infer_type_partial(self, *args: DTypeLike, **kwargs: DTypeLike) -> Any:
        """As `infer_type`, but a dtype that nothing decides is None."""
        given = {name: dtype_name(dtype) for name, dtype in self._by_name(args, kwargs).items()}
        facts = self._grouped(*self._graph.infer_types(given))
        return tuple([NUMPY_TYPES.get(name or "") for name in group] for group in facts)

    def _infer_shapes(self, given: Mapping[str, Sequence[int]]) -> Facts[Shape | None]:
        known = {name: [index(n) or -1 for n in shape] for name, shape in given.items() if shape}
        return self._grouped(*self._graph.infer_shapes(known))

    def _infer_types(self, given: Mapping[str, DTypeLike]) -> Facts[str | None]:
        found, _ = self._graph.infer_types({k: dtype_name(v) for k, v in given.items()})
        complete = {k: v or "float32" for k, v in zip(self.list_inputs(), found, strict=True)}
        return self._grouped(*self._graph.infer_types(complete))

    def _grouped(self, of_variables: list[T], of_outputs: list[T]) -> Facts[T]:
        pairs = list(zip(of_variables, self._graph.variables(), strict=True))
        arguments = [fact for fact, (_, is_state) in pairs if not is_state]
        return arguments, of_outputs, [fact for fact, (_, is_state) in pairs if is_state]

    def _unknown_shapes(self, facts: Facts[Shape | None]) -> list[str]:
        names = self.list_arguments() + self.list_auxiliary_states()
        shapes = zip(names, facts[0] + facts[2], strict=True)
        return [name for name, shape in shapes if shape is None or -1 in shape]

    def _by_name(self, args: Sequence[T | None], kwargs: Mapping[str, T | None]) -> dict[str, T]:
        if unknown := kwargs.keys() - self.list_inputs():
            known = ", ".join(self.list_inputs())
            raise MXNetError(f"there is no variable {min(unknown)!r}; the symbol has {known}")
        names = self.list_arguments() if args else []
        if len(args) > len(names):
            raise ValueError(f"the symbol has the arguments {names}, got {len(args)} values")
        given = dict(zip(names, args, strict=False)) | dict(kwargs)
        return {name: value for name, value in given.items() if value is not None}

    # Running.

    def bind(
        self,
        ctx: Context,
        args: executor.Arrays,
        args_grad: executor.Arrays | None = None,
        grad_req: executor.Requests = "write",
        aux_states: executor.Arrays | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: executor.Executor | None = None,
    ) -> executor.Executor:
        """Makes an executor on the given arrays, each set a list in order or a dict by name.

        An argument with no array in `args_grad` gets no gradient. `grad_req` is "write", "add" or
        "null", for all arguments or for each. The working memory of `shared_exec` is shared,
        which changes no result. `group2ctx` gives a device to the nodes of each `ctx_group`.
        """
        return executor.Executor(
            self, ctx, args, args_grad, grad_req, aux_states, shared_exec, group2ctx
        )

    def simple_bind(
        self,
        ctx: Context,
        grad_req: executor.Requests = "write",
        type_dict: Mapping[str, DTypeLike] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: executor.Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **kwargs: Sequence[int],
    ) -> executor.Executor:
        """Makes an executor on new arrays of zeros, given the shapes of some arguments by name.

        The arguments in `shared_arg_names`, their gradients and the auxiliary states are those of
        `shared_exec`. Others reuse an array of their name and shape from `shared_buffer`. A
        variable's arrays are made on the device of its `ctx_group`, if `group2ctx` gives one.
        `stype_dict` gives storage types, over those that the variables declare.
        """
        stypes, by_rows = storage_types(self._graph, stype_dict or {})
        shapes, dtypes = self._infer_shapes(kwargs), self._infer_types(type_dict or {})
        if unknown := self._unknown_shapes(shapes):
            raise MXNetError(f"cannot infer the shapes of {', '.join(unknown)} from {kwargs}")
        arg_names, aux_names = self.list_arguments(), self.list_auxiliary_states()
        names = arg_names + aux_names
        layouts = dict(
            zip(names, zip(shapes[0] + shapes[2], dtypes[0] + dtypes[2], strict=True), strict=True)
        )

        shared: dict[str, NDArray] = {}
        shared_grads: dict[str, NDArray | None] = {}
        if shared_exec is not None:
            shared = shared_exec.aux_dict | {
                n: shared_exec.arg_dict[n] for n in shared_arg_names or ()
            }
            shared_grads = {name: shared_exec.grad_dict[name] for name in shared_arg_names or ()}
        buffer = {} if shared_buffer is None else shared_buffer
        places = (
            {
                name: group2ctx.get(attrs.get("ctx_group", ""), ctx)
                for name, attrs in self.attr_dict().items()
            }
            if group2ctx
            else {}
        )

        def make(name: str, key: str, given: NDArray | None, stype: str) -> NDArray:
            if given is not None:
                return given
            shape, dtype = layouts[name]
            old = buffer.get(key)
            if old is None or (old.shape, old._dtype, old.stype) != (shape, dtype, stype):
                buffer[key] = zeros(shape or (), places.get(name, ctx), dtype, stype)
            return buffer[key]

        arrays = {n: make(n, n, shared.get(n), stypes.get(n, "default")) for n in names}
        requests = executor._requests_by_name(grad_req, arg_names)
        grads = {
            n: make(
                n, f"grad of {n}", shared_grads.get(n), "row_sparse" if n in by_rows else "default"
            )
            for n in arg_names
            if requests[n] != "null"
        }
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


def _zero_for_unknown(shape: Shape | None) -> Shape:
    return tuple(max(extent, 0) for extent in shape or ())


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
