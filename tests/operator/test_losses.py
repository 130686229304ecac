"""Behaviour particular to the losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait as mx
from plait import autograd, nd


def test_the_sparseness_penalty_follows_the_moved_average():
    attrs = {"sparseness_target": 0.2, "penalty": 3, "momentum": 0.5}
    x = nd.array([[0.1, 0.2], [0.3, 0.6]])
    average = np.array([0.25, 0.35])
    expected = [2 + 3 * (0.8 / (1 - average) - 0.2 / average)] * 2

    net = mx.sym.IdentityAttachKLSparseReg(mx.sym.var("x"), **attrs)
    dx = nd.zeros_like(x)
    executor = net.bind(mx.current_context(), [x], [dx], aux_states=[nd.array([0.3, 0.3])])
    executor.forward(is_train=True)
    executor.backward(nd.ones_like(x) * 2)
    assert_allclose(dx.asnumpy(), expected, 1e-5)

    x.attach_grad()
    with autograd.record():
        y = nd.IdentityAttachKLSparseReg(x, nd.array([0.3, 0.3]), **attrs) * 2
    y.backward()
    assert_allclose(x.grad.asnumpy(), expected, 1e-5)


def test_cross_entropy_keeps_probabilities_that_underflow():
    assert nd.softmax_cross_entropy(nd.array([[0, 300]]), nd.array([0])).asscalar() == 300
    x, one = nd.array([300, -300]), nd.ones(1)
    assert nd.sigmoid_cross_entropy_loss(x, one, nd.array([0, 1])).asnumpy().tolist() == [300, 300]


def test_a_masked_class_with_no_label_costs_nothing():
    loss = nd.softmax_cross_entropy_loss(nd.array([0, -np.inf, 0]), nd.ones(1), nd.array([1, 0, 0]))
    assert loss.asscalar() == pytest.approx(np.log(2))


@pytest.mark.parametrize("op", ["LinearRegressionOutput", "SVMOutput"])
def test_labels_may_be_integers(op):
    x = nd.array([[0.5], [0.25]])
    gradients = []
    for dtype in ["float32", "int64"]:
        x.attach_grad()
        with autograd.record():
            getattr(nd, op)(x, nd.array([0, 1], dtype=dtype)).backward()
        gradients.append(x.grad.asnumpy().tolist())
    assert gradients[0] == gradients[1] != [[0], [0]]


@pytest.mark.parametrize("data, label", [((5, 1), (5,)), ((5, 3), (5, 3))])
def test_a_regression_label_takes_its_shape_from_the_data(data, label):
    net = mx.sym.LinearRegressionOutput(mx.sym.var("x"), name="loss")
    assert net.list_arguments() == ["x", "loss_label"]
    assert net.infer_shape(x=data)[0] == [data, label]
