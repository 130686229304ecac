"""The cells whose products are convolutions, and whose states are images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from .. import symbol as sym
from .._flat_weights import GATE_NAMES
from ..initializer import Initializer
from ..symbol import Symbol
from ._base import Activation, BaseRNNCell, RNNParams, StateInfo, activate
from ._gates import gru_gates, lstm_gates

_Init: TypeAlias = Initializer | str | None
_Extents: TypeAlias = Sequence[int]


def _leaky_relu(x: Symbol, **kwargs: Any) -> Symbol:
    return sym.LeakyReLU(x, act_type="leaky", slope=0.2, **kwargs)


class BaseConvRNNCell(BaseRNNCell):
    """A cell on batches of `input_shape`, with `num_hidden` channels in each state.

    The `i2h_` settings are those of the input's convolution. The state's keeps its size, so
    `h2h_kernel` must be odd.
    """

    def __init__(
        self,
        input_shape: _Extents,
        num_hidden: int,
        h2h_kernel: _Extents,
        h2h_dilate: _Extents,
        i2h_kernel: _Extents,
        i2h_stride: _Extents,
        i2h_pad: _Extents,
        i2h_dilate: _Extents,
        i2h_weight_initializer: _Init,
        h2h_weight_initializer: _Init,
        i2h_bias_initializer: _Init,
        h2h_bias_initializer: _Init,
        activation: Activation,
        prefix: str = "",
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        if any(extent % 2 == 0 for extent in h2h_kernel):
            raise ValueError(f"h2h_kernel must be odd along each axis, got {h2h_kernel}")
        super().__init__(prefix, params)
        self._num_hidden = num_hidden
        self._activation = activation
        self._conv_layout = conv_layout
        self._channel_axis = conv_layout.index("C")
        self._i2h: dict[str, Any] = {
            "kernel": i2h_kernel,
            "stride": i2h_stride,
            "pad": i2h_pad,
            "dilate": i2h_dilate,
            "layout": conv_layout,
        }
        self._h2h: dict[str, Any] = {
            "kernel": h2h_kernel,
            "pad": tuple(k // 2 * d for k, d in zip(h2h_kernel, h2h_dilate, strict=True)),
            "dilate": h2h_dilate,
            "layout": conv_layout,
        }
        self._iW = self.params.get("i2h_weight", init=i2h_weight_initializer)
        self._hW = self.params.get("h2h_weight", init=h2h_weight_initializer)
        self._iB = self.params.get("i2h_bias", init=i2h_bias_initializer)
        self._hB = self.params.get("h2h_bias", init=h2h_bias_initializer)

        image = sym.var("image", shape=input_shape)
        state = sym.Convolution(image, num_filter=num_hidden, name=f"{prefix}i2h", **self._i2h)
        _, [shape], _ = state.infer_shape_partial()
        self._state_shape = (0, *shape[1:])

    @property
    def state_info(self) -> StateInfo:
        return [{"shape": self._state_shape, "__layout__": self._conv_layout}]

    def _conv_forward(
        self, inputs: Symbol, states: Sequence[Symbol], name: str
    ) -> tuple[Symbol, Symbol]:
        filters = self._num_hidden * len(self._gate_names)
        i2h = sym.Convolution(
            inputs, self._iW, self._iB, num_filter=filters, name=f"{name}i2h", **self._i2h
        )
        h2h = sym.Convolution(
            states[0], self._hW, self._hB, num_filter=filters, name=f"{name}h2h", **self._h2h
        )
        return i2h, h2h


class _ConvCell(BaseConvRNNCell):
    """Supplies the defaults. Without a `prefix`, the subclass's own applies."""

    _mode: str
    _default_prefix: str

    def __init__(
        self,
        input_shape: _Extents,
        num_hidden: int,
        h2h_kernel: _Extents = (3, 3),
        h2h_dilate: _Extents = (1, 1),
        i2h_kernel: _Extents = (3, 3),
        i2h_stride: _Extents = (1, 1),
        i2h_pad: _Extents = (1, 1),
        i2h_dilate: _Extents = (1, 1),
        i2h_weight_initializer: _Init = None,
        h2h_weight_initializer: _Init = None,
        i2h_bias_initializer: _Init = "zeros",
        h2h_bias_initializer: _Init = "zeros",
        activation: Activation = _leaky_relu,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(
            input_shape,
            num_hidden,
            h2h_kernel,
            h2h_dilate,
            i2h_kernel,
            i2h_stride,
            i2h_pad,
            i2h_dilate,
            i2h_weight_initializer,
            h2h_weight_initializer,
            i2h_bias_initializer,
            h2h_bias_initializer,
            activation,
            self._default_prefix if prefix is None else prefix,
            params,
            conv_layout,
        )

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATE_NAMES[self._mode]


class ConvRNNCell(_ConvCell):
    """`RNNCell` on images. The activation is a leaky rectifier of slope 0.2 by default."""

    _mode, _default_prefix = "rnn_tanh", "ConvRNN_"

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        name = self._next_step()
        i2h, h2h = self._conv_forward(inputs, states, name)
        output = activate(i2h + h2h, self._activation, name=f"{name}out")
        return output, [output]


class ConvLSTMCell(_ConvCell):
    """`LSTMCell` on images, with `activation` in place of tanh."""

    _mode, _default_prefix = "lstm", "ConvLSTM_"

    @property
    def state_info(self) -> StateInfo:
        return super().state_info + super().state_info

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        name = self._next_step()
        i2h, h2h = self._conv_forward(inputs, states, name)
        return lstm_gates(i2h + h2h, states[1], self._activation, self._channel_axis, name)


class ConvGRUCell(_ConvCell):
    """`GRUCell` on images, with `activation` in place of tanh."""

    _mode, _default_prefix = "gru", "ConvGRU_"

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        name = self._next_step()
        i2h, h2h = self._conv_forward(inputs, states, name)
        return gru_gates(i2h, h2h, states[0], self._activation, self._channel_axis, name)
