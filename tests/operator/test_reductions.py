import numpy as np
import pytest

import plait as mx
from support.gpus import IS_EMULATED
from support.operator_calls import call_imperative, call_symbolic


def run(op, x, **attrs):
    return call_imperative(mx, op, attrs, [x]).outputs[0]


def gradient(op, x, **attrs):
    x = np.array(x, "float32")
    heads = [np.ones_like(run(op, x, **attrs))]
    return call_symbolic(mx, op, attrs, [x], heads=heads).gradients[0].tolist()


@pytest.mark.parametrize("shape", [(4_000_000,), (2_000_000, 2), (100_000, 40)])
def test_long_sums_stay_accurate(shape):
    x = np.full(shape, 0.1, "float32")
    np.testing.assert_allclose(run("sum", x, axis=0), np.float64(x.flat[0]) * len(x), rtol=2e-6)


def test_float16_does_not_overflow_on_the_way():
    assert run("mean", np.full(100_000, 300, "float16")) == 300


def test_the_mean_of_small_integers_does_not_wrap():
    assert run("mean", np.full(1000, 200, "uint8")) == 200


def test_integer_sums_keep_every_digit():
    assert run("sum", np.array([2**53, 1], "int64")) == 2**53 + 1


@pytest.mark.skipif(IS_EMULATED, reason="takes minutes, and more memory than the emulator has")
def test_a_sum_beyond_2_to_the_31_elements():
    size = 2**31 + 8
    x = mx.nd.ones((size,), dtype="uint8")
    x[size - 1] = 5
    assert mx.nd.sum(x).asnumpy() == (size + 4) % 256
    assert mx.nd.slice_axis(x, 0, -3, None).asnumpy().tolist() == [1, 1, 5]


def test_extremes_of_infinities():
    assert run("max", np.full(40, -np.inf, "float32")) == -np.inf
    assert run("argmin", np.full(40, np.inf, "float32")) == 0


def test_argmax_is_exact_in_a_long_float16_row():
    x = np.zeros(100_000, "float16")
    x[99_999] = 1
    assert run("argmax", x, axis=0) == 99_999


def test_argmax_refuses_positions_that_its_dtype_would_round():
    graph = mx.sym.argmax(mx.sym.var("x"), axis=0)
    graph.simple_bind(mx.cpu(), "null", x=(2**24 + 1, 1))
    with pytest.raises(mx.MXNetError, match=r"argmax.*float32, is exact up to 16777216"):
        graph.simple_bind(mx.cpu(), "null", x=(2**24 + 2, 1))
    with pytest.raises(mx.MXNetError, match=r"argmax.*16777218 positions"):
        mx.nd.argmax(mx.nd.zeros(2**24 + 2))


def test_every_tie_gets_the_gradient():
    assert gradient("max", [1, 3, 3]) == [0, 1, 1]


def test_the_gradient_of_a_product_with_zeros():
    assert gradient("prod", [[2, 0, 3], [0, 0, 3]], axis=1) == [[0, 6, 0], [0, 0, 0]]
