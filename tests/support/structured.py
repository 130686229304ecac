"""The structured losses for one sequence, in float64.

Those named `by_paths` follow the definitions, and visit every path. The recursions serve where
there are too many, and tests/operator/test_structured.py checks them against the definitions.
"""

import itertools

import numpy as np
from scipy import special


def each_sequence(offsets, *arrays):
    """The rows of each packed array, a sequence at a time."""
    bounds = itertools.pairwise(np.asarray(offsets, int))
    return [tuple(x[first:end] for x in arrays) for first, end in bounds]


def all_paths(steps, classes):
    """The last step changes the slowest, so the first of equals has the lowest late classes."""
    paths = list(itertools.product(range(classes), repeat=steps))
    return np.reshape(paths, (len(paths), steps)).astype(int)[:, ::-1]


def ctc_by_paths(x, labels, blank):
    """The loss and its gradient."""
    paths = all_paths(*x.shape)
    spelled = [[c for c, _ in itertools.groupby(path) if c != blank] for path in paths]
    paths = paths[[spelling == list(labels) for spelling in spelled]]
    if len(paths) == 0:
        return 0.0, np.zeros_like(x)
    log_p = special.log_softmax(x, 1) if len(x) else x
    scores = log_p[np.arange(len(x)), paths].sum(1)
    visits = np.tensordot(special.softmax(scores), np.eye(x.shape[1])[paths], 1)
    return -special.logsumexp(scores), np.exp(log_p) - visits


def _ctc_arrivals(emissions, states):
    """The log of the chance of reaching each state at each step, ahead of its emission."""
    skips = np.full(len(states), -np.inf)
    skips[2:][states[2:] != states[:-2]] = 0
    arrivals = np.full(emissions.shape, -np.inf)
    arrivals[0, :2] = 0
    for t in range(1, len(emissions)):
        before = np.concatenate([[-np.inf] * 2, arrivals[t - 1] + emissions[t - 1]])
        arrivals[t] = np.logaddexp(np.logaddexp(before[2:], before[1:-1]), before[:-2] + skips)
    return arrivals


def ctc_by_recursion(x, labels, blank):
    labels = np.asarray(labels, int)
    if len(x) < max(len(labels) + np.sum(labels[1:] == labels[:-1]), 1):
        return 0.0, np.zeros_like(x)
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    log_p = special.log_softmax(x, 1)
    emissions = log_p[:, states]
    forward = _ctc_arrivals(emissions, states) + emissions
    backward = _ctc_arrivals(emissions[::-1, ::-1], states[::-1])[::-1, ::-1]
    total = special.logsumexp(forward[-1, -2:])
    visits = np.exp(forward + backward - total) @ np.eye(x.shape[1])[states]
    return -total, np.exp(log_p) - visits


def _crf_scores(x, paths, weight):
    emitted = x[np.arange(len(x)), paths].sum(1)
    moved = weight[2:][paths[:, :-1], paths[:, 1:]].sum(1)
    return weight[0, paths[:, 0]] + emitted + moved + weight[1, paths[:, -1]]


def _crf_counts(paths, chances, tags):
    """How often paths with these chances use each entry of the data, and of the weight."""
    in_weight = np.zeros((tags + 2, tags))
    np.add.at(in_weight[0], paths[:, 0], chances)
    np.add.at(in_weight[1], paths[:, -1], chances)
    np.add.at(in_weight[2:], (paths[:, :-1], paths[:, 1:]), chances[:, None])
    return np.tensordot(chances, np.eye(tags)[paths], 1), in_weight


def _less_the_labels(x, labels, weight, total, dx, dw):
    path = np.asarray(labels, int)[None]
    own_dx, own_dw = _crf_counts(path, np.ones(1), x.shape[1])
    return total - _crf_scores(x, path, weight)[0], dx - own_dx, dw - own_dw


def crf_by_paths(x, labels, weight):
    """The loss, and its gradients for the data and the weight."""
    if len(x) == 0:
        return 0.0, x, np.zeros_like(weight)
    paths = all_paths(*x.shape)
    scores = _crf_scores(x, paths, weight)
    counts = _crf_counts(paths, special.softmax(scores), x.shape[1])
    return _less_the_labels(x, labels, weight, special.logsumexp(scores), *counts)


def crf_by_recursion(x, labels, weight):
    if len(x) == 0:
        return 0.0, x, np.zeros_like(weight)
    start, end, moves = weight[0], weight[1], weight[2:]
    forward, backward = [start + x[0]], [end]
    for t in range(1, len(x)):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + moves, 0) + x[t])
        backward.append(np.logaddexp.reduce(moves + x[-t] + backward[-1], 1))
    forward, backward = np.array(forward), np.array(backward[::-1])
    total = np.logaddexp.reduce(forward[-1] + end)
    dx = np.exp(forward + backward - total)
    pairs = np.exp(forward[:-1, :, None] + moves + (x + backward)[1:, None] - total).sum(0)
    return _less_the_labels(x, labels, weight, total, dx, np.vstack([dx[0], dx[-1], pairs]))


def decode_by_paths(x, weight):
    paths = all_paths(*x.shape)
    return paths[_crf_scores(x, paths, weight).argmax() if len(x) else 0]


def decode_by_recursion(x, weight):
    if len(x) == 0:
        return np.zeros(0, int)
    best, pointers = weight[0] + x[0], []
    for row in x[1:]:
        ways = best[:, None] + weight[2:]
        pointers.append(ways.argmax(0))
        best = ways.max(0) + row
    path = [np.argmax(best + weight[1])]
    for back in reversed(pointers):
        path.append(back[path[-1]])
    return np.array(path[::-1])


def _falling(values):
    return np.argsort(-values, kind="stable")


def _cumulative_gain(keys, relevance, k):
    gains = 2.0 ** relevance[_falling(keys)[:k]] - 1
    return np.sum(gains / np.log(np.arange(len(gains)) + 2))


def ndcg(score, relevance, k=5):
    ideal = _cumulative_gain(relevance, relevance, k)
    return _cumulative_gain(score, relevance, k) / ideal if ideal else 0.0


def lambdas(score, relevance, ndcg_num=5, max_sort_size=-1, grad_scale=1):
    ideal, order = _cumulative_gain(relevance, relevance, ndcg_num), _falling(relevance)
    m = len(score) if max_sort_size == -1 else min(max_sort_size, len(score))
    ds = np.zeros(len(score))
    for i in range(m if ideal else 0):
        for j in range(i + 1, len(score)):
            a, b = order[i], order[j]
            gap = 1 / np.log(i + 2) - (1 / np.log(j + 2) if j < m else 0)
            delta = (2.0 ** relevance[a] - 2.0 ** relevance[b]) * gap
            pull = -grad_scale * abs(delta) / ideal * special.expit(score[b] - score[a])
            ds[a] += pull
            ds[b] -= pull
    return ds
