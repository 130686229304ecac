"""Gradients of gradients that the table cannot check, since they take a forward pass's results."""

import numpy as np
import pytest

from plait import autograd, nd

SHAPE = (3, 2, 5, 4)


def array(values):
    return nd.array(values, dtype="float64")


def pooling(**attrs):
    return lambda x, gamma: (
        nd.Pooling(x, kernel=(3, 2), pad=(1, 0), **attrs) * gamma.reshape(2, 1, 1)
    )


def scaled(function):
    return lambda x, gamma: function(x * gamma.reshape(2, 1, 1)), True


def batch_norm(**attrs):
    return lambda x, gamma: nd.BatchNorm(x, gamma, gamma, array([1, -1]), array([2, 3]), **attrs)


LAYERS = {
    "max": (pooling(), True),
    "lp2": (pooling(pool_type="lp", p_value=2), True),
    "lp3": (pooling(pool_type="lp", p_value=3), True),
    "cross-entropy": (
        lambda x, gamma: nd.softmax_cross_entropy(x.reshape(-1, 2) * gamma, array([0, 1] * 30)),
        True,
    ),
    "batch statistics": (batch_norm(fix_gamma=False), True),
    "fixed gamma": (batch_norm(), True),
    "global statistics": (batch_norm(fix_gamma=False, use_global_stats=True), True),
    "inference": (batch_norm(fix_gamma=False), False),
    "norm": scaled(lambda x: nd.norm(x, axis=(1, 3))),
    "moments": scaled(lambda x: nd.add_n(*nd.moments(x, axes=(0, 2)))),
    "var": scaled(lambda x: nd.var(x, axis=2, ddof=1)),
    "cumprod": scaled(lambda x: nd.cumprod(x / 2, axis=(1, 3), reverse=True)),
    "topk": scaled(lambda x: nd.topk(x, 2, 3, "value")),
    "repeating": scaled(lambda x: nd.tile(nd.repeat(nd.diag(x), 2, 1), 2)),
}


@pytest.mark.parametrize("layer, train", LAYERS.values(), ids=LAYERS)
def test_a_gradient_penalty_has_the_slope_of_its_finite_differences(layer, train):
    rng = np.random.default_rng(0)
    start = [rng.uniform(0.5, 2, shape) for shape in (SHAPE, 2)]
    direction = [rng.uniform(-1, 1, shape) for shape in (SHAPE, 2)]

    def penalty(step):
        inputs = [array(x + step * d) for x, d in zip(start, direction, strict=True)]
        for x in inputs:
            x.attach_grad()
        with autograd.record(train):
            loss = nd.sin(layer(*inputs)).sum()
            slopes = autograd.grad(loss, inputs, create_graph=True, train_mode=train)
            total = sum(nd.square(slope).sum() for slope in slopes)
        total.backward(train_mode=train)
        gradients = [x.grad.asnumpy() for x in inputs]
        return total.asscalar(), sum(map(np.vdot, gradients, direction))

    difference = (penalty(1e-6)[0] - penalty(-1e-6)[0]) / 2e-6
    assert penalty(0)[1] == pytest.approx(difference, rel=1e-6)
