"""Initializers."""

import math

import numpy as np
import pytest

import plait as mx
from plait import initializer as init


def fill(initializer, name="fc_weight", shape=(2, 3), attrs=None):
    array = mx.nd.array(np.full(shape, np.nan))
    initializer(init.InitDesc(name, attrs), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    "role, value",
    [("weight", 7), ("bias", 0), ("gamma", 1), ("beta", 0), ("moving_mean", 0), ("moving_var", 1)],
)
def test_the_name_decides_the_rule(role, value):
    assert (fill(init.Constant(7), f"layer_{role}") == value).all()


@pytest.mark.parametrize("own", ["ones", '["one", {}]', init.Constant(1).dumps()])
def test_a_variables_own_initializer_wins(own):
    assert (fill(init.Zero(), "any_name", attrs={"__init__": own}) == 1).all()


FAN_IN, FAN_OUT = 50 * 6, 100 * 6
SPREADS = [  # initializer, standard deviation, whether it is uniform
    (init.Uniform(0.3), 0.3 / math.sqrt(3), True),
    (init.Normal(0.3), 0.3, False),
    (init.Xavier(), math.sqrt(2 / (FAN_IN + FAN_OUT)), True),
    (init.Xavier("gaussian", "in", 2), math.sqrt(2 / FAN_IN), False),
    (init.Xavier("uniform", "out", 6), math.sqrt(2 / FAN_OUT), True),
    (init.MSRAPrelu("in", slope=0.5), math.sqrt(2 / 1.25 / FAN_IN), False),
]


@pytest.mark.parametrize("initializer, sigma, uniform", SPREADS)
def test_spread(initializer, sigma, uniform):
    mx.random.seed(0)
    weights = fill(init.create(initializer.dumps()), shape=(100, 50, 2, 3)) / sigma
    assert weights.mean() == pytest.approx(0, abs=0.03)
    assert weights.std() == pytest.approx(1, abs=0.02)
    assert (np.abs(weights).max() < 1.74) == uniform


@pytest.mark.parametrize("shape", [(4, 2, 3), (7, 3), (5, 5)])
def test_orthogonal(shape):
    matrix = fill(init.Orthogonal(scale=2), shape=shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


@pytest.mark.parametrize("convert", [list, np.array, mx.nd.array])
def test_constant_broadcasts_an_array(convert):
    constant = init.Constant(convert([1, 2, 3]))
    for initializer in (constant, init.create(constant.dumps())):
        assert fill(initializer).tolist() == [[1, 2, 3]] * 2


def test_mixed_takes_the_first_match():
    mixed = init.Mixed(["conv", ".*"], [init.One(), init.Constant(2)])
    assert (fill(mixed, "conv_weight") == 1).all()
    assert (fill(mixed, "deconv_weight") == 2).all()


def test_load_copies_what_was_saved_and_defaults_the_rest(tmp_path):
    path = tmp_path / "net.params"
    mx.nd.save(str(path), {"arg:a_weight": mx.nd.ones((2, 3))})
    load = init.Load(path, default_init=init.Constant(2))
    assert (fill(load, "a_weight") == 1).all()
    assert (fill(load, "b_weight") == 2).all()


def test_a_registered_subclass_is_found_by_name():
    @init.register
    class Ramp(init.Initializer):
        def __init__(self, start):
            super().__init__(start=start)
            self.start = start

        def _init_weight(self, name, arr):
            arr[:] = self.start + np.arange(arr.shape[0])

    for ramp in (init.create("RAMP", 5), init.create(initializer="ramp", start=5)):
        assert ramp.dumps() == '["ramp", {"start": 5}]'
        assert fill(ramp, shape=(2,)).tolist() == [5, 6]


def test_a_bilinear_up_sampling_starts_out_interpolating():
    net = mx.sym.UpSampling(
        mx.sym.var("x"), scale=2, sample_type="bilinear", num_filter=1, name="up"
    )
    weight = fill(init.Zero(), "up_weight", (1, 1, 4, 4), net.attr_dict()["up_weight"])
    (y,) = net.eval(x=mx.nd.array([[[[0, 4], [0, 4]]]]), up_weight=mx.nd.array(weight))
    assert y.asnumpy()[0, 0, 1:3, 1:3].tolist() == [[1, 3], [1, 3]]


def test_verbosity(caplog):
    caplog.set_level("INFO")
    fill(init.Constant(-2).set_verbosity(True))
    assert caplog.messages == ["fc_weight starts at 2.0"]


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: fill(init.One(), "mystery"), "how to initialize 'mystery'"),
        (lambda: fill(init.Xavier(), shape=(3,)), r"'fc_weight' has shape \(3,\)"),
        (lambda: fill(init.Bilinear()), "needs 4 axes"),
        (lambda: fill(init.Constant([1, 2])), r"shape \(2,\) cannot fill 'fc_weight'"),
        (lambda: fill(init.Mixed(["conv"], [init.One()])), "no pattern matches 'fc_weight'"),
        (lambda: fill(init.Load({})), "'fc_weight' is not among"),
        (lambda: fill(init.Load({"fc_weight": mx.nd.ones(3)})), r"saved as \(3,\)"),
        (lambda: init.Xavier(factor_type="mean"), "factor_type .* got 'mean'"),
        (lambda: init.create("glorot"), "unknown initializer 'glorot'.*xavier"),
        (lambda: init.create('["one"'), "not valid JSON"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
