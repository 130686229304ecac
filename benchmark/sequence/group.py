"""The training step of `lstm`, written with `recurrent_group`, beside the fused operator."""

import functools

import numpy as np

from ..harness import PLAIT
from . import Case, Step, lstm, plait
from .lstm import _BATCH, _LAYERS, _MOMENTUM, _RATE, _SIZE, _STEPS

_NAMES = [
    f"{side}{layer}_{kind}"
    for kind in ("weight", "bias")
    for layer in range(_LAYERS)
    for side in ("i2h", "h2h")
]


def _in_groups(stacked: bool) -> Step:
    """With `stacked`, one step holds all the layers. Otherwise each is a group of its own."""
    import plait as mx

    def cells(layers, x, *states):
        nexts = []
        for layer, h, c in zip(layers, states[::2], states[1::2], strict=True):
            gates = mx.sym.FullyConnected(x, num_hidden=4 * _SIZE, name=f"i2h{layer}")
            gates += mx.sym.FullyConnected(h, num_hidden=4 * _SIZE, name=f"h2h{layer}")
            x, c = mx.sym.lstm_step(gates, c)
            nexts += [x, c]
        return x, nexts

    params = {
        name: mx.nd.array(part.reshape(-1, _SIZE) if name.endswith("weight") else part)
        for name, part in zip(_NAMES, lstm._in_parts(lstm._first_parameters()), strict=True)
    }
    momenta = [mx.nd.zeros_like(weight) for weight in params.values()]
    ((_, *by_time),) = lstm._batches(sentences=False)
    x, target = (mx.nd.array(each.swapaxes(0, 1).reshape(-1, _SIZE)) for each in by_time)
    offsets = mx.nd.array(np.arange(_BATCH + 1) * _STEPS, dtype="int32")
    for leaf in x, *params.values():
        leaf.attach_grad()
    groups = [range(_LAYERS)] if stacked else [[layer] for layer in range(_LAYERS)]

    def step():
        with mx.autograd.record():
            y = x
            for layers in groups:
                zeros = [mx.sequence.Memory(_SIZE)] * (2 * len(layers))
                cell = functools.partial(cells, layers)
                y = mx.nd.recurrent_group(cell, (y, offsets), memories=zeros, params=params)
            loss = (y - target).square().sum()
        loss.backward()
        for weight, momentum in zip(params.values(), momenta, strict=True):
            mx.nd.sgd_mom_update(weight, weight.grad, momentum, _RATE, _MOMENTUM, out=weight)
        return [loss, *(weight.grad for weight in params.values())]

    return step


CASES = {
    name: Case(
        {
            PLAIT: plait(_in_groups, stacked=stacked),
            "Plait RNN": plait(lstm._ours, sentences=False, data_gradient=True),
        },
        limit=2,
    )
    for name, stacked in [("group", False), ("group-stacked", True)]
}
