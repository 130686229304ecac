"""The states that an executor carries from one chunk of its sequences to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import _core
from .._requests import NULL
from ..base import MXNetError
from ..context import Context
from ..ndarray import NDArray, array, empty, zeros
from ._sparse import Binding, Compiled

if TYPE_CHECKING:
    from ..symbol import Symbol

#: For each stateful node, its arrays.
Snapshot: TypeAlias = list[list[NDArray]]


class Stream:
    """A graph that takes its states in and gives them out, and their values between passes."""

    def __init__(self, symbol: Symbol, ctx: Context) -> None:
        self.symbol, self.ctx = symbol, ctx
        self.graph, self.nodes = symbol._graph.streaming()
        #: For each carried array: its node, its variable, and what it starts as.
        self.carried = [(node, *carried) for node, arrays in self.nodes for carried in arrays]
        #: None after a reset, when the next pass may have any number of sequences.
        self.values: list[NDArray] | None = None

    def by_node(self, arrays: Sequence[NDArray]) -> Snapshot:
        rest = iter(arrays)
        return [[next(rest) for _ in carried] for _, carried in self.nodes]


class StreamingPasses:
    """Stands in for a compiled graph, on one set of arrays, and hides the states from its user."""

    def __init__(
        self,
        stream: Stream,
        bindings: list[Binding],
        compile_graph: Callable[[_core.Symbol, list[Binding]], Compiled],
    ) -> None:
        self.stream = stream
        self._num_outputs = len(stream.symbol)
        values = (value for value, _, _ in bindings)
        self._variables = dict(zip(stream.symbol.list_inputs(), values, strict=True))
        self._inputs = dict(self._make_inputs())
        given = iter(bindings)
        self.compiled = compile_graph(
            stream.graph,
            [
                (self._inputs[name], None, NULL) if name in self._inputs else next(given)
                for name, _ in stream.graph.variables()
            ],
        )
        self.watched, self.plan = self.compiled.watched, self.compiled.plan
        self.backward = self.compiled.backward

    def forward(self, is_train: bool, is_watched: bool) -> None:
        # The states move in only now, as the last backward pass needed those before them.
        moves = list(zip(self.stream.carried, self._values(), self._inputs.values(), strict=True))
        for (node, _, _), value, target in moves:
            if value.shape != target.shape:
                raise MXNetError(
                    f"node {node!r} carries a state of shape {value.shape}, but this batch needs"
                    f" {target.shape}: the number of sequences is fixed until reset_state"
                )
        for _, value, target in moves:
            value.copyto(target)
        self.compiled.forward(is_train, is_watched)
        self.stream.values = self.compiled.outputs()[self._num_outputs :]

    def outputs(self) -> list[NDArray]:
        return self.compiled.outputs()[: self._num_outputs]

    def get_state(self) -> Snapshot:
        return self.stream.by_node([value.copy() for value in self._values()])

    def set_state(self, snapshot: Sequence[Sequence[Any]]) -> None:
        names = [node for node, _ in self.stream.nodes]
        if len(snapshot) != len(names):
            raise ValueError(f"the state needs an entry for each of {names}, got {len(snapshot)}")
        models = self.stream.by_node(self.stream.values or list(self._inputs.values()))
        values = []
        for node, entry, own in zip(names, snapshot, models, strict=True):
            shapes, needed = ([getattr(x, "shape", None) for x in xs] for xs in (entry, own))
            if shapes != needed:
                raise ValueError(f"node {node!r} needs arrays of shapes {needed}, got {shapes}")
            values += [array(x, self.stream.ctx, y.dtype) for x, y in zip(entry, own, strict=True)]
        self.stream.values = values

    def _make_inputs(self) -> Iterator[tuple[str, NDArray]]:
        graph, variables = self.stream.graph, self._variables.items()
        _, shapes = graph.infer_shapes({name: value.shape for name, value in variables})
        _, dtypes = graph.infer_types({name: value._dtype for name, value in variables})
        forms = zip(shapes[self._num_outputs :], dtypes[self._num_outputs :], strict=True)
        for (node, variable, _), (shape, dtype) in zip(self.stream.carried, forms, strict=True):
            if shape is None or -1 in shape:
                raise MXNetError(
                    f"node {node!r} cannot stream: its state's shape depends on values"
                )
            yield variable, empty(shape, self.stream.ctx, dtype)

    def _values(self) -> list[NDArray]:
        """What the next pass starts from."""
        if self.stream.values is not None:
            return self.stream.values
        return [self._first(first, self._inputs[name]) for _, name, first in self.stream.carried]

    def _first(self, graph: _core.Symbol | None, model: NDArray) -> NDArray:
        value = zeros(model.shape, self.stream.ctx, model.dtype)
        if graph is not None:
            first, ctx = type(self.stream.symbol)(graph), self.stream.ctx
            arrays = {n: self._variables[n].as_in_context(ctx) for n in first.list_inputs()}
            value[:] = first.bind(ctx, arrays, aux_states=arrays).forward()[0]
        return value
