"""Optimizers, against their formulas in NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest

import plait as mx

START, *GRADIENTS = np.random.default_rng(0).normal(size=(6, 4, 3))
SHARED_SETTINGS = [{}, {"wd": 0.3}, {"wd": 0.3, "rescale_grad": 0.5, "clip_gradient": 0.4}]


def run(optimizer, index=0):
    updater = mx.optimizer.get_updater(optimizer)
    weight = mx.nd.array(START)
    for gradient in GRADIENTS:
        updater(index, mx.nd.array(gradient), weight)
    return weight.asnumpy()


def sgd(rates, momentum=0, wd=0, rescale_grad=1, clip_gradient=np.inf):
    weight, velocity = START, 0
    for rate, gradient in zip(np.broadcast_to(rates, len(GRADIENTS)), GRADIENTS, strict=True):
        clipped = np.clip(rescale_grad * gradient, -clip_gradient, clip_gradient)
        velocity = momentum * velocity - rate * (clipped + wd * weight)
        weight = weight + velocity
    return weight


def adam(rate, wd=0, rescale_grad=1, clip_gradient=np.inf):
    weight, mean, var = START, 0, 0
    for t, gradient in enumerate(GRADIENTS, start=1):
        g = np.clip(rescale_grad * gradient + wd * weight, -clip_gradient, clip_gradient)
        mean, var = 0.9 * mean + 0.1 * g, 0.999 * var + 0.001 * g**2
        weight = weight - rate * mean / (1 - 0.9**t) / np.sqrt(var / (1 - 0.999**t))
    return weight


@pytest.mark.parametrize("settings", SHARED_SETTINGS)
@pytest.mark.parametrize("momentum", [0, 0.9])
def test_sgd(momentum, settings):
    optimizer = mx.optimizer.create("sgd", learning_rate=0.1, momentum=momentum, **settings)
    np.testing.assert_allclose(run(optimizer), sgd(0.1, momentum, **settings), atol=1e-5)


@pytest.mark.parametrize("settings", SHARED_SETTINGS)
def test_adam(settings):
    optimizer = mx.optimizer.create("Adam", learning_rate=0.1, **settings)
    np.testing.assert_allclose(run(optimizer), adam(0.1, **settings), atol=1e-4)


def test_a_schedule_counts_updates_per_parameter_from_begin_num_update():
    schedule = mx.lr_scheduler.MultiFactorScheduler([12], factor=0.1, base_lr=0.5)
    optimizer = mx.optimizer.SGD(lr_scheduler=schedule, begin_num_update=10)
    np.testing.assert_allclose(run(optimizer), sgd([0.5, 0.5, 0.05, 0.05, 0.05]), atol=1e-5)
    run(optimizer, index=1)
    assert optimizer.num_update == 15
    with pytest.raises(UserWarning, match="lr_scheduler"):
        optimizer.set_learning_rate(1)


def test_learning_rate_replaces_the_schedules_with_a_warning():
    with pytest.warns(UserWarning, match="learning_rate is 0.5 but .* 0.01"):
        optimizer = mx.optimizer.SGD(
            learning_rate=0.5, lr_scheduler=mx.lr_scheduler.FactorScheduler(9)
        )
    assert optimizer.learning_rate == 0.5


@pytest.mark.parametrize(
    "name, lr_mult, wd_mult",
    [
        ("fc_weight", 1, 1),
        ("norm_gamma", 1, 1),
        ("fc_bias", 1, 0),
        ("declared", 2, 3),
        ("by_name", 4, 5),
    ],
)
def test_multipliers(name, lr_mult, wd_mult):
    optimizer = mx.optimizer.SGD(
        wd=0.5, param_idx2name={0: name}, sym=mx.sym.Variable("declared", lr_mult=2, wd_mult=3)
    )
    optimizer.set_lr_mult({"by_name": 4})
    optimizer.set_wd_mult({"by_name": 5})
    np.testing.assert_allclose(run(optimizer), sgd(0.01 * lr_mult, wd=0.5 * wd_mult), atol=1e-5)


def test_param_dict_beats_an_index_which_beats_a_name():
    optimizer = mx.optimizer.SGD(
        param_idx2name={0: "a", 1: "b"}, param_dict={1: SimpleNamespace(lr_mult=5, wd_mult=1)}
    )
    optimizer.set_lr_mult({"a": 2, 0: 3, 1: 4})
    np.testing.assert_allclose(run(optimizer, index=0), sgd(0.03), atol=1e-5)
    np.testing.assert_allclose(run(optimizer, index=1), sgd(0.05), atol=1e-5)


def test_multi_precision_keeps_steps_too_small_for_float16():
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=1e-4, multi_precision=True))
    weight, gradient = (mx.nd.array([1], dtype="float16") for _ in range(2))
    for _ in range(100):
        updater(0, gradient, weight)
    assert weight.asnumpy()[0] == np.float16(0.99)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_multi_precision_sgd_is_one_operator_unless_a_subclass_updates(momentum, monkeypatch):
    class Counting(mx.optimizer.SGD):
        def update(self, *arguments):
            calls.append("update")
            super().update(*arguments)

    def train(kind):
        optimizer = kind(learning_rate=0.1, momentum=momentum, wd=0.1, multi_precision=True)
        updater = mx.optimizer.get_updater(optimizer)
        weight, gradient = (mx.nd.array([1, -3], dtype="float16") for _ in range(2))
        for _ in range(3):
            updater(0, gradient, weight)
        return updater.states[0][0].asnumpy(), weight.asnumpy()

    calls = []
    expected = train(Counting)
    assert len(calls) == 3
    for name in ["sgd_update", "sgd_mom_update"]:
        monkeypatch.setattr(mx.nd, name, None)
    np.testing.assert_array_equal(train(mx.optimizer.SGD), expected)


def test_a_registered_subclass_is_found_by_name():
    @mx.optimizer.register
    class Plain(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight[:] = weight - self._get_lr(index) * grad

    np.testing.assert_allclose(run(mx.optimizer.create("plain")), sgd(0.01), atol=1e-5)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"unknown optimizer 'sdg'.*adam"):
        mx.optimizer.create("sdg")
    with pytest.raises(ValueError, match=r"got 1 and 0\.999"):
        mx.optimizer.Adam(beta1=1)
    with pytest.raises(TypeError, match="subclass of Optimizer"):
        mx.optimizer.register(dict)
