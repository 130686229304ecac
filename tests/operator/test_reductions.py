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


def test_nan_is_skipped_in_vectors_and_in_what_is_left_over():
    x = np.random.default_rng(0).uniform(0.9, 1.1, (37, 141)).astype("float32")
    x[::2, ::3] = x[5] = np.nan
    for op in ("nansum", "nanprod"):
        for data, axis in [(x, 0), (x, 1), (x[:, :1], 1)]:
            np.testing.assert_allclose(run(op, data, axis=axis), getattr(np, op)(data, axis), 1e-5)
    assert gradient("nansum", [2, np.nan, 3]) == [1, 0, 1]
    assert gradient("nanprod", [[2, np.nan, 3], [0, np.nan, 3]], axis=1) == [[3, 0, 2], [3, 0, 0]]


def test_a_nan_that_arises_on_the_way_is_not_skipped():
    x = np.zeros(40_000, "float32")
    x[:2] = np.inf, -np.inf
    assert np.isnan(run("nansum", x))


@pytest.mark.parametrize(
    "dtype, scale",
    [
        ("float16", 128),
        ("float32", 2.0**100),
        ("float32", 2.0**-100),
        ("float64", 2.0**1020),
        ("float64", 2.0**-1070),
    ],
)
def test_a_norm_neither_overflows_nor_underflows_on_the_way(dtype, scale):
    assert run("norm", np.array([5 * scale, -12 * scale], dtype)) == 13 * scale


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_norms_of_zeros_infinities_and_nan(dtype):
    x = np.array([[0, 0], [1, -np.inf], [np.nan, 1]], dtype)
    np.testing.assert_array_equal(run("norm", x, axis=1), [0, np.inf, np.nan])


def test_the_gradient_of_a_norm_at_zero():
    assert gradient("norm", [[0, 0], [0, -2]], axis=1) == [[0, 0], [0, -1]]


def test_a_large_mean_costs_the_variance_nothing():
    x = np.tile(np.array([19_999, 20_001], "float32"), 50_000)
    assert run("var", x) == pytest.approx(1, abs=1e-4)


def test_the_variance_of_too_few_values_is_nan():
    assert np.isnan(run("var", np.ones(1, "float32"), ddof=1))


def test_the_variance_of_integers_is_truncated_last():
    x = np.array([0, 3], "int32")
    assert run("var", x) == 2
    assert run("var", x, dtype="float32") == 2.25


def test_booleans_reduce_to_booleans_but_total_to_integers():
    x = np.array([[True, False], [True, True], [False, False]])
    for op, expected in [("sum", x.any(1)), ("max", x.any(1)), ("min", x.all(1))]:
        np.testing.assert_array_equal(run(op, x, axis=1), expected, strict=True)
    np.testing.assert_array_equal(run("_np_sum", x, axis=1), x.sum(1), strict=True)
    np.testing.assert_array_equal(run("cumsum", x), x.cumsum(), strict=True)


def test_a_long_running_sum_stays_accurate():
    x = np.full(50_000, 0.1, "float32")
    np.testing.assert_allclose(run("cumsum", x), x.cumsum(dtype="float64"), rtol=1e-7)


def test_the_gradient_of_a_running_product_with_zeros():
    x = [[2, 0, 3, 4], [0, 5, 0, 4]]
    assert gradient("cumprod", x, axis=1) == [[1, 32, 0, 0], [6, 0, 0, 0]]
    assert gradient("cumprod", x, axis=1, exclusive=True) == [[1, 8, 0, 0], [6, 0, 0, 0]]


def test_a_histogram_with_given_edges():
    x = np.array([-1, 0, 0.4, 0.5, 2, 2, 8.9, 9, 9.5, np.nan, np.inf], "float32")
    edges = np.array([0, 0.5, 2, 2, 3, 9], "float32")
    counts, echoed = call_imperative(mx, "_histogram", {}, [x, edges]).outputs
    assert counts.tolist() == [2, 1, 0, 2, 2]
    np.testing.assert_array_equal(echoed, edges)


def test_a_histogram_agrees_with_the_edges_that_it_returns():
    x = np.arange(71, dtype="float32") / 70
    attrs = {"bin_cnt": 7, "range": (0, 1)}
    counts, edges = call_imperative(mx, "_histogram", attrs, [x]).outputs
    np.testing.assert_array_equal(counts, np.histogram(x, edges)[0])
    assert run("_histogram", x, bin_cnt=2, range=(1, 1)).tolist() == [35, 1]
