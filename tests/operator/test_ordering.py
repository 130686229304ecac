import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.gpus import IS_EMULATED

DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]


def awkward(dtype, shape):
    """Random bits, among many copies of the type's extremes."""
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    x = np.frombuffer(rng.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)
    if x.dtype.kind == "f":
        extremes = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    return np.where(rng.random(shape) < 0.2, rng.choice(np.array(extremes, dtype), shape), x)


def stable_order(x, is_ascend):
    if is_ascend:
        return x.argsort(kind="stable")
    return x.shape[-1] - 1 - x[..., ::-1].argsort(kind="stable")[..., ::-1]


def first(x, k, is_ascend):
    array = nd.array(x, dtype=x.dtype)
    results = nd.topk(array, k=k, ret_typ="both", is_ascend=is_ascend, dtype="int64")
    return [y.asnumpy() for y in results]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("is_ascend", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
def test_ties_keep_their_order_and_nan_is_largest(dtype, is_ascend):
    for length, k in [(1, 1), (33, 33), (256, 256), (257, 257), (700, 700), (700, 1), (700, 50)]:
        x = awkward(dtype, (2, length))
        values, positions = first(x, k, is_ascend)
        assert_array_equal(positions, stable_order(x, is_ascend)[:, :k])
        assert values.tobytes() == np.take_along_axis(x, positions, 1).tobytes()


def test_bfloat16_sorts_as_its_values_do():
    x = nd.array([3, np.nan, -np.inf, 0, -2, np.inf]).astype("bfloat16")
    assert nd.argsort(x).asnumpy().tolist() == [2, 4, 3, 0, 5, 1]


@pytest.mark.skipif(IS_EMULATED, reason="takes too long")
@pytest.mark.parametrize("k", [150_000, 40_000, 7])
def test_rows_that_threads_share(k):
    x = np.random.default_rng(0).normal(size=(2, 150_000)).round(3).astype("float32")
    assert_array_equal(first(x, k, False)[1], stable_order(x, False)[:, :k])


def test_a_row_in_which_every_element_is_the_best_so_far():
    x = np.arange(500, dtype="float32")
    assert first(x, 3, False)[0].tolist() == [499, 498, 497]


def test_the_gradient_of_a_tie_goes_to_the_first():
    x = nd.array([1, 5, 5])
    x.attach_grad()
    with mx.autograd.record():
        y = nd.topk(x, ret_typ="value")
    y.backward()
    assert x.grad.asnumpy().tolist() == [0, 1, 0]
