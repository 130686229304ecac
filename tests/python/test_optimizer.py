"""Optimizers, against their formulas in NumPy."""

import copy
import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import plait as mx

START, *GRADIENTS = np.random.default_rng(0).normal(size=(6, 4, 3))
SHARED_SETTINGS = [{}, {"wd": 0.3}, {"wd": 0.3, "rescale_grad": 0.5, "clip_gradient": 0.4}]
VARIANTS = [
    *((name, {}) for name in sorted(mx.optimizer.Optimizer.opt_registry)),
    *((name, {"momentum": 0.9}) for name in ["sgd", "nag", "lars", "dcasgd"]),
    ("signum", {"momentum": 0}),
    ("rmsprop", {"centered": True}),
    ("lbsgd", {"momentum": 0.9, "batch_scale": 2, "warmup_strategy": "lars"}),
]
EVERY_OPTIMIZER = pytest.mark.parametrize("name, settings", VARIANTS, ids=str)


def train(optimizer, dtype, gradients=GRADIENTS, stype="default"):
    """On values that float16 holds."""
    mx.random.seed(0)
    updater = mx.optimizer.get_updater(optimizer)
    weight = mx.nd.array(START.astype("float16"), dtype=dtype)
    for gradient in gradients:
        updater(0, mx.nd.array(gradient.astype("float16"), dtype=dtype).tostype(stype), weight)
    return weight.asnumpy()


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


@EVERY_OPTIMIZER
def test_multi_precision_is_the_float32_run_rounded(name, settings):
    class Overriding(mx.optimizer.Optimizer.opt_registry[name]):
        def update(self, *arguments):
            calls.append("update")
            super().update(*arguments)

    calls = []
    settings = settings | {"multi_precision": True, "clip_gradient": 1}
    expected = train(mx.optimizer.create(name, **settings), "float32").astype("float16")
    for optimizer in (mx.optimizer.create(name, **settings), Overriding(**settings)):
        np.testing.assert_array_equal(train(optimizer, "float16"), expected)
    assert len(calls) == len(GRADIENTS)


def test_multi_precision_serves_bfloat16():
    updater = mx.optimizer.get_updater(mx.optimizer.Signum(1 / 1024, multi_precision=True))
    weight, gradient = (mx.nd.ones(1, dtype="bfloat16") for _ in range(2))
    for _ in range(64):
        updater(0, gradient, weight)
    assert weight.astype("float32").asscalar() == 1 - 1 / 16


@EVERY_OPTIMIZER
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_step_is_one_task(name, settings, dtype, tmp_path):
    if name in ("lbsgd", "sgld", "test", "groupadagrad"):
        pytest.skip("it takes several")
    optimizer = mx.optimizer.create(name, multi_precision=True, **settings)
    updater = mx.optimizer.get_updater(optimizer)
    weight, gradient = (mx.nd.array(START, dtype=dtype) for _ in range(2))
    updater(0, gradient, weight)
    mx.nd.waitall()
    mx.profiler.set_config(filename=str(tmp_path / "trace.json"))
    mx.profiler.set_state("run")
    updater(0, gradient, weight)
    mx.nd.waitall()
    mx.profiler.set_state("stop")
    mx.profiler.dump()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    [task] = [event["name"] for event in events if event["ph"] == "X"]
    assert task.endswith("_update")


LAZY = ["sgd", "ccsgd", "lars", "adam", "adagrad", "ftrl"]


@EVERY_OPTIMIZER
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_row_sparse_gradients(name, settings, dtype):
    """A lazy rule leaves the other rows alone. To the rest, they are zeros."""
    settings = settings | {"multi_precision": True, "wd": 0.1 * (name != "groupadagrad")}
    gradients = np.array(GRADIENTS) * [[0], [1], [0], [1]]
    if name == "lars":  # The other rows' decay would change the weight's norm.
        gradients = gradients[:1]
    dense, sparse = (
        train(mx.optimizer.create(name, **settings), dtype, gradients, stype)
        for stype in ("default", "row_sparse")
    )
    if name in LAZY or (name in ("nag", "lbsgd") and "momentum" not in settings):  # Plain SGD.
        dense[::2] = START.astype("float16")[::2]
    np.testing.assert_allclose(sparse, dense, rtol=1e-3 if dtype == "float16" else 1e-5)


def test_adamax_leaves_an_element_that_has_had_no_gradient():
    after = train(mx.optimizer.Adamax(), "float16", [np.zeros((4, 3))])
    np.testing.assert_array_equal(after, START.astype("float16"))


def test_dcasgd_with_momentum():
    weight, previous, velocity = START, START, 0
    for g in GRADIENTS:
        velocity = 0.9 * velocity - 0.1 * (g + 0.2 * weight + 0.5 * g * g * (weight - previous))
        weight, previous = weight + velocity, weight
    optimizer = mx.optimizer.DCASGD(0.9, 0.5, learning_rate=0.1, wd=0.2)
    np.testing.assert_allclose(run(optimizer), weight, atol=1e-5)


def test_sgld_takes_half_a_step_and_adds_noise_whose_variance_is_the_rate():
    weight = mx.nd.ones(100_000)
    mx.random.seed(0)
    optimizer = mx.optimizer.SGLD(learning_rate=0.04, wd=5, clip_gradient=20)
    mx.optimizer.get_updater(optimizer)(0, mx.nd.full(100_000, 50), weight)
    assert stats.kstest(weight.asnumpy(), stats.norm(1 - 0.02 * 25, 0.2).cdf).pvalue > 1e-3


def test_an_updater_takes_lists():
    weights = [mx.nd.ones(2), mx.nd.zeros(1)]
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=1))
    updater([0, "b"], [mx.nd.full(2, 3), mx.nd.ones(1)], weights)
    assert [weight.asnumpy().tolist() for weight in weights] == [[-2, -2], [-1]]


@EVERY_OPTIMIZER
@pytest.mark.filterwarnings("ignore:.*base_lr")
def test_progress_lists_all_that_changes(name, settings):
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
    optimizer = mx.optimizer.create(name, lr_scheduler=schedule, **settings)
    before = [copy.deepcopy(vars(x)) for x in (optimizer, schedule)]
    run(optimizer)
    for owner, old in zip((optimizer, schedule), before, strict=True):
        changed = {key for key, value in vars(owner).items() if value != old.get(key)}
        assert changed <= {*owner._progress, "num_update", "_index_update_count", "lr_scheduler"}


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
    with pytest.raises(ValueError, match="got 'cubic'"):
        mx.optimizer.LBSGD(warmup_strategy="cubic")
    with pytest.raises(ValueError, match=r"no weight decay, but that of 0 is 0\.1"):
        run(mx.optimizer.contrib.GroupAdaGrad(wd=0.1))
    with pytest.raises(TypeError, match="subclass of Optimizer"):
        mx.optimizer.register(dict)
