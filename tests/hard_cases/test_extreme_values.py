"""Infinities, NaN and large values give the mathematical answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait as mx
from plait import nd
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


@pytest.mark.parametrize("name", ["broadcast_maximum", "broadcast_minimum"])
def test_nan_survives_in_either_order(name):
    result = getattr(nd, name)(nd.array([np.nan, 1]), nd.array([1, np.nan]))
    assert np.isnan(result.asnumpy()).all()


def test_nan_survives_relu():
    x = nd.array([np.nan] * 37)
    for y in (nd.relu(x), nd.Activation(x, "relu"), nd.LeakyReLU(x)):
        assert np.isnan(y.asnumpy()).all()


@pytest.mark.parametrize("op", ["max", "min"])
@pytest.mark.parametrize("place", [0, 5, 70, 5002])
def test_the_first_nan_wins(op, place):
    x = np.random.default_rng(0).normal(size=(5003, 9)).astype("float32")
    x[place] = x[-1] = np.nan
    for data, axis in [(x, 0), (x.T.copy(), 1)]:
        assert np.isnan(getattr(nd, op)(nd.array(data), axis=axis).asnumpy()).all()
        assert (getattr(nd, f"arg{op}")(nd.array(data), axis=axis).asnumpy() == place).all()


def test_float16_norms_do_not_overflow_on_the_way():
    x = nd.array([[300, -300] * 32], dtype="float16")
    gamma, beta = nd.ones(64, dtype="float16"), nd.zeros(64, dtype="float16")
    assert nd.norm(x).asscalar() == 2400
    assert nd.L2Normalization(x).asnumpy().tolist() == [[0.125, -0.125] * 32]
    assert nd.LayerNorm(x, gamma, beta).asnumpy().tolist() == [[1, -1] * 32]


@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-5), ("float16", 4e-3)])
@pytest.mark.parametrize("shape, axis", [((4, 30), 1), ((2, 70_001), 1), ((777, 9), 0)])
def test_layer_norm_is_right_for_a_large_mean(shape, axis, dtype, tolerance):
    rng = np.random.default_rng(0)
    x, dy = (rng.normal(mean, 1, shape).astype(dtype) for mean in (2000, 0))
    inputs = [x, np.ones(shape[axis], dtype), np.zeros(shape[axis], dtype)]
    result = call_symbolic(mx, "LayerNorm", {"axis": axis}, inputs, heads=[dy])

    def mean(values):
        return values.mean(axis, np.float64, keepdims=True)

    deviation = np.sqrt(mean((x - mean(x)) ** 2) + 1e-5)
    z = (x - mean(x)) / deviation
    dx = (dy - mean(dy) - z * mean(dy * z)) / deviation
    assert_allclose(result.outputs[0], z, 0, tolerance)
    assert_allclose(result.gradients[0], dx, 0, tolerance)
