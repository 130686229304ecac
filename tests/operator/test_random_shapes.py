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
