import numpy as np

import plait as mx
from support.operator_calls import call_symbolic

INF = np.inf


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
