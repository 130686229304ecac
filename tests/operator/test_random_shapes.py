"""The strided copy and the reduction tree against NumPy, at extents around their tile sizes."""

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_imperative

EXTENTS = [1, 1, 2, 3, 4, 5, 8, 9, 63, 64, 65, 129, 1025, 4097]


@pytest.fixture(params=["uint8", "float16", "float32", "float64"])
def arrays(request, rng):
    """Small whole numbers, whose sums are exact in any order."""
    shapes = (rng.choice(EXTENTS, rng.integers(1, 6)) for _ in range(150))
    small = [shape for shape in shapes if np.prod(shape, dtype=float) < 100_000]
    return [rng.integers(0, 100, shape).astype(request.param) for shape in small]


def check(op, inputs, expected, **attrs):
    actual = call_imperative(mx, op, attrs, inputs).outputs[0]
    assert np.array_equal(actual, expected), (op, inputs[0].shape, attrs)


def test_rearranging(arrays, rng):
    for x in arrays:
        axes = tuple(rng.permutation(x.ndim).tolist())
        check("transpose", [x], x.transpose(axes), axes=axes)

        axis = axes[0]
        begin, end = sorted(rng.integers(0, x.shape[axis] + 1, 2).tolist())
        parts = np.split(x, [begin, end], axis)
        check("slice_axis", [x], parts[1], axis=axis, begin=begin, end=end)
        check("Concat", parts, x, dim=axis)

        corner = x[tuple(slice(1 if rng.random() < 0.5 else None) for _ in axes)]
        check("broadcast_to", [corner], np.broadcast_to(corner, x.shape), shape=x.shape)


def test_reducing(arrays, rng):
    for x in arrays:
        axes = tuple(rng.permutation(x.ndim)[: rng.integers(x.ndim) + 1].tolist())
        with np.errstate(over="ignore"):
            total = x.astype(np.int64).sum(axes, keepdims=True).astype(x.dtype)
        check("sum", [x], total, axis=axes, keepdims=True)
        check("min", [x], x.min(axes, keepdims=True), axis=axes, keepdims=True)
        check("argmax", [x], x.argmax(axes[0], keepdims=True), axis=axes[0], keepdims=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("convention", ["valid", "full"])
def test_maxima_along_long_lines_equal_those_along_channels(dtype, convention, rng):
    for _ in range(40):
        kernel = rng.integers(1, 5, 2)
        window = {
            "kernel": tuple(kernel),
            "stride": tuple(rng.integers(1, 3, 2)),
            "pad": tuple(rng.integers(0, kernel)),
            "pooling_convention": convention,
        }
        x = rng.uniform(-3, -1, (2, 3, rng.integers(4, 9), rng.integers(16, 70)))
        x[rng.random(x.shape) < 0.01] = np.nan
        first, last = (mx.nd.array(v, dtype=dtype) for v in (x, x.transpose(0, 2, 3, 1)))
        expected = mx.nd.Pooling(last, layout="NHWC", **window).asnumpy().transpose(0, 3, 1, 2)
        np.testing.assert_array_equal(mx.nd.Pooling(first, **window).asnumpy(), expected)
