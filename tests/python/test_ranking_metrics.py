"""The metrics that compare examples with each other, against loops over all pairs."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import plait as mx
from plait import metric


def feed(measure, scores, *labels, cuts=()):
    """The scores go in the last of two columns."""
    preds = np.stack([1 - np.asarray(scores), scores], 1)
    for pred, *parts in zip(
        *(np.split(np.asarray(x), cuts) for x in (preds, *labels)), strict=True
    ):
        measure.update(
            [mx.nd.array(x, dtype=x.dtype) for x in parts], mx.nd.array(pred, dtype=float)
        )
    return measure.get()[1]


CUTS = pytest.mark.parametrize("cuts", [[], [0, 7, 7, 50], range(60)], ids=["one", "few", "many"])


@CUTS
@pytest.mark.parametrize("num_bins", [1, 10, 2**24 - 1])
def test_auc_is_the_weighted_share_of_ordered_pairs(num_bins, cuts, rng):
    scores = np.append(rng.uniform(size=58), [0, 1])
    classes, weights = rng.integers(-1, 2, 60), rng.uniform(size=60)
    bins = np.floor(scores * num_bins)
    pairs = np.outer(weights * (classes != 0), weights * (classes == 0))
    expected = np.average(np.sign(bins[:, None] - bins) / 2 + 0.5, weights=pairs)
    assert feed(metric.AucMetric(num_bins), scores, classes, weights, cuts=cuts) == pytest.approx(
        expected, rel=1e-12
    )


def test_auc_without_weights_is_the_mann_whitney_statistic(rng):
    scores, classes = rng.uniform(size=500).round(2), rng.integers(0, 2, 500)
    u = stats.mannwhitneyu(scores[classes == 1], scores[classes == 0]).statistic
    expected = u / classes.sum() / (1 - classes).sum()
    assert feed(metric.create("auc"), scores, classes) == pytest.approx(expected)


@pytest.mark.parametrize("only", [0, 3])
def test_auc_of_one_class_is_zero(only):
    assert feed(metric.AucMetric(), [0.2, 0.7], [only] * 2) == 0


def test_auc_keeps_bins_and_not_examples(rng):
    measure = metric.AucMetric(num_bins=4)
    feed(measure, rng.uniform(size=2000), rng.integers(0, 2, 2000), cuts=range(0, 2000, 20))
    assert sum(len(bins) for bins, *_ in measure._global) < 50


@CUTS
@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_pnpair_counts_the_pairs_of_each_query(levels, cuts, rng):
    scores, grades = rng.normal(size=60).round(1), rng.integers(-1, levels - 1, 60)
    queries, weights = rng.integers(0, 3, 60) + 2**60, rng.uniform(size=60)
    totals = {-1: 0, 0: 0, 1: 0}
    for i, j in itertools.combinations(range(60), 2):
        if queries[i] == queries[j]:
            order = np.sign((scores[i] - scores[j]) * (grades[i] - grades[j]))
            totals[order] += (weights[i] + weights[j]) / 2
    found = feed(metric.PnPairMetric(), scores, grades, queries, weights, cuts=cuts)
    assert found == pytest.approx(totals[1] / totals[-1], rel=1e-12)


def test_pnpair_divides_by_one_if_no_pair_is_wrong():
    assert feed(metric.create("pnpair"), [1, 2, 3, 3], [0, 1, 2, 3], [7] * 4) == 5


@pytest.mark.parametrize(
    "kind, labels, local, whole",
    [("auc", [[0, 1]], 0, 0.25), ("pnpair", [[0, 1], [0, 0]], 0, 1 / 3)],
)
def test_local_and_global_results(kind, labels, local, whole):
    measure = metric.create(metric.create(kind).get_config())
    assert isinstance(measure, metric.Metric)
    feed(measure, [0.4, 0.5], *labels)
    measure.reset_local()
    assert math.isnan(measure.get()[1])
    assert feed(measure, [0.9, 0.1], *labels) == local
    assert measure.get_global() == (kind, pytest.approx(whole))
    measure.reset()
    assert math.isnan(measure.get_global()[1])


def test_a_module_scores_with_labels_that_only_the_metric_reads():
    scores = np.array([[0.1], [0.4], [0.3], [0.8]])
    labels = {"grade": np.array([0, 1, 2, 3]), "query": np.zeros(4)}
    batches = mx.io.NDArrayIter(scores, labels, batch_size=2)
    with pytest.warns(UserWarning, match=r"grade|query"):
        module = mx.mod.Module(mx.sym.identity(mx.sym.var("data")), label_names=list(labels))
    module.bind(batches.provide_data, batches.provide_label, for_training=False)
    module.init_params()
    measures = [metric.PnPairMetric(), metric.AucMetric(label_names=["grade"])]
    assert module.score(batches, measures) == [("pnpair", 5), ("auc", 1)]


@pytest.mark.parametrize(
    "kind, scores, labels, message",
    [
        ("auc", [0.5, 1.5], [[0, 1]], "from 0 to 1, but row 1 has 1.5"),
        ("auc", [np.nan], [[0]], "row 0 has nan"),
        ("auc", [0.5], [[0, 1]], r"shapes \[\(2,\)\] do not fit predictions of shape \(1, 2\)"),
        ("pnpair", [0.5], [[0]], "as labels grades, queries and perhaps weights; got 1 and 1"),
        ("pnpair", [1, np.nan], [[0, 1], [0, 0]], "not be NaN, but row 1"),
    ],
)
def test_a_mistake_is_named(kind, scores, labels, message):
    with pytest.raises(ValueError, match=message):
        feed(metric.create(kind), scores, *labels)
