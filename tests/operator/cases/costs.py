"""The losses that give one value for each row. See test_costs.py too."""

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

from support.operator_cases import Case, Uniform, Whole


class Target(Whole):
    """A label in [low, high) that gets no gradient."""

    def draw(self, rng):
        return rng.uniform(self.low, self.high, self.shape).round(2)


def own(op, inputs, reference, attrs=None, covers=()):
    return Case(op, inputs, reference, attrs or {}, covers=covers, unlike_mxnet="Plait's own")


def at_label(x, label):
    return x[np.arange(len(x)), label.astype(int)]


def huber(score, label):
    margin = score.ravel() * (2 * label.ravel() - 1)
    return np.select([margin < -1, margin < 1], [-4 * margin, (1 - margin) ** 2], 0)


def bernoulli(p, t):
    return -t * np.log(p) - (1 - t) * np.log(1 - p)


def rank(a, b, t):
    return bernoulli(expit(a - b).ravel(), t.ravel())


def squared_error(shape):
    return own(
        "squared_error_loss",
        [shape, Target(shape, -2, 2)],
        lambda x, t: ((x - t) ** 2).sum(1),
        covers=["_squared_error_grad"],
    )


def binary(shape, by_class=False, **attrs):
    def reference(p, t):
        if by_class:
            t = np.eye(shape[1])[t.astype(int)]
        return bernoulli(p, 1.0 * (t > 0.5) if attrs.get("hard_labels") else t).sum(1)

    label = Whole(shape[:1], 0, shape[1]) if by_class else Target(shape, 0, 1)
    inputs = [Uniform(shape, 0.05, 0.95), label]
    covers = ["_binary_cross_entropy_grad"]
    return own("binary_cross_entropy_loss", inputs, reference, attrs, covers)


def by_class(shape):
    return [Uniform(shape, 0.05, 1), Whole(shape[:1], 0, shape[1])]


def self_norm(shape, **attrs):
    def reference(x, label):
        pull = attrs.get("alpha", 0.1) * logsumexp(np.log(x), 1) ** 2
        return pull - at_label(log_softmax(np.log(x), 1), label)

    covers = ["_self_norm_cross_entropy_grad"]
    return own("self_norm_cross_entropy_loss", by_class(shape), reference, attrs, covers)


CASES = [
    own("huber_two_class_loss", [Uniform((30, 1), -3, 3), Whole((30,), 0, 2)], huber),
    own("huber_two_class_loss", [Uniform((9,), -3, 3), Whole((9, 1), 0, 2)], huber),
    own("rank_loss", [(9, 1), (9, 1), Uniform((9, 1), 0, 1)], rank),
    own("rank_loss", [(1100,), (1100,), Uniform((1100, 1), 0, 1)], rank),
    squared_error((4, 3)),
    squared_error((30, 603)),
    binary((4, 5)),
    binary((40, 450), hard_labels=True),
    binary((6, 3), by_class=True, hard_labels=True),
    binary((6, 1), by_class=True),
    own("_binary_cross_entropy", [Uniform((3, 7), 0.1, 0.9), Uniform((3, 7), 0, 1)], bernoulli),
    own("cross_entropy_loss", by_class((7, 4)), lambda p, label: -np.log(at_label(p, label))),
    self_norm((7, 4)),
    self_norm((20, 900), alpha=0.5),
]
