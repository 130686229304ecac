"""Cells that have no weights of their own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import symbol as sym
from .._checkpoint import Params
from ..ndarray import NDArray
from ..symbol import Symbol
from ._base import BaseRNNCell, RNNParams, StateInfo, Unrolled
from ._steps import Steps, apart, in_form, merged


class DropoutCell(BaseRNNCell):
    """Applies `Dropout` with the chance `dropout`. It has no state."""

    def __init__(
        self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.dropout = dropout

    @property
    def state_info(self) -> StateInfo:
        return []

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, list(states)

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        steps = in_form(inputs, length, layout, merge_outputs)
        if isinstance(steps, Symbol):
            return self(steps, [])
        return super().unroll(length, steps, begin_state, layout)


class ModifierCell(BaseRNNCell):
    """Changes what `base_cell` does, with that cell's states and weights."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__(params=base_cell.params)
        self.base_cell = base_cell

    @property
    def state_info(self) -> StateInfo:
        return self.base_cell.state_info

    def begin_state(  # type: ignore[override]  # MXNet's name for `func`, which works too.
        self, init_sym: Callable[..., Symbol] = sym.zeros, **kwargs: Any
    ) -> list[Symbol]:
        return self.base_cell.begin_state(**{"func": init_sym, **kwargs})

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Params:
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> Params:
        return self.base_cell.pack_weights(args)


class ZoneoutCell(ModifierCell):
    """In training, leaves each item of the output or of a state as it was, with the given chance.

    The base cell must be one that can take single steps.
    """

    def __init__(
        self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs = zoneout_outputs
        self.zoneout_states = zoneout_states

    def reset(self) -> None:
        super().reset()
        self.prev_output: Symbol | None = None

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        output, next_states = self.base_cell(inputs, states)
        self.prev_output = _zone_out(self.prev_output, output, self.zoneout_outputs)
        pairs = zip(states, next_states, strict=True)
        return self.prev_output, [_zone_out(*pair, self.zoneout_states) for pair in pairs]


class ResidualCell(ModifierCell):
    """Adds each input to the base cell's output."""

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        output, states = self.base_cell(inputs, states)
        return _plus_residual(output, inputs), states

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        outputs, states = self.base_cell.unroll(length, inputs, begin_state, layout, merge_outputs)
        if isinstance(outputs, Symbol):
            return _plus_residual(outputs, merged(inputs, length, layout)), states
        return list(map(_plus_residual, outputs, apart(inputs, length, layout))), states


def _zone_out(old: Symbol | None, new: Symbol, chance: float) -> Symbol:
    if not chance:
        return new
    changes = sym.Dropout(sym.ones_like(new), p=chance)
    return sym.where(changes, new, sym.zeros_like(new) if old is None else old)


def _plus_residual(output: Symbol, residual: Symbol) -> Symbol:
    return sym.elemwise_add(output, residual, name=f"{output.name}_plus_residual")
