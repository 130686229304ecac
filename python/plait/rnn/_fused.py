"""The cell that runs all its layers and steps in one `RNN` node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .. import ndarray as nd
from .. import symbol as sym
from .._checkpoint import Params
from .._flat_weights import GATE_NAMES, FlatWeights
from ..initializer import FusedRNN
from ..ndarray import NDArray
from ..symbol import Symbol
from ._base import BaseRNNCell, RNNParams, StateInfo, Unrolled
from ._cells import GRUCell, LSTMCell, RNNCell
from ._containers import BidirectionalCell, SequentialRNNCell
from ._modifiers import DropoutCell
from ._steps import Steps, in_form, merged, time_axis


class FusedRNNCell(BaseRNNCell):
    """`RNN` as a cell, which unrolls but takes no single step. `dropout` applies between layers.

    `unroll` returns the last states only with `get_next_state`. The default prefix is the mode's
    name and an underscore.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._layout = FlatWeights(mode, num_hidden, num_layers, bidirectional)
        self._dropout = dropout
        self._get_next_state = get_next_state
        self._forget_bias = forget_bias
        init = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=init)

    @property
    def state_info(self) -> StateInfo:
        net = self._layout
        shape = (net.layers * len(net.directions), 0, net.hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(1 + (net.mode == "lstm"))]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Params:
        unpacked, name = dict(args), str(self._parameter.name)
        blocks = self._layout.views(name, unpacked.pop(name))
        return unpacked | {self._prefix + block: view.copy() for block, view in blocks.items()}

    def pack_weights(self, args: Mapping[str, NDArray]) -> Params:
        packed, blocks = dict(args), []
        inputs = packed[f"{self._prefix}l0_i2h{GATE_NAMES[self._layout.mode][0]}_weight"].shape[1]
        for block, shape in self._layout.shapes(inputs):
            array = packed.pop(name := self._prefix + block)
            if array.shape != shape:
                raise ValueError(f"{name!r} must have shape {shape}, got {array.shape}")
            blocks.append(array.reshape(-1))
        return packed | {str(self._parameter.name): nd.concat(*blocks, dim=0)}

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        def swapped(x: Symbol) -> Symbol:
            return sym.swapaxes(x, dim1=0, dim2=1) if time_axis(layout) else x

        if time_axis(layout) > 1:
            raise ValueError(f"layout must be TNC or NTC, got {layout!r}")
        self.reset()
        outputs, *states = self._node(
            swapped(merged(inputs, length, layout)),
            self.begin_state() if begin_state is None else begin_state,
        )
        return in_form(swapped(outputs), length, layout, merge_outputs), states

    def unfuse(self) -> SequentialRNNCell:
        """A stack of plain cells that computes the same, from the same unpacked weights."""
        stack, prefix = SequentialRNNCell(), self._prefix
        for i in range(self._layout.layers):
            if i and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{prefix}_dropout{i - 1}_"))
            cell = self._plain_cell(f"{prefix}l{i}_")
            if self._layout.bidirectional:
                right = self._plain_cell(f"{prefix}r{i}_")
                cell = BidirectionalCell(cell, right, output_prefix=f"{prefix}bi_l{i}_")
            stack.add(cell)
        return stack

    def _node(self, data: Symbol, states: Sequence[Symbol]) -> Symbol:
        node: Symbol = data._apply(
            "RNN",
            self._parameter,
            *states,
            state_size=self._layout.hidden,
            num_layers=self._layout.layers,
            bidirectional=self._layout.bidirectional,
            mode=self._layout.mode,
            p=self._dropout,
            state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )
        return node

    def _plain_cell(self, prefix: str) -> BaseRNNCell:
        mode, hidden = self._layout.mode, self._layout.hidden
        if mode == "lstm":
            return LSTMCell(hidden, prefix, forget_bias=self._forget_bias)
        if mode == "gru":
            return GRUCell(hidden, prefix)
        return RNNCell(hidden, mode.removeprefix("rnn_"), prefix)
