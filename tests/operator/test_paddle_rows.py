"""Paddle's layers that are settings of MXNet's operators, each against a loop over its formula."""

import itertools

import numpy as np
import pytest
from scipy import signal, stats

import plait as mx
from plait import autograd, nd, sym

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(2, 6, 7, 8))
X = RNG.normal(size=(4, 6))
Y = RNG.normal(size=(4, 6))
COLUMN = RNG.normal(size=(4, 1))


def array(x):
    return nd.array(x, dtype="float64")


def same(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.asnumpy(), expected, rtol=1e-10, atol=1e-12)


def gradients(function, inputs, head=None):
    arrays = list(map(array, inputs))
    for x in arrays:
        x.attach_grad()
    with autograd.record():
        y = function(*arrays)
    y.backward(None if head is None else array(head))
    return [x.grad for x in arrays]


def bound(net, grad_req="null", **values):
    arrays = {name: array(x) for name, x in values.items()}
    states = {name: arrays.pop(name) for name in net.list_auxiliary_states()}
    grads = None if grad_req == "null" else {name: x.zeros_like() for name, x in arrays.items()}
    return net.bind(mx.current_context(), arrays, grads, grad_req, states)


def test_layer():
    sigmoid = mx.operator.OpRegistry()["sigmoid"]
    assert (len(sigmoid.inputs), len(sigmoid.outputs)) == (1, 1)
    y = 1 / (1 + np.exp(-X))
    same(nd.sigmoid(array(X)), y)
    same(*gradients(nd.sigmoid, [X], Y), Y * y * (1 - y))


def test_data_layer():
    for values in (X, np.array([3, 2**40])):
        executor = sym.Variable("x").bind(
            mx.current_context(), [nd.array(values, dtype=values.dtype)]
        )
        np.testing.assert_array_equal(executor.forward()[0].asnumpy(), values, strict=True)


def test_fully_connected_layer(rng):
    first, second, bias = rng.normal(size=(6, 3)), rng.normal(size=(1, 3)), rng.normal(size=3)
    y = nd.FullyConnected(array(X), array(first.T), array(bias), num_hidden=3)
    y += nd.FullyConnected(array(COLUMN), array(second.T), num_hidden=3, no_bias=True)
    same(y, X @ first + COLUMN @ second + bias)


@pytest.mark.parametrize("cudnn_off", [True, False], ids=["ExpandConvLayer", "CudnnConvLayer"])
def test_conv_layers(cudnn_off, rng):
    weight, unshared_bias = rng.normal(size=(4, 3, 3, 2)), rng.normal(size=(1, 4, 4, 3))
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (1, 1), (0, 0)])
    expected = [
        [signal.correlate(x[f // 2 * 3 :][:3], weight[f], "valid")[0, ::2, ::3] for f in range(4)]
        for x in padded
    ]
    attrs = {"kernel": (3, 2), "stride": (2, 3), "pad": (1, 0), "num_filter": 4, "num_group": 2}
    y = nd.Convolution(array(IMAGES), array(weight), no_bias=True, cudnn_off=cudnn_off, **attrs)
    same(nd.broadcast_add(y, array(unshared_bias)), expected + unshared_bias)


POOL = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}


def pool_windows(x):
    """Sizes round up, so of 8 columns come 5: the last holds one, padding, and what overhangs."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    for i, j in itertools.product(range(4), range(5)):
        yield i, j, padded[:, :, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3].reshape(2, 6, -1)


@pytest.mark.parametrize(
    "attrs, reduce",
    [
        ({}, lambda window: np.nanmax(window, -1)),
        ({"pool_type": "avg"}, lambda window: np.nansum(window, -1) / window.shape[-1]),
        ({"pool_type": "avg", "count_include_pad": False}, lambda window: np.nanmean(window, -1)),
    ],
    ids=["max", "avg", "avg of real pixels"],
)
def test_pool_layers(attrs, reduce):
    x, expected = IMAGES - 5, np.zeros((2, 6, 4, 5))
    for i, j, window in pool_windows(x):
        expected[:, :, i, j] = reduce(window)
    same(nd.Pooling(array(x), **POOL, **attrs), expected)


def test_the_first_of_tied_maxima_takes_the_gradient(rng):
    tied, head = IMAGES.round(), rng.normal(size=(2, 6, 4, 5))
    places = pool_windows(np.arange(1.0 * tied.size).reshape(tied.shape))
    expected = np.zeros(tied.size)
    for (i, j, window), (*_, place) in zip(pool_windows(tied), places, strict=True):
        first = np.take_along_axis(place, np.nanargmax(window, -1)[..., None], -1)
        expected[first[..., 0].astype(int)] += head[:, :, i, j]
    same(*gradients(lambda x: nd.Pooling(x, **POOL), [tied], head), expected.reshape(tied.shape))


@pytest.mark.parametrize("size", [4, 5, 8])
def test_cmr_projection_norm_layer(size):
    starts = np.arange(6) - size // 2
    sums = np.stack([(IMAGES[:, max(k, 0) : k + size] ** 2).sum(1) for k in starts], 1)
    y = nd.LRN(array(IMAGES), nsize=size, alpha=0.0128, beta=0.75, knorm=1)
    same(y, IMAGES * (1 + 0.0128 / size * sums) ** -0.75)


def test_response_norm_layer():
    sums = signal.correlate(IMAGES**2, np.ones((1, 1, 3, 3)), "same", "direct")
    y = nd.LRN(array(IMAGES), nsize=3, alpha=0.5, knorm=1, region="within_channel")
    same(y, IMAGES * (1 + 0.5 / 9 * sums) ** -0.75)


BATCH_NORM = {"eps": 1e-5, "momentum": 0.9, "fix_gamma": False}


def normalized(x, gamma, beta, mean=None, variance=None):
    last = np.moveaxis(x, 1, -1)
    if mean is None:
        mean, variance = last.reshape(-1, 6).mean(0), last.reshape(-1, 6).var(0)
    return np.moveaxis(gamma * (last - mean) / np.sqrt(variance + 1e-5) + beta, -1, 1)


@pytest.mark.parametrize("cudnn_off", [True, False], ids=["BatchNormalizationLayer", "Cudnn"])
@pytest.mark.parametrize("x", [X, IMAGES], ids=["rows", "images"])
def test_batch_norm_layers(x, cudnn_off):
    gamma, beta, mean, variance = Y[0], Y[1], Y[2], Y[3] ** 2
    arrays = list(map(array, (x, gamma, beta, mean, variance)))
    attrs = {**BATCH_NORM, "cudnn_off": cudnn_off}
    same(nd.BatchNorm(*arrays, **attrs), normalized(x, gamma, beta, mean, variance))
    same(nd.BatchNorm(*arrays, **attrs, batch_stats_at_test=True), normalized(x, gamma, beta))
    same(arrays[3], mean)
    with autograd.train_mode():
        same(nd.BatchNorm(*arrays, **attrs), normalized(x, gamma, beta))
    others = (0, *range(2, x.ndim))
    same(arrays[3], 0.9 * mean + 0.1 * x.mean(others))
    same(arrays[4], 0.9 * variance + 0.1 * x.var(others))


@pytest.mark.parametrize("grad_req", ["null", "write"])
def test_batch_statistics_at_test_survive_folding_and_fusing(grad_req, rng):
    weight = rng.normal(size=(6, 6, 1, 1))
    x = sym.var("x")
    mixed = sym.Convolution(x, sym.var("weight"), kernel=(1, 1), num_filter=6, no_bias=True)
    net = sym.relu(sym.BatchNorm(mixed, name="bn", batch_stats_at_test=True, **BATCH_NORM) + x)
    names = ["bn_gamma", "bn_beta", "bn_moving_mean", "bn_moving_var"]
    executor = bound(net, grad_req, x=IMAGES, weight=weight, **dict(zip(names, Y**2, strict=True)))
    expected = normalized(np.einsum("nchw,fc->nfhw", IMAGES, weight[..., 0, 0]), *Y[:2] ** 2)
    same(executor.forward(is_train=False)[0], np.maximum(expected + IMAGES, 0))
    same(executor.aux_dict["bn_moving_mean"], Y[2] ** 2)


@pytest.mark.parametrize("group", [1, 2, 6])
def test_parameter_relu_layer(group):
    def layer(x, slopes):
        grouped = x.reshape((0, -1, group))
        return nd.LeakyReLU(grouped, slopes, act_type="prelu").reshape((0, -1))

    slopes = Y[0, : 6 // group]
    same(layer(array(X), array(slopes)), np.where(X > 0, X, slopes.repeat(group) * X))
    of_slopes = (Y * np.minimum(X, 0)).reshape(4, -1, group).sum((0, 2))
    same(gradients(layer, [X, slopes], Y)[1], of_slopes)


def test_get_output_layer():
    both = sym.moments(sym.var("x"), axes=0, name="moments")
    for key in (1, both.list_outputs()[1]):
        same(bound(both[key], x=X).forward()[0], X.var(0))


def test_concatenate_layers():
    same(nd.Concat(array(X), array(COLUMN), dim=1), np.hstack([X, COLUMN]))
    same(nd.Concat(nd.dot(array(X), array(Y.T)), array(X), dim=1), np.hstack([X @ Y.T, X]))


def test_feature_map_expand_layer():
    same(nd.tile(array(X), reps=(1, 3)), np.hstack([X, X, X]))


def test_resize_layer():
    same(nd.Reshape(array(X), shape=(-1, 8)), X.reshape(3, 8))


def test_addto_layer():
    same(nd.add_n(array(X), array(Y), array(X)), 2 * X + Y)


def test_convex_combination_layer():
    y = nd.batch_dot(array(Y[:, :2]).reshape((0, 1, 2)), array(X).reshape((0, 2, 3)))
    same(y.reshape((0, 3)), Y[:, :1] * X[:, :3] + Y[:, 1:2] * X[:, 3:])


def test_outer_prod_layer():
    y = nd.batch_dot(array(Y[:, :2]).reshape((0, 2, 1)), array(X).reshape((0, 1, 6)))
    same(y.reshape((0, 12)), np.hstack([Y[:, :1] * X, Y[:, 1:2] * X]))


def test_power_layer():
    base = abs(X)
    same(nd.broadcast_power(array(base), array(COLUMN)), base**COLUMN)
    of_base, of_exponent = gradients(nd.broadcast_power, [base, COLUMN], Y)
    same(of_base, Y * COLUMN * base ** (COLUMN - 1))
    same(of_exponent, (Y * base**COLUMN * np.log(base)).sum(1, keepdims=True))


def test_scaling_layer():
    same(nd.broadcast_mul(array(COLUMN), array(X)), COLUMN * X)
    same(gradients(nd.broadcast_mul, [COLUMN, X], Y)[0], (X * Y).sum(1, keepdims=True))


def test_slope_intercept_layer():
    same(nd._internal._plus_scalar(nd._internal._mul_scalar(array(X), 0.3), -2), 0.3 * X - 2)


def test_trans_layer():
    same(nd.transpose(array(X)), X.T)


@pytest.mark.parametrize("classes, beam", [(6, 1), (6, 6), (3000, 1), (3000, 5), (3000, 700)])
def test_max_id_layer(classes, beam, rng):
    tied = rng.integers(0, 3, (3, classes))
    values, ids = nd.topk(array(tied), k=beam, ret_typ="both", dtype="int32")
    expected = np.argsort(-tied, kind="stable")[:, :beam]
    np.testing.assert_array_equal(ids.asnumpy(), expected.astype("int32"), strict=True)
    same(values, np.take_along_axis(tied, expected, 1))


def test_sampling_id_layer():
    chances = np.array([[0.5, 0, 0.125, 0.375], [0.1, 0.2, 0.7, 0]])
    mx.random.seed(0)
    ids = nd.sample_multinomial(array(np.tile(chances, (2000, 1)))).asnumpy().reshape(2000, 2)
    for drawn, row in zip(ids.T, chances, strict=True):
        counts = np.bincount(drawn, minlength=4)
        assert counts[row == 0] == 0
        assert stats.chisquare(counts[row > 0], 2000 * row[row > 0]).pvalue > 1e-3


def test_cost_layer():
    losses = sym.squared_error_loss(sym.var("x"), sym.var("label"))
    net = sym.MakeLoss(losses * sym.var("weight"), grad_scale=0.25)
    executor = bound(net, "write", x=X, label=Y, weight=COLUMN[:, 0])
    same(executor.forward(is_train=True)[0], (COLUMN * (X - Y) ** 2).sum(1))
    executor.backward()
    same(executor.grad_dict["x"], 0.25 * COLUMN * 2 * (X - Y))


def test_sum_cost_layer():
    executor = bound(sym.MakeLoss(sym.sum(sym.var("x"), axis=1)), "write", x=X)
    same(executor.forward(is_train=True)[0], X.sum(1))
    executor.backward()
    same(executor.grad_dict["x"], np.ones_like(X))


def test_eos_id_check_layer():
    ids = nd.array([2**24 + 1, 3, 2**24, 2**24 + 1], dtype="int32")
    same(nd._internal._equal_scalar(ids, scalar=2**24 + 1), [1, 0, 0, 1])
