import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_imperative, call_symbolic

INF = np.inf


def along_both_layouts(op, row):
    """The result for a contiguous row, and for the same values as a strided column."""
    x = np.array([row, row], "float32")
    yield call_imperative(mx, op, {}, [x]).outputs[0][0]
    yield call_imperative(mx, op, {"axis": 0}, [x.T.copy()]).outputs[0][:, 0]


@pytest.mark.parametrize(
    "row, expected",
    [
        ([0, -INF, 0], [0.5, 0, 0.5]),
        ([-1e30] * 3, [1 / 3] * 3),
        ([3e38, -3e38], [1, 0]),
        *[([-INF] * n, [0] * n) for n in (1, 3, 8, 16, 37)],
        *[([np.nan, *[1] * n], [np.nan] * (n + 1)) for n in (0, 2, 40)],
        ([-INF, np.nan], [np.nan] * 2),
    ],
)
def test_extreme_scores(row, expected):
    for actual in along_both_layouts("softmax", row):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
    for actual in along_both_layouts("log_softmax", row):
        np.testing.assert_allclose(np.exp(actual), expected, rtol=1e-6)


def test_log_softmax_keeps_scores_whose_probability_underflows():
    for actual in along_both_layouts("log_softmax", [0, -1000]):
        assert actual.tolist() == [0, -1000]


def loss_gradient(label, head=1, **attrs):
    x = np.zeros((len(label), 2), "float32")
    heads = [np.full_like(x, head)]
    return call_symbolic(mx, "SoftmaxOutput", attrs, [x, label], True, heads).gradients[0].tolist()


def test_a_label_that_is_no_class_matches_none():
    labels = np.array([-1, 2, 1e30, -INF], "float32")
    assert loss_gradient(labels) == [[0.5, 0.5]] * 4


def test_labels_may_be_integers():
    assert loss_gradient(np.array([1, 0], "int64")) == [[0.5, -0.5], [-0.5, 0.5]]


def test_a_batch_of_ignored_labels_gives_no_gradient():
    labels = np.array([-1], "float32")
    assert loss_gradient(labels, use_ignore=True, normalization="valid") == [[0, 0]]


def test_the_head_gradient_counts_only_with_out_grad():
    labels = np.array([1], "float32")
    assert loss_gradient(labels, head=4) == [[0.5, -0.5]]
    assert loss_gradient(labels, head=4, out_grad=True) == [[2, -2]]
