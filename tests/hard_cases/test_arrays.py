"""Aliasing, odd slices and axes, and arrays too long for 32-bit indices."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from plait import nd
from support.child import run_child

X = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.mark.parametrize("length", [6, 100_000])
def test_a_shifted_sum_reads_the_old_values(length):
    a = nd.arange(length)
    a[1:] += a[:-1]
    assert_array_equal(a.asnumpy(), [0, *range(1, 2 * length - 2, 2)])


@pytest.mark.parametrize(
    "statement",
    [
        "a[0] = a[1]",
        "a[1:] = a[:-1]",
        "a[:-1] = a[1:]",
        "a[:] = a[3]",
        "a[::-1] = a",
        "a[:, 1] = a[2]",
        "a[:, ::2] = a[1, :100]",
        "a[[2, 1, 0]] = a[:3]",
        "a[:, 1:] += a[:, :-1]",
        "a -= a[0]",
    ],
)
def test_assigning_an_array_to_itself_acts_as_if_it_were_copied_first(statement):
    x = np.arange(40_000, dtype="float32").reshape(200, 200)
    a = nd.array(x)
    for target in x, a:
        exec(statement, {"a": target})
    assert_array_equal(a.asnumpy(), x)


def test_an_input_may_be_the_output(rng):
    x = rng.integers(-3, 4, (200, 200)).astype("float32")
    a = nd.array(x)
    nd.transpose(a, out=a)
    assert_array_equal(a.asnumpy(), x.T)
    nd.dot(a, a, out=a)
    assert_array_equal(a.asnumpy(), x.T @ x.T)
    a[0].copyto(a[1])
    assert_array_equal(a[1].asnumpy(), (x.T @ x.T)[0])


def test_every_range_is_numpys():
    x, bounds = X[0].T, [None, -6, -4, -1, 0, 2, 4, 6]
    a = nd.array(x)
    for begin, end, step in itertools.product(bounds, bounds, [None, 2, -1, -3]):
        expected = x[begin:end:step]
        assert_array_equal(a[begin:end:step].asnumpy(), expected, strict=True)
        assert_array_equal(a.slice((begin,), (end,), (step,)).asnumpy(), expected, strict=True)


PLAIN = "sum mean prod max min nansum nanprod norm argmax argmin sort argsort topk flip cumsum"
PLAIN += " softmax log_softmax softmin"
WITH_AXIS = {
    **{op: lambda a, axis, op=op: getattr(nd, op)(a, axis=axis) for op in PLAIN.split()},
    "concat": lambda a, axis: nd.concat(a, a, dim=axis),
    "moveaxis": lambda a, axis: nd.moveaxis(a, axis, 0),
    "pick": lambda a, axis: a.pick(a.sum(axis=axis) % 2, axis=axis),
    "repeat": lambda a, axis: a.repeat(2, axis=axis),
    "slice_axis": lambda a, axis: a.slice_axis(axis, -1, None),
    "slice_like": lambda a, axis: a.slice_like(a[:1, :1, :1], axes=(axis,)),
    "split": lambda a, axis: a.split(a.shape[axis], axis=axis)[1],
    "split_v2": lambda a, axis: a.split_v2((1,), axis)[1],
    "swapaxes": lambda a, axis: a.swapaxes(axis, 1),
    "take": lambda a, axis: a.take(nd.array([1, 0]), axis=axis),
}


@pytest.mark.parametrize("name", WITH_AXIS)
def test_a_negative_axis_counts_from_the_end(name):
    a = nd.array(X % 5)
    for axis in range(3):
        negative, positive = (WITH_AXIS[name](a, i).asnumpy() for i in (axis - 3, axis))
        assert_array_equal(negative, positive, strict=True)


def test_an_empty_range_stays_empty():
    a = nd.array(X)
    nothing = a[2:2]
    nothing[:] = 5
    a[:, 2:2] += 1
    assert_array_equal(a.asnumpy(), X)
    later = nd.dot(nd.softmax(nothing + 1), nd.ones((4, 5))).T
    assert later.asnumpy().shape == (5, 3, 0)
    assert later.sum().asscalar() == 0
    assert_array_equal(nd.concat(nothing, a, dim=0).asnumpy(), X)


@pytest.mark.parametrize("mode, rows", [("clip", [1, 1, 2, 2]), ("wrap", [1, 2, 1, 2])])
def test_an_index_outside_a_table_stays_out_of_its_neighbours(mode, rows):
    whole = nd.array(X[0].T)
    indices = nd.array([-(2**40), -1, 2, 2**40 + 1], dtype="int64")
    assert_array_equal(whole[1:3].take(indices, mode=mode).asnumpy(), X[0].T[rows])


def available_bytes():
    available = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1]) << 10
    group = Path("/sys/fs/cgroup")
    try:
        limit, used = (int((group / f"memory.{name}").read_text()) for name in ("max", "current"))
    except (OSError, ValueError):  # There is no limit.
        return available
    return min(available, limit - used)


def test_more_elements_than_an_int32_counts():
    if available_bytes() < 5 << 30:
        pytest.skip("the array and its copy need 4 GiB of free memory")
    code = """
        size = 2**31 + 8
        a = mx.nd.ones(size, dtype="uint8")
        a[-4:] = mx.nd.arange(2, 6)
        a[size - 1 : size - 5 : -2] = 9
        a[[size - 5]] = 7
        print(a[size - 6 :].asnumpy(), a[: -7 : -1].asnumpy(), a[[0, size - 2]].asnumpy())
        print(a.sum().asscalar(), a.reshape(2, -1)[:, -1].asnumpy(), a.asnumpy()[-6:])
    """
    tail = "[1 7 2 9 4 9]"
    assert run_child(code).splitlines() == [f"{tail} [9 4 9 2 7 1] [1 4]", f"34 [1 9] {tail}"]
