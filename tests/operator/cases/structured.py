"""CTC, conditional random fields and LambdaRank. Their extremes are in test_structured.py."""

from functools import partial

import numpy as np

from support import structured
from support.operator_cases import Case, Whole, given
from support.structured import each_sequence

Packed = partial(Case, empty=[], unlike_mxnet="Plait's own")

RAGGED = (3, 0, 1, 5, 0, 2)
LARGE = (60, 1, 0, 45, 30, 17)


def offsets(lengths):
    return given(np.cumsum([0, *lengths]))


def ctc_losses(sequences, labels, blank_label):
    blank = 0 if blank_label == "first" else -1
    pairs = zip(sequences, labels, strict=True)
    return np.array([structured.ctc_by_recursion(x, y, blank % x.shape[1])[0] for x, y in pairs])


def padded_ctc(steps, classes, labels, lengths=None, op="CTCLoss", unlike_mxnet="", **attrs):
    blank_label = attrs.get("blank_label", "first")
    counts = list(map(len, labels))
    padding = 1 if attrs.get("use_label_lengths") else {"first": 0, "last": -1}[blank_label]
    rows = [[*own, *[padding] * (max(counts) - len(own))] for own in labels]
    inputs = [(steps, len(labels), classes), given(rows)]
    if lengths is not None:
        attrs["use_data_lengths"] = True
        inputs.append(given(lengths))
    if attrs.get("use_label_lengths"):
        inputs.append(given(counts))
        if lengths is None:
            unlike_mxnet = "MXNet takes label_lengths without data_lengths only by name"

    def reference(x, *_):
        ends = lengths or [steps] * len(labels)
        return ctc_losses([x[:end, i] for i, end in enumerate(ends)], labels, blank_label)

    covers = ["_ctc_loss_grad"]
    return Case(op, inputs, reference, attrs, empty=[], covers=covers, unlike_mxnet=unlike_mxnet)


def packed_ctc(lengths, classes, labels, **attrs):
    def reference(x, _, starts, __):
        sequences = [own for (own,) in each_sequence(starts, x)]
        return ctc_losses(sequences, labels, attrs.get("blank_label", "first"))

    def by_times(dy, *inputs):
        return np.sum(dy * reference(*inputs) / np.maximum(lengths, 1))

    joined = given([label for own in labels for label in own])
    return Packed(
        "CTCLoss",
        [(sum(lengths), classes), joined, offsets(lengths), offsets(map(len, labels))],
        reference,
        {"packed": True, **attrs},
        loss=by_times if attrs.get("norm_by_times") else None,
    )


def crf_loss(lengths, tags):
    def reference(x, label, starts, weight):
        parts = each_sequence(starts, x, label)
        return np.array([structured.crf_by_recursion(*own, weight)[0] for own in parts])

    rows = sum(lengths)
    inputs = [(rows, tags), Whole((rows,), 0, tags), offsets(lengths), (tags + 2, tags)]
    return Packed("crf_loss", inputs, reference, covers=["_crf_loss_grad"])


def crf_decode(lengths, tags, use_label=False):
    def reference(x, starts, weight, label=None):
        paths = [structured.decode_by_recursion(*own, weight) for own in each_sequence(starts, x)]
        path = np.concatenate([[], *paths])
        return (path, path != label) if use_label else path

    rows = sum(lengths)
    # Whole scores make ties, and leave no near ones for rounding to decide.
    inputs = [Whole((rows, tags), -3, 4), offsets(lengths), Whole((tags + 2, tags), -3, 4)]
    return Packed(
        "crf_decode",
        inputs + [Whole((rows,), 0, tags)] * use_label,
        reference,
        {"use_label": use_label},
        differentiable=False,
        out_dtype=lambda dtype: (np.dtype("int32"), np.dtype(dtype))[: 1 + use_label],
    )


def lambda_rank(lengths, column=(1,), **attrs):
    k = attrs.get("ndcg_num", 5)

    def reference(score, relevance, starts):
        lists = each_sequence(starts, score.ravel(), relevance.ravel())
        return np.repeat([structured.ndcg(*own, k) for own in lists], lengths)

    def tangent(_, score, relevance, starts):
        """The gradient is no function's, so this is a plane with its slope at the row's inputs."""
        lists = each_sequence(starts, case.draw("float64")[0].ravel(), relevance.ravel())
        slope = np.concatenate([[], *(structured.lambdas(*own, **attrs) for own in lists)])
        return slope @ score.ravel()

    shape = (sum(lengths), *column)
    inputs = [shape, Whole(shape, 0, 5), offsets(lengths)]
    covers = ["_lambda_rank_loss_grad"]
    case = Packed("lambda_rank_loss", inputs, reference, attrs, loss=tangent, covers=covers)
    return case


SPELLINGS = [[1, 2, 2], [3], [2, 1]]
LONG_SPELLINGS = [[(i * i + start) % 7 + 1 for i in range(21 - 4 * start)] for start in range(4)]
JUNK_GRADIENT = "MXNet's gradient is junk for a label that is empty or does not fit"

CASES = [
    padded_ctc(5, 4, SPELLINGS),
    padded_ctc(5, 5, SPELLINGS, [4, 1, 5], "ctc_loss", blank_label="last"),
    padded_ctc(5, 4, SPELLINGS, use_label_lengths=True),
    padded_ctc(4, 4, SPELLINGS, op="_contrib_CTCLoss"),
    padded_ctc(6, 5, SPELLINGS, [6, 2, 3], "_contrib_ctc_loss", use_label_lengths=True),
    padded_ctc(3, 4, [*SPELLINGS, [], []], [3, 0, 2, 3, 0], unlike_mxnet=JUNK_GRADIENT),
    padded_ctc(60, 75, LONG_SPELLINGS, [60, 41, 50, 17], blank_label="last"),
    packed_ctc(RAGGED, 4, [[1, 1], [], [], [3, 2, 2], [1], [1, 2, 3]]),
    packed_ctc(RAGGED, 3, [[0], [], [1], [0, 1], [], []], blank_label="last", norm_by_times=True),
    packed_ctc((70, 45, 90, 33), 9, LONG_SPELLINGS),
    packed_ctc((0, 0), 3, [[], [1]]),
    packed_ctc((), 3, []),
    *(crf_loss(lengths, 3) for lengths in [RAGGED, (0, 0), ()]),
    crf_loss((2, 4), 1),
    crf_loss(LARGE, 19),
    *(crf_decode(lengths, 3, use_label=True) for lengths in [RAGGED, (0, 0), ()]),
    crf_decode(LARGE, 19),
    *(lambda_rank(lengths) for lengths in [RAGGED, (0, 0), ()]),
    lambda_rank((9, 4, 12), column=(), ndcg_num=2, max_sort_size=5, grad_scale=3),
    lambda_rank(LARGE, ndcg_num=10),
]


def vary(rng):
    steps, classes, batch = rng.integers(2, (20, 12, 6), endpoint=True).tolist()
    blank_label = str(rng.choice(["first", "last"]))
    lengths = rng.integers(2, steps + 1, batch).tolist()
    counts = [rng.integers(1, length // 2 + 1) for length in lengths]
    labels = [(rng.integers(classes - 1, size=n) + (blank_label == "first")) for n in counts]
    use_label_lengths = bool(rng.integers(2))
    yield padded_ctc(
        steps,
        classes,
        labels,
        lengths if rng.integers(2) else None,
        blank_label=blank_label,
        use_label_lengths=use_label_lengths,
    )
    yield crf_loss(lengths, classes)
    yield crf_decode(lengths, classes)
    yield lambda_rank(lengths, ndcg_num=batch)
