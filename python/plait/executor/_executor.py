"""The executor class."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from .. import _core
from .._requests import NULL, Requests, request_code, requests_by_name
from ..base import MXNetError
from ..context import Context, _resolve
from ..ndarray import NDArray
from ._given import (
    Arrays,
    check_known,
    check_shape,
    checked,
    in_order,
    refuse_shared_gradients,
    required,
)
from ._plan import Plan, PlanStep
from ._resizing import Reshaping, Shape, differs_in_rows, resized, with_followers
from ._sparse import Binding, Compiled, SparseExecutor, compile_on
from ._streaming import Snapshot, Stream, StreamingPasses

if TYPE_CHECKING:
    from ..kvstore import KVStore
    from ..symbol import Symbol


class Watcher(NamedTuple):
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
        self._watcher: Watcher | None = None
        arg_names, aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self._arg_names, self._aux_names = arg_names, aux_names
        self._requests = requests_by_name(grad_req, arg_names)
        self.arg_arrays = required("args", args, arg_names)
        self.aux_arrays = required("aux_states", aux_states or {}, aux_names)
        self.grad_arrays = in_order("args_grad", args_grad or {}, arg_names)
        self.arg_dict = dict(zip(arg_names, self.arg_arrays, strict=True))
        self.aux_dict = dict(zip(aux_names, self.aux_arrays, strict=True))
        self.grad_dict = dict(zip(arg_names, self.grad_arrays, strict=True))
        if len(self.arg_dict) < len(arg_names):
            refuse_shared_gradients(arg_names, self.grad_arrays)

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
        codes = [request_code(self._requests[name]) for name in self._arg_names]
        arguments = zip(args, grads, codes, strict=True)
        states = ((array, None, NULL) for array in aux)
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
            check_known(name, self.arg_dict, "argument")
            bound = self.arg_dict[name]
            if differs_in_rows(bound, value) and (self._takes_packed_data or self._stream):
                shapes[name] = tuple(value.shape)
            else:
                check_shape(name, bound, value)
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
            self._watcher = Watcher(callback, bool(monitor_all), lambda: True)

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
            out_grads = in_order("out_grads", out_grads, self._symbol.list_outputs())
        given = checked("out_grads", out_grads or ())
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
                    check_known(name, bound, kind)
                    check_shape(name, bound[name], value)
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
            check_known(name, self.arg_dict, "argument")
            if 0 in shape:
                raise MXNetError(f"{name!r} cannot take shape {shape}: in a graph, 0 is unknown")
        reshaped = Reshaping(self._symbol, kwargs, partial_shaping, allow_up_sizing)
        args, grads, aux = (
            {name: reshaped(name, array) for name, array in arrays.items()}
            for arrays in (self.arg_dict, self.grad_dict, self.aux_dict)
        )
        return Executor(
            self._symbol, self._ctx, args, grads, self._requests, aux, self, self._group2ctx
        )
