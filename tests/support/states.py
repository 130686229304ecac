"""Compares nested values that hold arrays, bit for bit."""

import numpy as np

import plait as mx


def _exactly(value):
    if isinstance(value, dict):
        return {key: _exactly(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_exactly, value))
    if isinstance(value, mx.nd.NDArray | np.ndarray):
        return type(value), value.shape, np.dtype(value.dtype), np.asarray(value).tobytes()
    return type(value), repr(value)


def assert_same(actual, expected):
    ours, theirs = _exactly(actual), _exactly(expected)
    assert ours == theirs, f"{actual} differs from {expected}"
