"""The loss and gradients of CTC, and of a conditional random field."""

from typing import Any

import numpy as np

from ..harness import PLAIT
from . import Case, Step, draw, plait, pytorch, sentence_lengths

_BATCH = 32


def _whole(seed: int, low: int, high: int, *shape: int) -> np.ndarray:
    return np.random.RandomState(seed).randint(low, high, shape)


def _plait_step(loss_of: Any, *learned: np.ndarray) -> Step:
    import plait as mx

    arrays = [mx.nd.array(x) for x in learned]
    for array in arrays:
        array.attach_grad()

    def step() -> list[Any]:
        with mx.autograd.record():
            loss = loss_of(*arrays)
        loss.backward()
        return [loss, *(array.grad for array in arrays)]

    return step


def _pytorch_step(loss_of: Any, *learned: np.ndarray) -> Step:
    import torch

    tensors = [torch.tensor(x, requires_grad=True) for x in learned]

    def step() -> list[Any]:
        loss = loss_of(*tensors)
        return [loss, *torch.autograd.grad(loss.sum(), tensors)]

    return step


def _ctc_batch(steps: int, classes: int, labels: int) -> tuple[np.ndarray, ...]:
    """Logits, labels, and the lengths of both, which are from half the most to all of it."""
    lengths = _whole(2, steps // 2, steps + 1, _BATCH)
    x = draw(0, steps, _BATCH, classes, scale=3)
    return x, _whole(1, 1, classes, _BATCH, labels), lengths, lengths * labels // steps


def _plait_ctc(**sizes: int) -> Step:
    import plait as mx

    x, *others = _ctc_batch(**sizes)
    arrays = [mx.nd.array(other, dtype="int32") for other in others]
    return _plait_step(
        lambda x: mx.nd.CTCLoss(x, *arrays, use_data_lengths=True, use_label_lengths=True), x
    )


def _pytorch_ctc(**sizes: int) -> Step:
    import torch

    x, *others = _ctc_batch(**sizes)
    tensors = list(map(torch.tensor, others))
    return _pytorch_step(
        lambda x: torch.nn.functional.ctc_loss(x.log_softmax(2), *tensors, reduction="none"), x
    )


def _crf_batch(tags: int, steps: int | None) -> tuple[np.ndarray, ...]:
    """Packed scores and labels, their lengths, and the weight. No `steps` stands for the corpus."""
    lengths = np.array([steps] * _BATCH if steps else sentence_lengths()[:_BATCH])
    rows = lengths.sum()
    return draw(0, rows, tags, scale=3), _whole(1, 0, tags, rows), lengths, draw(2, tags + 2, tags)


def _plait_crf(tags: int, steps: int | None) -> Step:
    import plait as mx

    x, label, lengths, weight = _crf_batch(tags, steps)
    fixed = [mx.nd.array(each, dtype="int32") for each in (label, np.cumsum([0, *lengths]))]
    return _plait_step(lambda x, weight: mx.nd.crf_loss(x, *fixed, weight), x, weight)


def _pytorch_crf(tags: int, steps: int | None, method: str) -> Step:
    """Each step takes the whole batch, and has no masks. All indices are made beforehand."""
    import torch

    x, label, lengths, weight = _crf_batch(tags, steps)
    label, lengths = torch.tensor(label), torch.tensor(lengths)
    sequences, ends = torch.arange(_BATCH), lengths.cumsum(0)
    owners, starts = sequences.repeat_interleave(lengths), ends - lengths
    # A sequence that has ended repeats its last row, and what follows from that is not read.
    padded_rows = torch.minimum(starts + torch.arange(lengths.max())[:, None], ends - 1)
    ways_in = (label.roll(1) + 2).index_fill(0, starts, 0) * tags + label

    def by_logsumexp(first: Any, rest: Any, moves: Any) -> Any:
        scores = [first]
        for emitted in rest.unbind():
            scores.append(torch.logsumexp(scores[-1].unsqueeze(2) + moves, 1) + emitted)
        return torch.stack(scores)[lengths - 1, sequences]

    def by_products(first: Any, rest: Any, moves: Any) -> Any:
        """Takes no exponential for each pair, at the price of underflow on large scores."""
        scores, factors = [first], moves.exp()
        for emitted in rest.unbind():
            shift = scores[-1].detach().amax(1, keepdim=True)
            scores.append(((scores[-1] - shift).exp() @ factors).log() + (emitted + shift))
        return torch.stack(scores)[lengths - 1, sequences]

    def by_rescaling(first: Any, rest: Any, moves: Any) -> Any:
        """Nor any within the loop. The scales cancel, so they need no gradient."""
        chances, factors = [first.exp()], moves.exp()
        scales = [torch.ones(_BATCH, 1)]
        for emitted in rest.exp().unbind():
            scales.append(chances[-1].detach().sum(1, keepdim=True))
            chances.append((chances[-1] @ factors) * (emitted / scales[-1]))
        shifts = torch.stack(scales).log().cumsum(0)[lengths - 1, sequences]
        return torch.stack(chances)[lengths - 1, sequences].log() + shifts

    walk = {"logsumexp": by_logsumexp, "products": by_products, "rescaled": by_rescaling}[method]

    def loss_of(x: Any, weight: Any) -> Any:
        padded = x.index_select(0, padded_rows.ravel()).view(-1, _BATCH, tags)
        last = walk(padded[0] + weight[0], padded[1:], weight[2:])
        by_row = x.gather(1, label[:, None]).ravel() + weight.ravel().index_select(0, ways_in)
        labelled = weight[1].index_select(0, label[ends - 1]).index_add(0, owners, by_row)
        return torch.logsumexp(last + weight[1], 1) - labelled

    return _pytorch_step(loss_of, x, weight)


def _ctc(**sizes: int) -> Case:
    return Case({PLAIT: plait(_plait_ctc, **sizes), "PyTorch": pytorch(_pytorch_ctc, **sizes)}, 1)


def _crf(tags: int, steps: int | None = None) -> Case:
    peers = {
        f"PyTorch, {method}": pytorch(_pytorch_crf, tags=tags, steps=steps, method=method)
        for method in ("logsumexp", "products", "rescaled")
    }
    ours = plait(_plait_crf, tags=tags, steps=steps)
    return Case({PLAIT: ours, **peers}, target=5, needs_corpus=steps is None)


CASES = {
    "ctc-letters": _ctc(steps=200, classes=29, labels=50),
    "ctc-subwords": _ctc(steps=100, classes=1000, labels=20),
    "crf-17-tags": _crf(17, steps=64),
    "crf-49-tags": _crf(49, steps=64),
    "crf-256-tags": _crf(256, steps=64)._replace(target=None),
    "crf-sentences": _crf(17),
}
