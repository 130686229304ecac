"""The distributions of the draws. Seeds are fixed, and each bound is about five sigma."""

import math

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_symbolic

N = 200_000
uniform = mx.nd._internal._random_uniform
normal = mx.nd._internal._random_normal
randint = mx.nd._internal._random_randint


@pytest.fixture(autouse=True)
def _seed():
    mx.random.seed(0)


def assert_uniform(u):
    """Kolmogorov and Smirnov's test, and no correlation between near neighbours."""
    u = u.astype(np.float64)
    assert np.abs(np.sort(u) - np.arange(len(u)) / len(u)).max() < 2.7 / math.sqrt(len(u))
    for lag in [1, 2, 3, 4, 8, 16, 4096]:
        assert abs(np.corrcoef(u[:-lag], u[lag:])[0, 1]) < 5 / math.sqrt(len(u))


def assert_chance(events, chance):
    assert abs(np.mean(events) - chance) < 5 * math.sqrt(chance * (1 - chance) / np.size(events))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform(dtype):
    x = uniform(-1, 3, N, dtype=dtype).asnumpy()
    assert x.dtype == dtype
    assert x.min() >= -1
    assert x.max() < 3
    assert_uniform((x.astype(np.float64) + 1) / 4)


def test_uniform_stays_below_high_where_floats_are_sparse():
    assert set(uniform(2**24, 2**24 + 4, 1000).asnumpy()) == {2**24, 2**24 + 2}


def test_uniform_spans_the_whole_of_float32():
    assert_uniform(uniform(-3e38, 3e38, N).asnumpy().astype(np.float64) / 6e38 + 0.5)


def test_float64_draws_have_every_digit():
    x = uniform(shape=N, dtype="float64").asnumpy()
    assert_chance(x * 2**53 % 2, 0.5)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_normal(dtype):
    z = (normal(2, 3, N, dtype=dtype).asnumpy().astype(np.float64) - 2) / 3
    assert_uniform(0.5 + 0.5 * np.vectorize(math.erf)(z / math.sqrt(2)))
    assert_chance(np.abs(z) > 3, math.erfc(3 / math.sqrt(2)))
    assert abs(np.corrcoef(z[::2] ** 2, z[1::2] ** 2)[0, 1]) < 5 / math.sqrt(N / 2)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_randint(dtype):
    x = randint(-3, 4, N, dtype=dtype).asnumpy()
    assert x.dtype == dtype
    assert set(x) == set(range(-3, 4))
    for value in range(-3, 4):
        assert_chance(x == value, 1 / 7)


def test_randint_has_no_bias_over_a_huge_range():
    x = randint(-(2**63), 2**62, N, dtype="int64").asnumpy()
    assert_uniform((x / 2**62 + 2) / 3)
    assert_chance(x % 3 == 0, 1 / 3)


def test_out_gives_the_shape_and_the_dtype():
    out = mx.nd.zeros((3, 5), dtype="float64")
    normal(out=out)
    assert len(set(out.asnumpy().flat)) == 15


def test_each_call_draws_afresh_and_a_seed_replays_them():
    first, second = (uniform(shape=N).asnumpy() for _ in range(2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 5 / math.sqrt(N)
    mx.random.seed(0)
    np.testing.assert_array_equal(uniform(shape=1001).asnumpy(), first[:1001])


def dropout(shape, train=True, dtype="float32", **attrs):
    ones = np.ones(shape, dtype)
    result = call_symbolic(mx, "Dropout", attrs, [ones], train, heads=[ones])
    np.testing.assert_array_equal(result.gradients[0], result.outputs[0])
    return result.outputs[0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_dropout_drops_and_rescales(dtype):
    y = dropout(N, dtype=dtype, p=0.2)
    assert set(y) == {0, 1.25}
    assert_chance(y == 0, 0.2)


def test_dropout_shares_its_choice_along_axes():
    y = dropout((100, 5, 100), axes=(-2,))
    assert (y == y[:, :1]).all()
    assert_chance(y[:, 0] == 0, 0.5)


def test_dropout_in_mode_always_drops_in_inference():
    assert_chance(dropout(N, train=False, mode="always") == 0, 0.5)
    assert_chance(mx.nd.Dropout(mx.nd.ones(N), mode="always").asnumpy() == 0, 0.5)


def test_dropout_draws_nothing_in_inference():
    expected = uniform(shape=9).asnumpy()
    mx.random.seed(0)
    dropout(9, train=False)
    mx.nd.Dropout(mx.nd.ones(9))
    np.testing.assert_array_equal(uniform(shape=9).asnumpy(), expected)
