import copy
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd

DTYPES = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 1, 2, 1, 2, 2)])
def test_numpy_round_trip(dtype, shape, rng):
    x = np.asarray(rng.integers(0, 100, shape)).astype(dtype)
    a = nd.array(x, dtype=dtype)
    assert (a.shape, a.dtype, a.size, a.ndim) == (x.shape, x.dtype.type, x.size, x.ndim)
    assert_array_equal(a.asnumpy(), x, strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(a)).asnumpy(), x, strict=True)


def test_array_copies_any_layout_and_defaults_to_float32():
    x = np.arange(24, dtype=">i8").reshape(4, 6)[::-1, ::2].T
    a = nd.array(x)
    expected = x.astype("float32")
    x[:] = 0
    assert_array_equal(np.asarray(a), expected, strict=True)
    assert nd.array(a.astype("int32")).dtype == np.int32


def test_float16_conversion_matches_numpy_on_every_value_and_every_tie():
    halves = np.arange(2**16, dtype="uint16").view("float16")
    wide = halves.astype("float32")
    assert_array_equal(nd.array(halves, dtype="float16").astype("float32").asnumpy(), wide)
    finite = np.sort(wide[np.isfinite(wide)])
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32([65520, -65520, 1e9, 1e-30]))
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    with np.errstate(over="ignore"):
        assert_array_equal(nd.array(x).astype("float16").asnumpy(), x.astype("float16"))


def test_bfloat16_rounds_to_nearest_even():
    a = nd.array([1 + 2**-8, 1 + 3 * 2**-8, -3.5, np.nan], dtype="bfloat16")
    assert_array_equal(a.astype("float32").asnumpy(), [1, 1 + 2**-6, -3.5, np.nan])


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "mod", "pow", "lt", "le", "eq", "ne", "gt", "ge"]
)
def test_python_operators_on_arrays_and_numbers(name, rng):
    apply = getattr(operator, name)
    x, y = (rng.integers(1, 5, shape).astype("float32") for shape in [(3, 4), (4,)])
    for left, right in [(x, y), (x, 2), (2.5, y), (np.float32(3), x), (x, np.int64(2))]:
        operands = [nd.array(v) if isinstance(v, np.ndarray) else v for v in (left, right)]
        assert_allclose(apply(*operands).asnumpy(), apply(left, right), rtol=1e-6)


def test_in_place_operators_write_through_views():
    a = nd.arange(6)
    tail = same = a[1:]
    tail += a[:-1]
    assert tail is same
    assert_array_equal(a.asnumpy(), [0, 1, 3, 5, 7, 9])
    a.reshape(2, -1)[1][1:] *= 2
    assert_array_equal(a.asnumpy(), [0, 1, 3, 5, 14, 18])


def test_integers_keep_every_digit():
    a = nd.full(1, 2**53 + 1, dtype="int64")
    assert (a + (2**53 + 1)).asscalar() == 2**54 + 2


@pytest.mark.parametrize("tenth", [np.float16(0.1), np.float32(0.1)], ids=repr)
def test_a_numpy_float_keeps_its_value(tenth):
    zero, column = nd.zeros(1, dtype="float64"), nd.zeros((2, 2), dtype="float64")
    column[:, 0] = tenth
    results = [zero + tenth, tenth - zero, nd.maximum(zero, tenth), column[1, 0]]
    results.append(nd.full(1, tenth, dtype="float64"))
    assert [float(result) for result in results] == [float(tenth)] * 5


def test_copies_are_independent():
    a = nd.ones(3)
    copies = [a.copy(), copy.deepcopy(a), a.copyto(mx.cpu(1)), a.flatten(), a.astype("float32")]
    copies += [copy.copy(a), a.tostype("default")]
    a[:] = 0
    assert [c.asnumpy().sum() for c in copies] == [3] * 7
    assert copies[2].context == mx.cpu(1)


def test_one_element_is_a_number():
    assert (float(nd.array([[2.5]])), int(nd.array([2.5]))) == (2.5, 2)
    assert float(nd.array([-1.5], dtype="bfloat16")) == -1.5
    assert not nd.array([-0.0], dtype="bfloat16")
    assert "abc"[nd.array(1, dtype="int32")] == "b"


@pytest.mark.parametrize("count", [1, 2])
def test_indices_into_a_numpy_array_keep_their_axis(count):
    assert np.ones((4, 3))[nd.zeros(count, dtype="int32")].shape == (count, 3)


def test_a_method_can_be_sent_to_a_process_pool():
    assert pickle.loads(pickle.dumps(nd.NDArray.sum)) is nd.NDArray.sum


def test_repr_is_mxnets():
    with mx.cpu(2):
        assert repr(nd.ones((1, 2))) == "\n[[1. 1.]]\n<NDArray 1x2 @cpu(2)>"


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda a: a + nd.ones(4), mx.MXNetError, r"\[broadcast_add\] inputs \(2, 3\) and \(4,\)"),
        (lambda a: a * a.astype("int32"), mx.MXNetError, "must have dtype float32, got int32"),
        (lambda a: nd.exp(a.astype("int8")), mx.MXNetError, r"\[exp\].*got int8"),
        (lambda a: nd.exp(a, out=nd.ones(2)), mx.MXNetError, r"\[exp\].*\(2, 3\).*\(2,\)"),
        (lambda a: nd.sum(a, axes=1), mx.MXNetError, r"\[sum\] there is no attribute 'axes'"),
        (lambda a: nd.Activation(a, "rellu"), mx.MXNetError, "act_type=rellu.*'relu'"),
        (lambda a: nd.Activation(a), mx.MXNetError, "'act_type' is required"),
        (lambda a: nd.FullyConnected(a, num_hidden=1), mx.MXNetError, "data, weight, bias"),
        (lambda a: a.reshape(4, 2), mx.MXNetError, r"\[Reshape\] input \(2, 3\)"),
        (lambda a: a.copyto(nd.ones(6)), mx.MXNetError, r"\(2, 3\).*\(6,\)"),
        (lambda a: a.astype("complex64"), mx.MXNetError, "complex64"),
        (lambda a: nd.zeros((2, -1)), mx.MXNetError, "negative extent"),
        (lambda a: nd.zeros((2**40, 2**40)), mx.MXNetError, "too many elements"),
        (lambda a: a.copyto(mx.gpu(99)), mx.MXNetError, r"cannot use gpu\(99\)"),
        (lambda a: nd.relu(np.ones(2)), TypeError, "must be of type NDArray, got ndarray"),
        (lambda a: a + "1", TypeError, "unsupported operand"),
        (lambda a: a == np.ones(3), TypeError, "combined with a numpy.ndarray"),
        (lambda a: np.ones(3) + a, TypeError, "combined with a numpy.ndarray"),
        (lambda a: a[2], IndexError, "index 2 is out of range"),
        (lambda a: float(a), TypeError, "one element"),
        (lambda a: "abc"[a[0, 0].reshape(())], TypeError, "array of integers"),
        (lambda a: a.tostype("coo"), mx.MXNetError, "storage type must be one of"),
        (lambda a: bool(a), ValueError, "ambiguous"),
        (lambda a: nd.NDArray(), TypeError, "cannot create"),
    ],
)
def test_mistakes_raise_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(nd.ones((2, 3)))


def test_a_shape_that_depends_on_values_is_known_when_needed(rng):
    x = rng.normal(size=(5000, 7)).astype("float32")
    a = nd.array(x)
    kept = nd.contrib.boolean_mask(a, a.sum(axis=1) > 0.01)
    expected = x[x.sum(axis=1) > 0.01]
    assert_array_equal((kept * 2)[1:].asnumpy(), expected[1:] * 2)
    assert kept.shape == expected.shape


def test_memory_counts_follow_arrays():
    mx.cpu().empty_cache()
    mx.storage.reset_peak()
    before = mx.storage.memory_stats()
    a = nd.zeros(2**22)
    assert mx.storage.memory_stats().live == before.live + 2**24
    del a
    nd.waitall()
    after = mx.storage.memory_stats()
    assert (after.live, after.peak) == (before.live, before.live + 2**24)
    assert after.live + after.cached >= after.peak
