"""Small models for the C predict API, with answers that NumPy computes."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import plait as mx
from benchmark.runners.c_api import Library
from support import windows

IMAGE = (2, 16, 12, 12)


@functools.cache
def library():
    return Library(mx.libinfo.find_lib_path()[0])


def file_bytes(arrays):
    """An array file that holds a list or a dict of NumPy arrays."""

    def convert(x):
        return mx.nd.array(x, dtype=x.dtype)

    named = isinstance(arrays, dict)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arrays")
        mx.nd.save(
            path, {k: convert(x) for k, x in arrays.items()} if named else [*map(convert, arrays)]
        )
        return path.read_bytes()


def create(symbol, arrays, shapes, *more, **options):
    return library().create(symbol.tojson().encode(), file_bytes(arrays), shapes, *more, **options)


class Net:
    """Convolution, BatchNorm, relu, a global mean, a dense layer and softmax, for any size."""

    def __init__(self, channels=16):
        x = mx.sym.Variable("data")
        x = mx.sym.Convolution(x, kernel=(3, 3), num_filter=channels, no_bias=True, name="conv")
        x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False, name="bn"), name="relu")
        x = mx.sym.FullyConnected(mx.sym.mean(x, axis=(2, 3), name="mean"), num_hidden=5, name="fc")
        self.symbol = mx.sym.SoftmaxOutput(x, name="softmax")
        shapes = {
            "arg:conv_weight": (channels, 16, 3, 3),
            "arg:fc_weight": (5, channels),
            "arg:fc_bias": (5,),
        }
        for name in ("arg:bn_gamma", "arg:bn_beta", "aux:bn_moving_mean", "aux:bn_moving_var"):
            shapes[name] = (channels,)
        self.arrays = {
            name: draw(shape, seed) / 2 for seed, (name, shape) in enumerate(shapes.items())
        }
        self.arrays["aux:bn_moving_var"] += 1

    def create(self, *more, shape=IMAGE, **options):
        return create(self.symbol, self.arrays, {"data": shape}, *more, **options)

    def values(self, data):
        """Each node's output, by its name."""
        a = {name[4:]: x.astype(np.float64) for name, x in self.arrays.items()}
        gamma, beta, mean, var = (
            a[f"bn_{name}"][:, None, None]
            for name in ("gamma", "beta", "moving_mean", "moving_var")
        )
        y = {"conv": windows.convolve(data.astype(np.float64), a["conv_weight"], kernel=(3, 3))}
        y["bn"] = (y["conv"] - mean) / np.sqrt(var + 1e-3) * gamma + beta
        y["relu"] = np.maximum(y["bn"], 0)
        y["mean"] = y["relu"].mean(axis=(2, 3))
        y["fc"] = y["mean"] @ a["fc_weight"].T + a["fc_bias"]
        y["softmax"] = np.exp(y["fc"]) / np.exp(y["fc"]).sum(axis=1, keepdims=True)
        return y

    def check(self, predictor, data):
        assert_close(predictor.output(), self.values(data)["softmax"])


def draw(shape=IMAGE, seed=99):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 0, 1e-4 * np.abs(expected).max())
