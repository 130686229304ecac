"""Training steps of a stack of LSTM layers, on equal lengths and on those of real sentences."""

import itertools

import numpy as np

from ..harness import PLAIT
from . import Case, Step, draw, plait, pytorch, sentence_lengths

_LAYERS, _SIZE, _BATCH, _STEPS = 2, 256, 32, 64
_SENTENCE_BATCHES = 4
_RATE, _MOMENTUM = 1e-4, 0.9
_PARAMETERS = _LAYERS * 8 * _SIZE * (_SIZE + 1)


def _first_parameters() -> np.ndarray:
    return draw(0, _PARAMETERS, scale=_SIZE**-0.5)


def _batches(sentences: bool) -> list[tuple[list[int], np.ndarray, np.ndarray]]:
    """The lengths, inputs and targets of each. Sentences are packed, and come longest first."""
    if not sentences:
        return [([_STEPS] * _BATCH, draw(1, _STEPS, _BATCH, _SIZE), draw(2, _STEPS, _BATCH, _SIZE))]
    shape = _SENTENCE_BATCHES, _BATCH
    drawn = np.random.RandomState(0).choice(sentence_lengths(), shape, replace=False)
    return [
        (sorted(lengths, reverse=True), draw(1, sum(lengths), _SIZE), draw(2, sum(lengths), _SIZE))
        for lengths in drawn.tolist()
    ]


def _ours(sentences: bool, data_gradient: bool) -> Step:
    import plait as mx

    weights, momentum = mx.nd.array(_first_parameters()), mx.nd.zeros(_PARAMETERS)
    weights.attach_grad()
    zeros = mx.nd.zeros((_LAYERS, _BATCH, _SIZE))
    batches = []
    for lengths, x, target in _batches(sentences):
        offsets = mx.nd.array(np.cumsum([0, *lengths]), dtype="int32")
        more = {"offsets": offsets} if sentences else {"state": zeros, "state_cell": zeros}
        batches.append((mx.nd.array(x), mx.nd.array(target.reshape(-1, _SIZE)), more))
        if data_gradient:
            batches[-1][0].attach_grad()
    layers = {"mode": "lstm", "state_size": _SIZE, "num_layers": _LAYERS, "packed": sentences}

    def step():
        for x, target, more in batches:
            with mx.autograd.record():
                y = mx.nd.RNN(x, weights, **more, **layers)
                loss = mx.nd.squared_error_loss(y.reshape(target.shape), target).sum()
            loss.backward()
            mx.nd.sgd_mom_update(weights, weights.grad, momentum, _RATE, _MOMENTUM, out=weights)
        return [loss, *_in_parts(weights.grad)]

    return step


def _in_parts(flat):
    """Each weight and bias."""
    sizes = [4 * _SIZE * _SIZE] * (2 * _LAYERS) + [4 * _SIZE] * (2 * _LAYERS)
    return [flat[a:b] for a, b in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _theirs(
    sentences: bool, data_gradient: bool, packed: bool = False, onednn: bool = True
) -> Step:
    import torch
    from torch.nn.utils.rnn import pack_sequence, pad_sequence

    lstm = torch.nn.LSTM(_SIZE, _SIZE, _LAYERS)
    weights = [w for _, w in sorted(lstm.named_parameters(), key=lambda pair: "bias" in pair[0])]
    for weight, first in zip(weights, _in_parts(_first_parameters()), strict=True):
        weight.data.copy_(torch.from_numpy(first).view_as(weight))
    optimizer = torch.optim.SGD(weights, _RATE, _MOMENTUM, fused=True)

    def prepare(lengths, x, target):
        """The input, the array in it that gets a gradient, and the loss of an output."""
        x, target = torch.from_numpy(x), torch.from_numpy(target)
        if packed:
            x, target = pack_sequence(x.split(lengths)), pack_sequence(target.split(lengths)).data
            return x, x.data, lambda y: squared_error(y.data, target)
        if not sentences:
            return x, x, lambda y: squared_error(y, target)
        mask = pad_sequence(torch.ones(len(x), 1).split(lengths))
        x, target = pad_sequence(x.split(lengths)), pad_sequence(target.split(lengths))
        return x, x, lambda y: squared_error(y * mask, target)

    def squared_error(y, target):
        return torch.nn.functional.mse_loss(y, target, reduction="sum")

    batches = [prepare(*batch) for batch in _batches(sentences)]

    def step():
        torch.backends.mkldnn.enabled = onednn
        for x, leaf, loss_of in batches:
            optimizer.zero_grad()
            leaf.requires_grad_(data_gradient).grad = None
            loss = loss_of(lstm(x)[0])
            loss.backward()
            optimizer.step()
        torch.backends.mkldnn.enabled = True
        return [loss, *(weight.grad for weight in weights)]

    return step


def _case(settings: dict[str, dict[str, bool]], target: float, **work: bool) -> Case:
    peers = {f"PyTorch {name}": pytorch(_theirs, **work, **each) for name, each in settings.items()}
    return Case({PLAIT: plait(_ours, **work), **peers}, target, needs_corpus=work["sentences"])


_BACK_ENDS = {"oneDNN": {}, "native": {"onednn": False}}
_FORMS = {"padded": {}, "packed": {"packed": True}}

CASES = {
    "lstm": _case(_BACK_ENDS, 1.3, sentences=False, data_gradient=False),
    "lstm-data-gradient": _case(_BACK_ENDS, 1.3, sentences=False, data_gradient=True),
    "lstm-sentences": _case(_FORMS, 2, sentences=True, data_gradient=True),
}
