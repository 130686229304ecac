"""Indexing and assignment give NumPy's results."""

import math
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd

DEVICES = [mx.cpu(), pytest.param(mx.gpu(), marks=pytest.mark.gpu)]


def numbered(shape, dtype="float32"):
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


def random_key(rng, shape):
    """Any kind of subscript. Now and then it is one that NumPy refuses."""
    block = tuple(rng.integers(0, 4, rng.integers(1, 3)) + (rng.random() < 0.9))
    advanced = rng.random() < 0.6
    items, axis = [], 0
    while axis < len(shape) and rng.random() < 0.9:
        extent, span = shape[axis], 1
        kind = rng.integers(9 if advanced else 6)
        if kind == 0:
            item = int(rng.integers(-extent, extent + (extent == 0 or rng.random() < 0.1)))
        elif kind == 1:
            item, span = None if rng.random() < 0.8 else bool(rng.integers(2)), 0
        elif kind == 2 and not any(item is ... for item in items):
            item, span = ..., int(rng.integers(len(shape) - axis + 1))
        elif kind <= 3:
            item = slice(None)
        elif kind <= 5:
            start, stop = (int(i) if rng.random() < 0.6 else None for i in rng.integers(-5, 6, 2))
            item = slice(start, stop, [None, 1, 2, -1, -2, 10**30][rng.integers(6)])
        elif kind <= 7:
            own = [n if rng.random() < 0.7 else 1 for n in block[rng.integers(len(block)) :]]
            item = rng.integers(-extent, max(extent, 1), own)
        else:
            span = int(rng.integers(1, len(shape) - axis + 1))
            item = rng.random(shape[axis : axis + span]) < 0.5
        items.append(item)
        axis += span
    if any(item is ... for item in items):
        items += [slice(None)] * (len(shape) - axis)
    return items[0] if len(items) == 1 else tuple(items)


def respelled(rng, key, device):
    """The same key, with each array as it is, as a list or as an NDArray."""
    if isinstance(key, tuple):
        return tuple(respelled(rng, item, device) for item in key)
    if not isinstance(key, np.ndarray):
        return key
    dtype = "bool" if key.dtype == bool else rng.choice(["float32", "int32"])
    return [key, key.tolist() if key.size else key, nd.array(key, device, dtype)][rng.integers(3)]


def random_cases(seed, count, device):
    """An array, a key for NumPy and the same key for Plait."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = tuple(rng.choice(5, rng.integers(1, 5), p=[0.02, 0.14, 0.28, 0.28, 0.28]).tolist())
        key = random_key(rng, shape)
        x = numbered(shape)
        try:
            x[key]
        except IndexError:
            with pytest.raises(IndexError if x.size else (IndexError, mx.MXNetError)):
                nd.array(x, device)[key].wait_to_read()
            continue
        if x.size > 0 or not any(isinstance(item, np.ndarray) for item in np.index_exp[key]):
            yield x, key, respelled(rng, key, device)


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_reading_and_assigning_match_numpy(device, rng):
    for x, key, ours in random_cases(0, 1500 if device == mx.cpu() else 150, device):
        a, what = nd.array(x, device), f"{x.shape}[{key}]"
        assert_array_equal(a[ours].asnumpy(), np.atleast_1d(x[key]), what, strict=True)

        shape = x[key].shape
        thinned = [n if rng.random() < 0.5 else 1 for n in shape[rng.integers(len(shape) + 1) :]]
        # Repeated indices get equal values, so that their order does not matter.
        are_distinct = np.unique(x[key]).size == x[key].size
        for value in -x[key], 7, numbered(thinned) * are_distinct:
            x[key] = value
            a[ours] = nd.array(value, dtype="float64") if np.ndim(value) else value
            assert_array_equal(a.asnumpy(), x, f"{what} = {value}")


@pytest.mark.parametrize("count", [2, 3])
def test_an_ndarray_of_indices_for_each_leading_axis(count, rng):
    x = numbered((3, 4, 5))
    key = tuple(rng.integers(-n, n, (2, 6)) for n in x.shape[:count])
    ours = tuple(map(nd.array, key))
    assert_array_equal(nd.array(x)[ours].asnumpy(), x[key], strict=True)
    beyond = nd.array(x)[ours[0], nd.full((2, 6), 4)]
    for wait in beyond.asnumpy, nd.waitall:
        with pytest.raises(mx.MXNetError, match="out of range for axis 1 of extent 4"):
            wait()


def test_gradients_flow_through_reading_and_assigning():
    for x, key, ours in random_cases(1, 400, mx.cpu()):
        heads = np.atleast_1d(x[key]) + 1
        a = nd.array(x)
        a.attach_grad()
        with mx.autograd.record():
            selected = (a * 1)[ours]
        selected.backward(nd.array(heads))
        expected = np.zeros_like(x)
        np.add.at(expected, key, heads.reshape(x[key].shape))
        assert_array_equal(a.grad.asnumpy(), expected, f"{x.shape}[{key}]")

        value = nd.zeros(x[key].shape)
        for variable in a, value:
            variable.attach_grad()
        with mx.autograd.record():
            changed = a * 1
            changed[ours] = value
        changed.backward(nd.array(x + 1))
        assert_array_equal(value.grad.asnumpy(), x[key] + 1, f"{x.shape}[{key}] = value")
        kept = x + 1
        kept[key] = 0
        assert_array_equal(a.grad.asnumpy(), kept, f"{x.shape}[{key}] = value")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "bfloat16", "int64"])
def test_every_dtype_can_be_indexed(dtype):
    x = numbered((4, 3)) % 2
    a = nd.array(x, dtype=dtype)
    for target in x, a:
        target[::-2, 1:] = [1, 0]
        target[[0, 3], [0, 2]] = 1
    picked = a[[3, 0, 1], ::-1]
    assert picked.dtype == a.dtype
    assert_array_equal(picked.astype("float32").asnumpy(), x[[3, 0, 1], ::-1])


@pytest.mark.parametrize(
    "key, is_view",
    [
        *[(key, True) for key in np.s_[1, 1:, (1, 2, 3), (None, 0, ..., None), (1, slice(1, 3))]],
        (np.s_[1:0:-1, 2, :2], True),
        *[(key, False) for key in np.s_[::-1, [0], (slice(None), 1), (0, 0, slice(0, 4, 2))]],
    ],
    ids=str,
)
def test_a_subscript_is_a_view_if_it_is_one_run_of_memory(key, is_view):
    a = nd.zeros((2, 3, 4))
    a[key][:] = 1
    assert a.asnumpy()[key].all() == is_view


def test_an_array_of_rank_0_keeps_it():
    a = nd.array(3)
    a[()] = 4
    assert (a[()].shape, a[...].shape, a[None].asnumpy().tolist()) == ((), (), [4])


def test_subscripts_do_not_wait():
    a, indices = nd.array(numbered((4, 3))), nd.array([2, 0])
    gate = threading.Event()

    def hold(*_):
        assert gate.wait(30)

    mx.engine.push(hold, writes=[a, indices])
    mask = (a > 7).astype("bool")
    results = [a[::-1, 1], a[indices, 1:], a[[1, 0], indices], a[mask]]
    a[:, 0] = a[:, 2]
    a[indices, ::2] = -1
    a[mask] = 0
    gate.set()
    assert [r.asnumpy().ravel().tolist() for r in [*results, a[:2]]] == [
        [10, 7, 4, 1],
        [7, 8, 1, 2],
        [5, 0],
        [8, 9, 10, 11],
        [-1, 1, -1, 5, 4, 5],
    ]


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("index", [3, -4, 1e30])
def test_an_ndarray_of_indices_is_checked_when_it_is_known(index, device):
    selected = nd.ones((2, 3), device)[0, nd.array([0, index], device)]
    for wait in selected.asnumpy, nd.waitall:
        with pytest.raises(mx.MXNetError, match="out of range for axis 1 of extent 3"):
            wait()


@pytest.mark.parametrize(
    "key, message",
    [
        (2, "index 2 is out of range for axis 0"),
        ((0, [0, -4]), "index -4 is out of range for axis 1"),
        (np.array([2**64 - 1], "uint64"), "out of range"),
        (np.array([np.nan]), "index nan"),
        ((0, 0, 0), "too long"),
        ((..., ...), "one ellipsis"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
        ([True], r"must have shape \(2,\)"),
        (0.5, "takes integers"),
        ("a", "takes integers"),
    ],
    ids=str,
)
def test_a_bad_key_raises_at_once(key, message):
    a = nd.ones((2, 3))
    with pytest.raises(IndexError, match=message):
        a[key]
    with pytest.raises(IndexError, match=message):
        a[key] = 0


@pytest.mark.parametrize("key", np.s_[:, 0, (slice(None), slice(None, None, -1)), [1, 0]], ids=str)
@pytest.mark.parametrize("shape", [(2,), (2, 2, 3), (0, 3)])
def test_a_value_must_broadcast(key, shape):
    with pytest.raises(ValueError, match="cannot assign a value of shape"):
        nd.ones((2, 3))[key] = nd.ones(shape)


def test_slice_assign_writes_in_place():
    a = nd.zeros((2, 3))
    assert a.slice_assign(nd.array([[1], [2]]), (None, 2), (None, 3), (-1, 1)) is a
    assert a.slice_assign_scalar(5, (0, 0), (1, 2), ()) is a
    assert_array_equal(a.asnumpy(), [[5, 5, 2], [0, 0, 1]])
