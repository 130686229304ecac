"""The cells whose products are fully connected."""

from __future__ import annotations

from collections.abc import Sequence

from .. import symbol as sym
from .._flat_weights import GATE_NAMES
from ..initializer import Initializer, LSTMBias
from ..symbol import Symbol
from ._base import Activation, BaseRNNCell, RNNParams, StateInfo, activate
from ._gates import gru_gates, lstm_gates


class _DenseCell(BaseRNNCell):
    _mode = "rnn_tanh"

    def __init__(
        self,
        num_hidden: int,
        prefix: str,
        params: RNNParams | None,
        bias_init: Initializer | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._num_hidden = num_hidden
        self._iW, self._hW = self.params.get("i2h_weight"), self.params.get("h2h_weight")
        self._iB = self.params.get("i2h_bias", init=bias_init)
        self._hB = self.params.get("h2h_bias")

    @property
    def state_info(self) -> StateInfo:
        count = 2 if self._mode == "lstm" else 1
        return [{"shape": (0, self._num_hidden), "__layout__": "NC"} for _ in range(count)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATE_NAMES[self._mode]

    def _products(self, inputs: Symbol, state: Symbol, name: str) -> tuple[Symbol, Symbol]:
        width = self._num_hidden * len(self._gate_names)
        return (
            sym.FullyConnected(inputs, self._iW, self._iB, num_hidden=width, name=f"{name}i2h"),
            sym.FullyConnected(state, self._hW, self._hB, num_hidden=width, name=f"{name}h2h"),
        )


class RNNCell(_DenseCell):
    """An activation of the sum of the input's and the state's products."""

    def __init__(
        self,
        num_hidden: int,
        activation: Activation = "tanh",
        prefix: str = "rnn_",
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(num_hidden, prefix, params)
        self._activation = activation

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        name = self._next_step()
        i2h, h2h = self._products(inputs, states[0], name)
        output = activate(i2h + h2h, self._activation, name=f"{name}out")
        return output, [output]


class LSTMCell(_DenseCell):
    """A step of an LSTM, whose states are h and c. Its forget gate starts at `forget_bias`."""

    _mode = "lstm"

    def __init__(
        self,
        num_hidden: int,
        prefix: str = "lstm_",
        params: RNNParams | None = None,
        forget_bias: float = 1.0,
    ) -> None:
        super().__init__(num_hidden, prefix, params, LSTMBias(forget_bias))

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        name = self._next_step()
        i2h, h2h = self._products(inputs, states[0], name)
        return lstm_gates(i2h + h2h, states[1], "tanh", 1, name)


class GRUCell(_DenseCell):
    """A step of a GRU that resets after the state's product, as `RNN` does by default."""

    _mode = "gru"

    def __init__(
        self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None
    ) -> None:
        super().__init__(num_hidden, prefix, params)

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        name = self._next_step()
        i2h, h2h = self._products(inputs, states[0], f"{name}_")
        return gru_gates(i2h, h2h, states[0], "tanh", 1, name)
