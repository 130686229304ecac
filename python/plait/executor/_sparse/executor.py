"""Runs a graph whose arguments or gradients are sparse, on one of the core's executors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ... import _core
from ..._requests import ADD, NULL, WRITE
from ...base import MXNetError
from ...ndarray import NDArray, zeros
from ...ndarray._indexing import index_beside
from ...ndarray.sparse import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from ...ndarray.sparse._parts import Parts
from .feed import Feed
from .reads import rows_read
from .rewrite import Rewrite, part_name

if TYPE_CHECKING:
    from ...kvstore import KVStore

Device: TypeAlias = tuple[int, int]
#: A variable's value, its gradient and the code of its request.
Binding: TypeAlias = tuple[NDArray, NDArray | None, int]
Bindings: TypeAlias = Sequence[Binding]
Compiled: TypeAlias = "_core.Executor | _core.PlacedExecutor | SparseExecutor"


def compile_on(
    graph: _core.Symbol,
    home: Device,
    groups: Mapping[str, Device],
    bindings: Bindings,
    sibling: Compiled | None,
    by_rows: Sequence[int] = (),
) -> Compiled:
    """The kind of executor that these arrays and devices need. It shares memory with `sibling`."""
    if any(isinstance(x, BaseSparseNDArray) for binding in bindings for x in binding[:2]):
        return SparseExecutor(graph, home, groups, bindings, sibling)
    if isinstance(sibling, SparseExecutor):
        sibling = sibling.inner
    if groups:
        placed = sibling if isinstance(sibling, _core.PlacedExecutor) else None
        return _core.PlacedExecutor(graph, home, groups, bindings, placed)
    plain = sibling if isinstance(sibling, _core.Executor) else None
    return _core.Executor(graph, home, bindings, plain, by_rows)


class SparseExecutor:
    """It has the methods of the core's executors.

    A row-sparse argument is bound by its table, and a CSR argument by its parts. Stages on several
    devices copy values and gradients whole, so there a dense array stands behind each sparse one.
    """

    def __init__(
        self,
        graph: _core.Symbol,
        home: Device,
        groups: Mapping[str, Device],
        bindings: Bindings,
        sibling: Compiled | None,
    ) -> None:
        self._home, self._groups = home, groups
        names = [name for name, _ in graph.variables()]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise MXNetError(f"with sparse arrays, no two variables may be named {twice[0]!r}")
        self._arguments = {name: binding[0] for name, binding in zip(names, bindings, strict=True)}
        self._tables = self._of_kind(RowSparseNDArray)
        matrices = self._of_kind(CSRNDArray)

        older = sibling if isinstance(sibling, SparseExecutor) else None
        key = graph, set(matrices), set(self._tables)
        self._rewrite: Rewrite = (
            older._rewrite if older and older._rewrite.key == key else Rewrite(*key)
        )
        rooms = {name: feed.room for name, feed in older._feeds.items()} if older else {}
        self._feeds: dict[str, Feed] = {
            name: Feed(matrix, rooms.get(name, 1)) for name, matrix in matrices.items()
        }

        #: For each sparse gradient: the array, whether it adds, and any dense one that stands in.
        self._gradients: dict[str, tuple[BaseSparseNDArray, bool, NDArray | None]] = {}
        self._bindings = {
            name: (self._bind_value(value), *self._bind_gradient(name, gradient, request))
            for name, (value, gradient, request) in zip(names, bindings, strict=True)
        }
        self._draws = self._bind_draws()
        self._has_drawn = False
        self._compile(sibling)

    def _of_kind(self, kind: type[Any]) -> dict[str, Any]:
        return {name: x for name, x in self._arguments.items() if isinstance(x, kind)}

    def _bind_value(self, value: NDArray) -> NDArray:
        if isinstance(value, RowSparseNDArray):
            return value._as_table()
        if isinstance(value, CSRNDArray):  # Only its shape is read.
            return value._elements() if self._groups else value._history
        return value

    def _bind_gradient(
        self, name: str, gradient: NDArray | None, request: int
    ) -> tuple[NDArray | None, int]:
        if request == NULL:
            return None, NULL
        if not isinstance(gradient, BaseSparseNDArray):
            return gradient, request
        dense = zeros(gradient.shape, gradient.context, gradient._dtype) if self._groups else None
        self._gradients[name] = gradient, request == ADD, dense
        return gradient._history if dense is None else dense, WRITE

    def _bind_draws(self) -> list[_core.Executor]:
        if not self._rewrite.draws:
            return []
        graph = self._rewrite.graph
        inferred, _ = graph.infer_shapes({name: x.shape for name, x in self._arguments.items()})
        draws = []
        for (name, _), shape in zip(graph.variables(), inferred, strict=True):
            if name in self._rewrite.draws:
                like = _core.placeholder(shape or (), "int32", self._home)
                draw = self._rewrite.draws[name]
                draws.append(_core.Executor(draw, self._home, [(like, None, NULL)], None, ()))
                self._arguments[name] = draws[-1].outputs()[0]
                self._bindings[name] = self._arguments[name], None, NULL
        return draws

    def _compile(self, sibling: Compiled | None) -> None:
        for name, feed in self._feeds.items():
            for part, array in zip(Parts._fields, feed.arrays, strict=True):
                self._bindings[part_name(name, part)] = array, None, NULL
        graph, places = self._rewrite.graph, self._rewrite.places
        bindings = [self._bindings[name] for name in places]
        by_rows = [places[name] for name in self._gradients]
        self.inner: Any = compile_on(graph, self._home, self._groups, bindings, sibling, by_rows)

    def prefetch(self, store: KVStore, batch: Collection[str]) -> dict[str, NDArray]:
        """Draws for the next pass, and pulls the rows that it will read of each table."""
        self._draw()
        self._has_drawn = True
        pulled = {}
        for name, table in self._tables.items():
            if name in batch:
                continue
            rows = rows_read(self._rewrite.reads[name], self._arguments, len(table))
            pulled[name] = index_beside(table, rows)
            store.row_sparse_pull(name, table, row_ids=pulled[name])
        return pulled

    def _draw(self) -> None:
        for draw in self._draws:
            draw.forward(False, False)

    def forward(self, is_train: bool, is_watched: bool) -> None:
        if not self._has_drawn:
            self._draw()
        self._has_drawn = False
        grown = [feed.update() for feed in self._feeds.values()]
        if any(grown):
            self._compile(self)
        self.inner.forward(is_train, is_watched)

    def backward(self, head_gradients: list[NDArray | None]) -> None:
        self.inner.backward(head_gradients)
        for name, (gradient, adds, dense) in self._gradients.items():
            if dense is None:
                rows, ids = self.inner.gradient_by_rows(self._rewrite.places[name])
            else:
                rows, ids = dense, None
            gradient._receive(rows, ids, adds)

    def outputs(self) -> list[NDArray]:
        outputs: list[NDArray] = self.inner.outputs()
        return outputs

    def watched(self, with_inputs: bool) -> list[tuple[str, NDArray]]:
        watched: list[tuple[str, NDArray]] = self.inner.watched(with_inputs)
        # A variable is listed under its own name, and then under that of the input.
        for place, (name, _) in enumerate(watched):
            if name in self._feeds:
                matrix = self._feeds[name].matrix
                watched[place : place + 2] = (name, matrix), (watched[place + 1][0], matrix)
        return watched

    def plan(self) -> Any:
        return self.inner.plan()
