"""Results that the CPU stores in a way of its own: past the cache, or narrowed by vectors."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd

pytestmark = pytest.mark.cpu


@pytest.fixture(scope="module", params=[2048, 2051], ids=["whole lines", "ragged"])
def large(request):
    """A little over 16 MiB, with or without its first row."""
    return np.random.default_rng(0).random((2060, request.param), "float32")


def test_element_wise_results_past_the_cache(large):
    x = nd.array(large)
    assert_array_equal((-x).asnumpy(), -large)
    assert_array_equal((x + x[0]).asnumpy(), large + large[0])
    target = nd.zeros(x.shape)
    nd.elemwise_mul(x[1:], x[:-1], out=target[1:])
    assert_array_equal(target.asnumpy()[0], 0)
    assert_array_equal(target.asnumpy()[1:], large[1:] * large[:-1])
    fused = mx.sym.square(mx.sym.var("x") * 2)
    assert_array_equal(fused.bind(mx.cpu(), [x]).forward()[0].asnumpy(), np.square(large * 2))


def test_copies_past_the_cache(large):
    x = nd.array(large)
    target = nd.zeros(x.shape)
    x[:-1].copyto(target[1:])
    assert_array_equal(target.asnumpy(), np.concatenate([0 * large[:1], large[:-1]]))
    assert_array_equal(nd.slice_axis(x, axis=1, begin=3, end=-2).asnumpy(), large[:, 3:-2])


@pytest.mark.parametrize("rows", [3, 2048])
def test_batch_norm_past_the_cache(rows):
    """With few rows, the threads' blocks of channels do not begin on whole vectors."""
    channels = 64 * (2**16 // rows + 1)
    x = np.random.default_rng(0).random((rows, channels), "float32")
    gamma, beta, mean, variance = (nd.full(channels, value) for value in (2, 0, 0, 1))
    y = nd.BatchNorm(nd.array(x), gamma, beta, mean, variance, eps=0, fix_gamma=False)
    assert_array_equal(y.asnumpy(), 2 * x)


def test_every_float16_widens_and_every_tie_narrows_to_even():
    halves = np.arange(1 << 16).astype("uint16").view("float16")
    wide = halves.astype("float32")
    assert_array_equal(nd.array(halves, dtype="float16").astype("float32").asnumpy(), wide)

    steps = np.append(np.unique(wide[np.isfinite(wide)]), np.float32(65536))
    ties = (steps[1:] + steps[:-1]) / 2
    near = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    with np.errstate(over="ignore"):
        assert_array_equal(nd.array(near).astype("float16").asnumpy(), near.astype("float16"))


@pytest.mark.parametrize("best", [1, np.nan])
def test_the_first_extreme_is_found_at_every_place_in_a_vector(best):
    x = np.where(np.triu(np.ones((70, 70))), best, 0)
    assert_array_equal(nd.argmax(nd.array(x), axis=1).asnumpy(), np.arange(70))
