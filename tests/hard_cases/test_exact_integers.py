"""No digit of an integer, or of a position, is lost on the way through a float."""

import numpy as np
import pytest

import plait as mx
from plait import nd


@pytest.mark.parametrize("dtype, odd", [("int32", 2**24 + 1), ("int64", 2**53 + 1)])
def test_integers_keep_every_digit(dtype, odd):
    x = nd.zeros(2, dtype=dtype)
    x[:] = odd
    x[1] = odd + 2
    assert x.asnumpy().tolist() == [odd, odd + 2]
    assert (x + 2).asnumpy().tolist() == [odd + 2, odd + 4]
    assert (x + nd.full(2, odd + 1, dtype=dtype)).asnumpy().tolist() == [2 * odd + 1, 2 * odd + 3]
    assert nd.cumsum(x - nd.array([0, odd], dtype=dtype)).asnumpy().tolist() == [odd, odd + 2]
    for same in (nd.floor, nd.round, nd.sort):
        assert same(x).asnumpy().tolist() == [odd, odd + 2]


def test_positions_in_a_long_float16_row_are_exact():
    row = np.zeros(100_000, "float16")
    row[[99_999, 70_001]] = 2, 1
    x = nd.array(row, dtype="float16")
    assert nd.argmax(x, axis=0).asscalar() == 99_999
    assert nd.topk(x, k=2).asnumpy().tolist() == [99_999, 70_001]
    np.testing.assert_array_equal(nd.argsort(x).asnumpy(), row.argsort(kind="stable"))


@pytest.mark.parametrize("function", [nd.argsort, nd.topk])
@pytest.mark.parametrize("dtype, longest", [("float16", 2049), ("uint8", 256)])
def test_a_dtype_that_cannot_hold_the_positions_is_refused(function, dtype, longest):
    assert function(nd.array(np.arange(longest)), dtype=dtype).asnumpy().max() == longest - 1
    with pytest.raises(mx.MXNetError, match=f"{dtype}, is exact up to {longest - 1}"):
        function(nd.zeros(longest + 1), dtype=dtype)


@pytest.mark.parametrize("function", [nd.argmax, nd.argsort, nd.topk])
def test_so_is_float32_for_a_longer_row(function):
    with pytest.raises(mx.MXNetError, match="16777218 positions"):
        function(nd.empty(2**24 + 2, dtype="float16"), axis=0)
