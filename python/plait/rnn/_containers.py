"""Cells that are made of several others."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from .. import symbol as sym
from .._checkpoint import Params
from ..ndarray import NDArray
from ..symbol import Symbol
from ._base import BaseRNNCell, RNNParams, StateInfo, Unrolled
from ._steps import Steps, apart, time_axis


class Container(BaseRNNCell):
    """Its states, variables and weights are those of its cells, in order."""

    def __init__(self, cells: Iterable[BaseRNNCell], params: RNNParams | None = None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []
        for cell in cells:
            self._add(cell)

    @property
    def state_info(self) -> StateInfo:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        return [state for cell in self._cells for state in cell.begin_state(func=func, **kwargs)]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Params:
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> Params:
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)

    def _add(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self._params._params.update(cell.params._params)

    def _with_states(
        self, states: Sequence[Symbol] | None
    ) -> Iterator[tuple[BaseRNNCell, list[Symbol]]]:
        """Each cell with its share of the states, or else of the first states."""
        rest = iter(self.begin_state() if states is None else states)
        return ((c, list(itertools.islice(rest, len(c.state_info)))) for c in self._cells)


class SequentialRNNCell(Container):
    """A stack, in which each cell reads the outputs of the one before."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__((), params)

    def add(self, cell: BaseRNNCell) -> None:
        """Puts a cell on top."""
        self._add(cell)

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        next_states = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            next_states += own
        return inputs, next_states

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        self.reset()
        last_states = []
        for place, (cell, own) in enumerate(self._with_states(begin_state), 1):
            merge = merge_outputs if place == len(self._cells) else None
            inputs, own = cell.unroll(length, inputs, own, layout, merge)
            last_states += own
        return inputs, last_states


class BidirectionalCell(Container):
    """Joins the outputs of `l_cell`, which runs forwards, and `r_cell`, which runs backwards.

    `unroll` returns the last states as two lists, one for each cell.
    """

    def __init__(
        self,
        l_cell: BaseRNNCell,
        r_cell: BaseRNNCell,
        params: RNNParams | None = None,
        output_prefix: str = "bi_",
    ) -> None:
        super().__init__((l_cell, r_cell), params)
        self._output_prefix = output_prefix

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        self.reset()
        steps = apart(inputs, length, layout)
        (left, left_states), (right, right_states) = (
            cell.unroll(length, steps[::way], own, layout, merge_outputs)
            for (cell, own), way in zip(self._with_states(begin_state), (1, -1), strict=True)
        )
        states, prefix = [left_states, right_states], self._output_prefix
        if isinstance(left, Symbol) and isinstance(right, Symbol):
            right = sym.reverse(right, axis=time_axis(layout))
            return sym.concat(left, right, dim=2, name=f"{prefix}out"), states
        pairs = zip(apart(left, length, layout), apart(right, length, layout)[::-1], strict=True)
        return [
            sym.concat(*pair, dim=1, name=f"{prefix}t{t}") for t, pair in enumerate(pairs)
        ], states
