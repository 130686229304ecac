"""Training steps on large tables, whose cost should follow the batch and not the table."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..harness import PLAIT
from . import Case, Step, draw, plait, pytorch

_SMALL, _LARGE = 100_000, 1_000_000
_BATCH, _WIDTH, _EACH = 256, 64, 16
_RATE = 0.01
# Enough that a step's rows have left the cache by the time that they come again.
_BATCHES = 256


def _batches(rows: int, *shape: int, convert: Callable[[np.ndarray], Any]) -> Iterator[Any]:
    ids = np.random.RandomState(0).randint(0, rows, (_BATCHES, *shape))
    return itertools.cycle([convert(each) for each in ids])


def _table(rows: int) -> np.ndarray:
    return np.resize(draw(1, 1000, _WIDTH, scale=0.1), (rows, _WIDTH))


def _ours(layer: str, rows: int) -> Step:
    import plait as mx

    nd = mx.nd
    x, dy = nd.array(draw(2, _BATCH, _WIDTH)), nd.array(draw(3, _BATCH, _EACH, _WIDTH))
    weight, bias = nd.array(_table(rows)), nd.zeros(rows)
    forward = {
        "embedding": lambda ids: nd.Embedding(ids, weight, rows, _WIDTH) * dy,
        "selective": lambda ids: nd.selective_fully_connected(x, ids, weight, bias),
        "nce": lambda ids: nd.nce_loss(x, ids, weight, bias, None, rows, _EACH - 1)[0],
        "tree": lambda ids: nd.hierarchical_sigmoid_loss(x, ids, weight, bias, rows + 1),
    }[layer]
    shape = (_BATCH, _EACH) if layer in ("embedding", "selective") else (_BATCH,)
    batches = _batches(rows, *shape, convert=lambda ids: nd.array(ids, dtype="int64"))
    parameters = [weight] if layer == "embedding" else [weight, bias]
    for parameter in parameters:
        parameter.attach_grad(stype="row_sparse")
    x.attach_grad()
    update = mx.optimizer.get_updater(mx.optimizer.Adam(_RATE))

    def step() -> list[Any]:
        with mx.autograd.record():
            y = forward(next(batches))
        y.backward()
        for index, parameter in enumerate(parameters):
            update(index, parameter.grad, parameter)
        return [y, weight[:10_000]]

    return step


def _theirs(rows: int) -> Step:
    import torch

    dy = torch.from_numpy(draw(3, _BATCH, _EACH, _WIDTH))
    weight = torch.from_numpy(_table(rows)).requires_grad_()
    batches = _batches(rows, _BATCH, _EACH, convert=torch.from_numpy)
    optimizer, ones = torch.optim.SparseAdam([weight], _RATE), torch.ones_like(dy)

    def step() -> list[Any]:
        optimizer.zero_grad()
        y = torch.nn.functional.embedding(next(batches), weight, sparse=True) * dy
        y.backward(ones)
        optimizer.step()
        return [y, weight.detach()[:10_000]]

    return step


def _growth(layer: str, limit: float) -> Case:
    large, small = (plait(_ours, layer=layer, rows=rows) for rows in (_LARGE, _SMALL))
    return Case({PLAIT: large, f"{_SMALL:,} rows": small}, limit=limit, tolerance=None)


# The larger table's rows are further from the cache, and fewer of a batch's ids repeat.
_SAME = 1.25

CASES = {
    "embedding": Case(
        {
            PLAIT: plait(_ours, layer="embedding", rows=_LARGE),
            "PyTorch": pytorch(_theirs, rows=_LARGE),
        },
        target=1,
    ),
    "embedding-growth": _growth("embedding", _SAME),
    "nce-growth": _growth("nce", _SAME),
    "selective-growth": _growth("selective", _SAME),
    "hierarchical-growth": _growth("tree", _SAME * math.log(_LARGE) / math.log(_SMALL)),
}
