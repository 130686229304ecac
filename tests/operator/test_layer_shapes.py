"""Seeded random shapes, large and odd enough to reach every algorithm and its tiles' edges."""

import numpy as np
import pytest

import plait as mx
from support import windows
from support.operator_calls import call_symbolic

CHANNELS = [1, 2, 3, 7, 16, 20, 33, 50, 70]


@pytest.fixture(autouse=True)
def layouts_as_written(monkeypatch):
    monkeypatch.setenv("PLAIT_OPTIMIZE", "0")


class Draws:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def numbers(self, least, most, count):
        return tuple(self.number(least, most) for _ in range(count))

    def array(self, *shape):
        """Values that float32 holds exactly, as float64."""
        return self.rng.standard_normal(shape, np.float32).astype(np.float64)


def check(op, attrs, inputs, dy, expected, tolerance=1e-5):
    """Compares float32 results with `expected`: the output, then gradients in order."""
    inputs = [x.astype(np.float32) for x in inputs]
    result = call_symbolic(mx, op, attrs, inputs, train=True, heads=[dy.astype(np.float32)])
    actual = [*result.outputs, *result.gradients]
    for i, wanted in enumerate(expected):
        allowed = tolerance * max(np.abs(wanted).max(), 1)
        what = f"result {i} of {[x.shape for x in inputs]} with {attrs}"
        assert actual[i].shape == wanted.shape, what
        np.testing.assert_allclose(actual[i], wanted, rtol=0, atol=allowed, err_msg=what)


def check_both_layouts(op, attrs, inputs, dy, expected, tolerance=1e-5):
    def moved(arrays):
        return [np.moveaxis(x, 1, -1) if x.ndim > 1 else x for x in arrays]

    check(op, attrs, inputs, dy, expected, tolerance)
    layout = {"layout": "N" + "DHW"[5 - dy.ndim :] + "C"}
    last = {"axis": -1} if op == "BatchNorm" else layout
    check(op, attrs | last, moved(inputs), *moved([dy]), moved(expected), tolerance)


def check_convolution(draws, data, attrs, tolerance=1e-5):
    x = draws.array(*data)
    weight = draws.array(attrs["num_filter"], data[1] // attrs["num_group"], *attrs["kernel"])
    bias = draws.array(attrs["num_filter"])
    y = windows.convolve(x, weight, bias, **attrs)
    dy = draws.array(*y.shape)
    expected = [y, *windows.convolve_grads(dy, x, weight, **attrs)]
    check_both_layouts("Convolution", attrs, [x, weight, bias], dy, expected, tolerance)


def extents_that_fit(draws, kernel, dilate, pad):
    most_spare = {1: 300, 2: 16, 3: 3}[len(kernel)]
    return [
        max((k - 1) * d + 1 - 2 * p, 1) + draws.number(0, most_spare)
        for k, d, p in zip(kernel, dilate, pad, strict=True)
    ]


def check_any_window(draws, groups, channels, filters):
    rank = draws.number(1, 3)
    kernel = draws.numbers(1, draws.pick([1, 3, 5 if rank < 3 else 3]), rank)
    dilate = draws.numbers(1, draws.pick([1, 3]), rank)
    pad = draws.numbers(0, draws.pick([0, 3]), rank)
    attrs = {"kernel": kernel, "dilate": dilate, "pad": pad, "num_group": groups}
    attrs["stride"] = draws.numbers(1, draws.pick([1, 3]), rank)
    attrs["num_filter"] = groups * filters
    extents = extents_that_fit(draws, kernel, dilate, pad)
    check_convolution(draws, (draws.number(1, 3), groups * channels, *extents), attrs)


@pytest.mark.parametrize("seed", range(90))
def test_convolution(seed):
    draws = Draws(seed)
    check_any_window(draws, draws.pick([1, 1, 2, 3]), draws.pick(CHANNELS), draws.pick(CHANNELS))


@pytest.mark.parametrize("seed", range(40))
def test_depthwise_convolution(seed):
    draws = Draws(seed)
    check_any_window(draws, draws.pick([*CHANNELS, 127, 259]), 1, 1)


@pytest.mark.parametrize("seed", range(40))
def test_convolution_of_many_thin_groups(seed):
    draws = Draws(seed)
    check_any_window(draws, draws.pick([4, 5, 16, 21]), *draws.numbers(1, 5, 2))


@pytest.mark.parametrize("side, stride", [(3, 1), (3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize("channels, filters", [(1, 1), (1, 2), (4, 4)])
def test_thin_groups_in_common_windows_over_many_images(channels, filters, side, stride):
    attrs = {"kernel": (side, side), "pad": (side // 2,) * 2, "stride": (stride, stride)}
    attrs |= {"num_filter": 19 * filters, "num_group": 19}
    check_convolution(Draws(0), (3, 19 * channels, 21, 47), attrs)


def test_convolution_of_more_images_than_are_transposed_at_once():
    attrs = {"kernel": (1, 2), "num_filter": 5, "num_group": 1}
    check_convolution(Draws(0), (7, 3, 150, 160), attrs)


@pytest.mark.parametrize("seed", range(20))
def test_convolution_of_many_channels_by_3x3(seed):
    draws = Draws(seed)
    channels, filters = (draws.pick([24, 33, 50, 64, 135]) for _ in range(2))
    attrs = {"kernel": (3, 3), "pad": draws.numbers(0, 3, 2), "num_filter": filters, "num_group": 1}
    data = (draws.number(2, 9), channels, *draws.numbers(7, 18, 2))
    check_convolution(draws, data, attrs, tolerance=5e-5)


@pytest.mark.parametrize("seed", range(12))
def test_convolution_of_many_channels_by_3x3_at_a_stride_of_2(seed):
    draws = Draws(seed)
    channels, filters = (draws.pick([39, 50, 64, 101]) for _ in range(2))
    attrs = {"kernel": (3, 3), "stride": (2, 2), "pad": draws.numbers(0, 3, 2), "num_group": 1}
    data = (draws.number(2, 3), channels, *draws.numbers(29, 44, 2))
    check_convolution(draws, data, attrs | {"num_filter": filters})


@pytest.mark.parametrize("channels, filters, kernel", [(700, 5, 1), (160, 300, 1), (150, 140, 3)])
def test_convolution_of_more_channels_than_a_tile(channels, filters, kernel):
    attrs = {"kernel": (kernel, kernel), "num_filter": filters, "num_group": 1}
    check_convolution(Draws(0), (5, channels, 18, 17), attrs, tolerance=5e-5)


@pytest.mark.parametrize("seed", range(120))
def test_pooling(seed):
    draws = Draws(seed)
    rank = draws.number(1, 3)
    convention = draws.pick(["valid", "full", "same"])
    kernel = draws.numbers(1, 4, rank)
    pad = draws.numbers(0, 0 if convention == "same" else 2, rank)
    attrs = {
        "kernel": kernel,
        "stride": draws.numbers(1, 3, rank),
        "pad": pad,
        "pooling_convention": convention,
        "pool_type": draws.pick(["max", "max", "avg", "avg", "sum", "lp"]),
        "p_value": draws.number(1, 3),
        "count_include_pad": draws.pick([True, False]),
        "global_pool": draws.number(0, 9) == 0,
    }
    shape = (draws.number(1, 3), draws.pick(CHANNELS))
    shape += tuple(extents_that_fit(draws, kernel, (1,) * rank, pad))
    x = np.round(2 * draws.array(*shape))  # Full of ties.
    y = windows.pool(x.astype(np.float32), **attrs)
    dy = draws.array(*y.shape)
    check_both_layouts("Pooling", attrs, [x], dy, [y, windows.pool_grad(dy, x, **attrs)])


@pytest.mark.parametrize(
    "shape",
    [(700, 300), (3, 1000), (70, 1100), (40, 70, 3), (9, 33, 49), (70, 2, 1001), (1, 3, 150_001)],
)
def test_batch_norm(shape):
    draws = Draws(0)
    x, dy = draws.array(*shape), draws.array(*shape)
    gamma, beta = draws.array(2, shape[1])
    others = (0, *range(2, len(shape)))

    def mean(values):
        return values.mean(others, keepdims=True)

    std = np.sqrt(mean((x - mean(x)) ** 2) + 1e-3)
    z = (x - mean(x)) / std
    scale, shift = np.expand_dims(gamma, others), np.expand_dims(beta, others)
    dx = scale / std * (dy - mean(dy) - z * mean(dy * z))
    expected = [scale * z + shift, dx, np.sum(dy * z, others), np.sum(dy, others)]
    inputs = [x, gamma, beta, beta, gamma**2]
    check_both_layouts("BatchNorm", {"fix_gamma": False}, inputs, dy, expected)


@pytest.mark.parametrize("seed", range(60))
def test_matrix_product(seed):
    draws = Draws(seed)
    batch = draws.number(1, 2)
    rows, columns, depth = (draws.pick([1, 5, 24, 67, 150, 290, 601]) for _ in range(3))
    a, b = draws.array(batch, rows, depth), draws.array(batch, depth, columns)
    dy = draws.array(batch, rows, columns)
    attrs = {"transpose_a": draws.pick([True, False]), "transpose_b": draws.pick([True, False])}

    def stored(pair):
        return [x.swapaxes(1, 2) if t else x for x, t in zip(pair, attrs.values(), strict=True)]

    gradients = [dy @ b.swapaxes(1, 2), a.swapaxes(1, 2) @ dy]
    check("batch_dot", attrs, stored([a, b]), dy, [a @ b, *stored(gradients)])
