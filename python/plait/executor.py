"""Graphs bound to arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from . import _core
from ._resizing import Shape, differs_in_rows, resized, with_followers, zeros_beside
from ._sparse_binding import Binding, Compiled, SparseExecutor, compile_on
from ._streaming import Snapshot, Stream, StreamingPasses
from .base import MXNetError
from .context import Context, _resolve
from .ndarray import NDArray, zeros

if TYPE_CHECKING:
    from .kvstore import KVStore
    from .symbol import Symbol

__all__ = ["Executor", "Plan", "PlanStep"]

Arrays = Sequence[NDArray | None] | Mapping[str, NDArray | None]
Requests = str | Sequence[str] | Mapping[str, str]

_REQUEST_CODES = {"null": 0, "write": 1, "add": 2}


class PlanStep(NamedTuple):
    """One kernel. The names of operators that start with an underscore may change."""

    #: "forward", "backward", "cached" (it runs when a weight has changed) or "recomputed".
    kind: str
    node: str
    operator: str
    #: The other nodes whose work it does.
    fused: list[str]


class Plan(NamedTuple):
    """What an executor runs, and the memory that it takes besides the caller's arrays."""

    steps: list[PlanStep]
    #: The arena that the values share. Kernels take their scratch from the pool as they run.
    planned_bytes: int
    #: The results of cached steps, such as packed weights.
    kept_bytes: int
    #: What the values would take with no optimisation, and an array each.
    unplanned_bytes: int

    def __str__(self) -> str:
        lines = [
            f"{kind:<10} {node} ({operator})" + (f" + {', '.join(fused)}" if fused else "")
            for kind, node, operator, fused in self.steps
        ]
        lines.append(
            f"{len(self.steps)} steps; {self.planned_bytes:,} bytes planned, against"
            f" {self.unplanned_bytes:,} unplanned; {self.kept_bytes:,} kept"
        )
        return "\n".join(lines)


class _Watcher(NamedTuple):
    callback: Callable[[str, NDArray], object]
    with_inputs: bool
    is_active: Callable[[], bool]


class Executor:
    """A graph bound to arrays. `Symbol.bind` and `Symbol.simple_bind` make one.

    Use an executor from one thread at a time. Executors may share arrays freely.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context,
        args: Arrays,
        args_grad: Arrays | None,
        grad_req: Requests,
        aux_states: Arrays | None,
        sibling: Executor | None = None,
        group2ctx: Mapping[str, Context] | None = None,
    ) -> None:
        self._symbol, self._ctx, self._group2ctx = symbol, ctx, dict(group2ctx or {})
        self._watcher: _Watcher | None = None
        arg_names, aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self._arg_names, self._aux_names = arg_names, aux_names
        self._requests = _requests_by_name(grad_req, arg_names)
        self.arg_arrays = _required("args", args, arg_names)
        self.aux_arrays = _required("aux_states", aux_states or {}, aux_names)
        self.grad_arrays = _in_order("args_grad", args_grad or {}, arg_names)
        self.arg_dict = dict(zip(arg_names, self.arg_arrays, strict=True))
        self.aux_dict = dict(zip(aux_names, self.aux_arrays, strict=True))
        self.grad_dict = dict(zip(arg_names, self.grad_arrays, strict=True))
        if len(self.arg_dict) < len(arg_names):
            _refuse_shared_gradients(arg_names, self.grad_arrays)

        self._is_state = [is_state for _, is_state in symbol._graph.variables()]
        arrays = self.arg_arrays, self.grad_arrays, self.aux_arrays
        self._executor = self._compile(*arrays, sibling)
        #: Overwritten by each pass. One whose shape depends on values is replaced instead.
        self.outputs: list[NDArray] = self._executor.outputs()

    def _compile(
        self,
        args: list[NDArray],
        grads: list[NDArray | None],
        aux: list[NDArray],
        sibling: Executor | None,
        stream: Stream | None = None,
    ) -> Compiled | StreamingPasses:
        codes = [_REQUEST_CODES[self._requests[name]] for name in self._arg_names]
        arguments = zip(args, grads, codes, strict=True)
        states = ((array, None, 0) for array in aux)
        bindings = [next(states if is_state else arguments) for is_state in self._is_state]
        compile_graph = functools.partial(self._compile_graph, sibling)
        if stream is None:
            return compile_graph(self._symbol._graph, bindings)
        return StreamingPasses(stream, bindings, compile_graph)

    def _compile_graph(
        self, sibling: Executor | None, graph: _core.Symbol, bindings: list[Binding]
    ) -> Compiled:
        groups = {name: _resolve(place) for name, place in self._group2ctx.items()}
        shared = None if sibling is None else sibling._compiled
        return compile_on(graph, _resolve(self._ctx), groups, bindings, shared)

    @property
    def _compiled(self) -> Compiled:
        passes = self._executor
        return passes.compiled if isinstance(passes, StreamingPasses) else passes

    def _resize(self, shapes: Mapping[str, Shape], followers: Collection[str] = ()) -> None:
        """Binds new arrays of these shapes, and compiles again. A failure changes nothing.

        The variables named in `followers` take the shapes that follow. All others stay as they are.
        """
        if followers:
            shapes = with_followers(self._symbol, self.arg_dict | self.aux_dict, shapes, followers)
        args = resized(self._arg_names, self.arg_arrays, shapes)
        grads = resized(self._arg_names, self.grad_arrays, shapes)
        aux = resized(self._aux_names, self.aux_arrays, shapes)
        self._executor = self._compile(args, grads, aux, self, self._stream)
        self.arg_arrays[:], self.grad_arrays[:], self.aux_arrays[:] = args, grads, aux
        self.arg_dict.update(zip(self._arg_names, args, strict=True))
        self.grad_dict.update(zip(self._arg_names, grads, strict=True))
        self.aux_dict.update(zip(self._aux_names, aux, strict=True))
        self.outputs = self._executor.outputs()

    @property
    def _stream(self) -> Stream | None:
        return self._executor.stream if isinstance(self._executor, StreamingPasses) else None

    @functools.cached_property
    def _takes_packed_data(self) -> bool:
        return self._symbol._graph.takes_packed_data()

    def _fit(self, given: Mapping[str, Any], is_train: bool) -> None:
        """Checks the shapes of the arguments of a pass, and follows them where that is allowed."""
        shapes = {}
        for name, value in given.items():
            _check_known(name, self.arg_dict, "argument")
            bound = self.arg_dict[name]
            if differs_in_rows(bound, value) and (self._takes_packed_data or self._stream):
                shapes[name] = tuple(value.shape)
            else:
                _check_shape(name, bound, value)
        if not shapes:
            return
        absent_labels = [n for n in self._arg_names if n.endswith("label") and n not in given]
        try:
            self._resize(shapes, () if is_train else absent_labels)
        except MXNetError as error:
            raise MXNetError(
                f"{error}\nThe other arguments do not fit {shapes}: give forward all of those"
                " that change with the batch"
            ) from None

    @property
    def output_dict(self) -> dict[str, NDArray]:
        return dict(zip(self._symbol.list_outputs(), self.outputs, strict=True))

    def plan(self) -> Plan:
        """The plan of the last pass, or else of the first."""
        steps, planned, kept, unplanned = self._executor.plan()
        return Plan(list(map(PlanStep._make, steps)), planned, kept, unplanned)

    def debug_str(self) -> str:
        """The plan, as text."""
        return str(self.plan())

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], object] | None, monitor_all: bool = False
    ) -> None:
        """Has each forward pass call `callback(name, array)` for every output of every node.

        `monitor_all` adds the nodes' inputs. The next pass overwrites the arrays. Nodes are not
        fused meanwhile; a callback of None ends that.
        """
        self._watcher = None
        if callback is not None:
            self._watch(callback, monitor_all, when=lambda: True)

    def _watch(
        self, callback: Callable[[str, NDArray], object], inputs: bool, when: Callable[[], bool]
    ) -> None:
        self._watcher = _Watcher(callback, bool(inputs), when)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copies the arguments given by name, starts a pass and returns its outputs at once.

        In a graph on packed sequences, or while streaming, they may have any number of rows. An
        argument whose rows change gets a new array and gradient, and the outputs are new too.
        """
        self._fit(kwargs, is_train)
        for name, value in kwargs.items():
            self.arg_dict[name][:] = value
        watcher = self._watcher if self._watcher and self._watcher.is_active() else None
        self._executor.forward(bool(is_train), watcher is not None)
        self.outputs = self._executor.outputs()
        if watcher:
            for name, array in self._executor.watched(watcher.with_inputs):
                watcher.callback(name, array)
        return self.outputs

    def backward(self, out_grads: NDArray | Arrays | None = None, is_train: bool = True) -> None:
        """Starts computing the gradients of the last forward pass, in the mode that it ran in.

        `out_grads` holds the outputs' own gradients. Those left out are ones.
        """
        if isinstance(out_grads, NDArray):
            out_grads = [out_grads]
        elif isinstance(out_grads, Mapping):
            out_grads = _in_order("out_grads", out_grads, self._symbol.list_outputs())
        given = _checked("out_grads", out_grads or ())
        self._executor.backward([dy if dy is None else dy._dense() for dy in given])

    def prefetch(self, batch: Mapping[str, Any], kvstore: KVStore) -> dict[str, NDArray]:
        """Copies in the arguments in `batch`, and pulls the rows that the next pass will read.

        Each other row-sparse argument gets them from the key of its own name, and loses the rest.
        That pass reuses what an `nce_loss` draws for this. Returns the rows that each was given.
        """
        self._fit(batch, is_train=True)
        for name, value in batch.items():
            self.arg_dict[name][:] = value
        compiled = self._compiled
        return compiled.prefetch(kvstore, batch) if isinstance(compiled, SparseExecutor) else {}

    def reset_state(self) -> None:
        """Starts new sequences, which each later pass continues where the one before stopped.

        `RNN` and `sequence_context` then carry states, through which no gradient flows.
        """
        self._executor = passes = self._streaming()
        passes.stream.values = None

    def get_state(self) -> Snapshot:
        """A copy of what the next pass would continue: a list of arrays for each stateful node."""
        return self._streaming().get_state()

    def set_state(self, state: Sequence[Sequence[Any]]) -> None:
        """Continues from a copy of `state`, which has the shapes that `get_state` would give."""
        passes = self._streaming()
        passes.set_state(state)
        self._executor = passes

    def _streaming(self) -> StreamingPasses:
        """The passes in use if they stream, and else new ones that would."""
        passes = self._executor
        if not isinstance(passes, StreamingPasses):
            arrays = self.arg_arrays, self.grad_arrays, self.aux_arrays
            passes = self._compile(*arrays, self, Stream(self._symbol, self._ctx))
        return cast(StreamingPasses, passes)

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copies values into the bound arrays. On a wrong name or shape it copies none."""
        pairs = []
        for given, bound, kind in (
            (arg_params, self.arg_dict, "argument"),
            (aux_params or {}, self.aux_dict, "auxiliary state"),
        ):
            for name, value in given.items():
                if name in bound or not allow_extra_params:
                    _check_known(name, bound, kind)
                    _check_shape(name, bound[name], value)
                    pairs.append((bound[name], value))
        for target, value in pairs:
            target[:] = value

    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Sequence[int]
    ) -> Executor:
        """A new executor for other input shapes, on the same memory wherever that is large enough.

        Arguments that are not named may change shape only with `partial_shaping`, and an array may
        grow only with `allow_up_sizing`.
        """
        for name, shape in kwargs.items():
            _check_known(name, self.arg_dict, "argument")
            if 0 in shape:
                raise MXNetError(f"{name!r} cannot take shape {shape}: in a graph, 0 is unknown")
        arg_shapes, _, aux_shapes = self._symbol.infer_shape_partial(**kwargs)
        names = self._symbol.list_arguments() + self._symbol.list_auxiliary_states()
        shapes = dict(zip(names, arg_shapes + aux_shapes, strict=True))

        def reshaped(name: str, old: NDArray | None) -> NDArray | None:
            shape = shapes[name]
            if old is None or shape == old.shape or not shape or 0 in shape:
                return old
            change = f"{name!r} would change from shape {old.shape} to {shape}"
            if name not in kwargs and not partial_shaping:
                raise MXNetError(f"{change}; name it, or pass partial_shaping=True")
            if old.stype != "default":
                return zeros_beside(old, shape)
            if math.prod(shape) <= old.size:
                return _core.reused(old, shape)
            if not allow_up_sizing:
                raise MXNetError(f"{change}, which is larger; pass allow_up_sizing=True")
            return zeros(shape, old.context, old.dtype)

        args, grads, aux = (
            {name: reshaped(name, array) for name, array in arrays.items()}
            for arrays in (self.arg_dict, self.grad_dict, self.aux_dict)
        )
        return Executor(
            self._symbol, self._ctx, args, grads, self._requests, aux, self, self._group2ctx
        )


def _requests_by_name(grad_req: Requests, names: list[str]) -> dict[str, str]:
    if isinstance(grad_req, str):
        requests = dict.fromkeys(names, grad_req)
    elif isinstance(grad_req, Mapping):
        requests = {name: grad_req.get(name, "null") for name in names}
    else:
        _check_count("grad_req", grad_req, names)
        requests = dict(zip(names, grad_req, strict=True))
    for name, request in requests.items():
        if request not in _REQUEST_CODES:
            raise ValueError(f"grad_req of {name!r} must be null, write or add, got {request!r}")
    return requests


def _in_order(role: str, arrays: Arrays, names: list[str]) -> list[NDArray | None]:
    if isinstance(arrays, Mapping):
        return _checked(role, [arrays.get(name) for name in names])
    _check_count(role, arrays, names)
    return _checked(role, arrays)


def _required(role: str, arrays: Arrays, names: list[str]) -> list[NDArray]:
    ordered = _in_order(role, arrays, names)
    if missing := [name for name, array in zip(names, ordered, strict=True) if array is None]:
        raise ValueError(f"{role} has no array for {', '.join(missing)}")
    return [array for array in ordered if array is not None]


def _checked(role: str, arrays: Sequence[NDArray | None]) -> list[NDArray | None]:
    for array in arrays:
        if not isinstance(array, NDArray | None):
            raise TypeError(f"{role} must hold NDArrays, got {type(array).__name__}")
    return list(arrays)


def _check_count(role: str, items: Sequence[Any], names: list[str]) -> None:
    if len(items) != len(names):
        raise ValueError(f"{role} needs an item for each of {names}, got {len(items)}")


def _check_known(name: str, arrays: Mapping[str, NDArray], kind: str) -> None:
    if name not in arrays:
        raise ValueError(f"there is no {kind} {name!r}; the graph has {list(arrays)}")


def _check_shape(name: str, bound: NDArray, value: Any) -> None:
    if not hasattr(value, "shape"):
        raise TypeError(f"{name!r} must be an NDArray or a NumPy array, got {type(value).__name__}")
    if value.shape != bound.shape:
        raise MXNetError(f"{name!r} is bound with shape {bound.shape}, got {value.shape}")


def _refuse_shared_gradients(names: list[str], gradients: list[NDArray | None]) -> None:
    seen = set()
    for name, gradient in zip(names, gradients, strict=True):
        if gradient is not None and (name, id(gradient)) in seen:
            raise MXNetError(f"two variables are named {name!r}; make one, and use it twice")
        seen.add((name, id(gradient)))
