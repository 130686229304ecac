"""Initializers for the parameters of recurrent layers."""

from __future__ import annotations

from .._flat_weights import FlatWeights
from ..ndarray import NDArray
from ._base import InitDesc, Initializer, create, register


@register
class LSTMBias(Initializer):
    """Sets the second quarter of a bias, the forget gate's, to `forget_bias`, and the rest to 0."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        hidden = len(arr) // 4
        arr[:] = 0
        arr[hidden : 2 * hidden] = self.forget_bias


@register
class FusedRNN(Initializer):
    """Fills the flat parameters of `RNN` a gate at a time, by `init` or else by the network's own.

    Both biases of an LSTM's forget gate start at `forget_bias`.
    """

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = None if init is None else create(init)
        super().__init__(
            init=self._init and self._init.dumps(),
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=mode,
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )
        self._layout = FlatWeights(mode, num_hidden, num_layers, bidirectional)
        self._forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        global_init = getattr(name, "global_init", None)
        fill = self._init or global_init
        if fill is None or fill is self:
            raise ValueError(f"FusedRNN needs an init with which to fill {name!r}")
        for block, view in self._layout.views(name, arr).items():
            if block.endswith("_f_bias"):
                view[:] = self._forget_bias
            else:
                fill(InitDesc(block, global_init=global_init), view)

    _init_default = _init_weight
