"""Output layers that meet a few of many classes. See test_many_classes.py too."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from support.operator_cases import Case, Uniform, Whole

OWN = {"unlike_mxnet": "Plait's own"}


def table(rows, width, attrs):
    weight = Uniform((rows, width), -1, 1)
    return [weight] if attrs.get("no_bias") else [weight, (rows,)]


def all_scores(x, weight, bias=0):
    return x @ weight.T + bias


def selective(batch, each, classes, width, **attrs):
    def reference(x, columns, *parameters):
        scores = np.take_along_axis(all_scores(x, *parameters), columns.astype(int), 1)
        return np.where(columns < 0, attrs.get("pad_value", 0), scores)

    inputs = [(batch, width), Whole((batch, each), -1, classes), *table(classes, width, attrs)]
    return Case("selective_fully_connected", inputs, reference, attrs, empty=[0, 1], **OWN)


def mix_rows(batch, each, classes, width):
    def reference(shares, ids, rows):
        return np.einsum("nk,nkd->nd", shares * (ids >= 0), rows[ids.astype(int)])

    inputs = [(batch, each), Whole((batch, each), -1, classes), (classes, width)]
    return Case("_mix_rows", inputs, reference, empty=[0, 1], **OWN)


def hierarchical(batch, width, classes, **attrs):
    def reference(x, labels, *parameters):
        scores = all_scores(x, *parameters)
        losses = np.zeros(len(x))
        for i, code in enumerate(int(label) + classes for label in labels):
            for j in range(code.bit_length() - 1):
                z = scores[i, (code >> (j + 1)) - 1]
                losses[i] += np.logaddexp(0, z) - (code >> j & 1) * z
        return losses

    inputs = [(batch, width), Whole((batch,), 0, classes), *table(classes - 1, width, attrs)]
    attrs["num_classes"] = classes
    more = {"empty": [0, 1], "covers": ["_scale_slopes"], **OWN}
    return Case("hierarchical_sigmoid_loss", inputs, reference, attrs, **more)


def nce_losses(scores, is_true, negatives, attrs):
    weights = np.array(attrs.get("noise_dist", np.ones(scores.shape[1])))
    q = negatives.shape[1] * weights / weights.sum()
    o = np.exp(scores) if attrs.get("score_fn") == "exp" else expit(scores)
    drawn = np.take_along_axis(q / (o + q), negatives.astype(int), 1)
    return -(is_true * np.log(o / (o + q))).sum(1) - np.log(drawn).sum(1)


def one_hot(labels, classes):
    return labels[:, None] == np.arange(classes)


def nce(batch, width, classes, **attrs):
    def reference(x, labels, *rest):
        return nce_losses(all_scores(x, *rest[:-1]), one_hot(labels, classes), rest[-1], attrs)

    negatives = Whole((batch, attrs.get("num_negatives", 10)), 0, classes)
    inputs = [(batch, width), Whole((batch,), 0, classes), *table(classes, width, attrs), negatives]
    attrs |= {"num_classes": classes, "use_given_negatives": True}
    return Case("nce_loss", inputs, reference, attrs, empty=[0, 1, len(inputs) - 1], **OWN)


@dataclass(frozen=True)
class Listed(Whole):
    values: tuple = ()

    def draw(self, rng):
        return np.array(self.values)


def csr_nce(indices, indptr, classes, **attrs):
    batch = len(indptr) - 1

    def reference(x, _, *rest):
        is_true = np.zeros((batch, classes))
        for row, (first, end) in enumerate(itertools.pairwise(indptr)):
            is_true[row, indices[first:end]] = 1
        return nce_losses(all_scores(x, *rest[:-3]), is_true, rest[-3], attrs)

    inputs = [(batch, 3), Whole((batch, classes), 0, 1), *table(classes, 3, attrs)]
    inputs.append(Whole((batch, 2), 0, classes))
    inputs += [Listed((len(part),), 0, 0, tuple(part)) for part in (indices, indptr)]
    attrs |= {"num_classes": classes, "num_negatives": 2, "use_given_negatives": True}
    return Case("_csr_nce_loss", inputs, reference, attrs, empty=[], **OWN)


#: Every draw is class 2.
CERTAIN = {"num_classes": 4, "num_negatives": 3, "noise_dist": (0, 0, 5, 0)}


def certain_draws(like):
    return np.full((len(like), 3), 2)


def certain_nce(x, labels, *parameters):
    drawn = certain_draws(x)
    return nce_losses(all_scores(x, *parameters), one_hot(labels, 4), drawn, CERTAIN), drawn


def int32(_):
    return np.dtype("int32")


CASES = [
    selective(4, 3, 6, 5),
    selective(3, 12, 5, 37, no_bias=True, pad_value=-3, num_hidden=5),
    selective(45, 9, 30, 70),
    mix_rows(4, 3, 6, 21),
    hierarchical(5, 3, 6),
    hierarchical(4, 19, 2, no_bias=True),
    hierarchical(60, 50, 64),
    nce(5, 3, 7),
    nce(5, 3, 4, num_negatives=2, noise_dist=(1, 2, 0.5, 4), score_fn="exp", no_bias=True),
    nce(60, 40, 3, num_negatives=8, noise_dist=(3, 2, 1)),
    csr_nce([0, 2, 3, 1, -1, -1], [0, 3, 3, 4], 4, noise_dist=(1, 2, 3, 4)),
    csr_nce([], [0, 0, 0], 3, no_bias=True, score_fn="exp"),
    Case(
        "nce_loss",
        [(6, 3), Whole((6,), 0, 4), (4, 3), (4,)],
        certain_nce,
        CERTAIN,
        out_dtype=lambda dtype: (np.dtype(dtype), np.dtype("int32")),
        empty=[0, 1],
        **OWN,
    ),
    Case(
        "_nce_negatives",
        [(6,)],
        certain_draws,
        CERTAIN,
        differentiable=False,
        out_dtype=int32,
        **OWN,
    ),
    Case(
        "_alias_table",
        [Whole((5,), 3, 4)],
        lambda weights: (np.ones(5), np.zeros(5)),
        differentiable=False,
        out_dtype=lambda _: (np.dtype("float64"), np.dtype("int32")),
        empty=[],
        **OWN,
    ),
    Case(
        "_sample_alias",
        [Whole((5,), 0, 1), Whole((5,), 3, 4)],
        lambda *_: np.full((2, 3), 3),
        {"shape": (2, 3)},
        differentiable=False,
        out_dtype=int32,
        empty=[],
        **OWN,
    ),
]
