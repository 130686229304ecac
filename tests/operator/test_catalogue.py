"""Each of ND4J's six operations and mshadow's thirty extensions, by the calls that give it here."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, log_softmax

import plait as mx
from plait import nd

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(2, 5, 6, 7))
MATRIX = RNG.normal(size=(4, 6))
OTHER = RNG.normal(size=(4, 6))
CHANCES = RNG.uniform(size=(4, 6))
VECTOR = RNG.normal(size=4)
INDEX = np.array([5, 0, 2, 2])


def array(x):
    return nd.array(x, dtype="float64")


def same(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.asnumpy(), expected, rtol=1e-10, atol=1e-12)


def gradient(function, x, head):
    x = array(x)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward(array(head))
    return x.grad


# ND4J.


def test_cum_sum():
    x = array([1, 2, 3])
    same(nd.cumsum(x), [1, 3, 6])
    same(nd.cumsum(x, exclusive=True), [0, 1, 3])
    same(nd.cumsum(x, reverse=True), [6, 5, 3])
    same(nd.cumsum(x, exclusive=True, reverse=True), [5, 3, 0])
    same(nd.cumsum(array(MATRIX), axis=(0, 1)), MATRIX.cumsum().reshape(4, 6))


def test_cum_prod():
    same(nd.cumprod(array(MATRIX), axis=1), MATRIX.cumprod(1))
    same(nd.cumprod(array([2, 3, 4]), exclusive=True, reverse=True), [12, 4, 1])
    same(gradient(nd.cumprod, [2, 0, 3], [1, 1, 1]), [1, 8, 0])


def test_variance():
    same(nd.var(array(MATRIX)), MATRIX.var())
    same(nd.var(array(MATRIX), axis=0, ddof=1), MATRIX.var(0, ddof=1))


def test_normalize_moments():
    shifted = MATRIX - 3
    sums = array(shifted.sum(0)), array((shifted**2).sum(0))
    for mean, var in [
        nd.normalize_moments(array([4]), *sums, shift=3),
        nd.moments(array(MATRIX), axes=0),
    ]:
        same(mean, MATRIX.mean(0))
        same(var, MATRIX.var(0))


def check_loss(operator, weights, losses):
    spread = np.broadcast_to(weights, losses.shape)
    total = np.sum(spread * losses)
    expected = [
        spread * losses,
        [total],
        [total / spread.sum()],
        [total / np.count_nonzero(spread)],
    ]
    for mode, result in enumerate(expected):
        inputs = map(array, (MATRIX, weights, CHANCES))
        same(operator(*inputs, reduction=mode, label_smoothing=0.25), result)


def test_sigmoid_cross_entropy_loss():
    labels = CHANCES * 0.75 + 0.25 / 2
    losses = -labels * np.log(expit(MATRIX)) - (1 - labels) * np.log(expit(-MATRIX))
    check_loss(nd.sigmoid_cross_entropy_loss, [[2], [0], [1], [0.5]], losses)


def test_softmax_cross_entropy_loss():
    losses = -((CHANCES * 0.75 + 0.25 / 6) * log_softmax(MATRIX, 1)).sum(1)
    check_loss(nd.softmax_cross_entropy_loss, [2, 0, 1, 0.5], losses)


# mshadow.

PATCHES = {"kernel": (2, 3), "stride": (2, 1), "dilate": (2, 1)}


def patch_columns(x):
    """(channel, ky, kx) by (image, y, x)."""
    patches = sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, :, ::2]
    return patches.transpose(1, 4, 5, 0, 2, 3).reshape(30, 20)


def spatial_windows(x):
    return sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, ::2].reshape(2, 5, 2, 3, 9)


def channel_windows(x, filler):
    padded = np.pad(x, [(0, 0), (1, 1), (0, 0), (0, 0)], constant_values=filler)
    return sliding_window_view(padded, 3, 1)[:, ::2]


def collected(places, values):
    """An image in which each place holds the sum of the values sent to it. -1 is no place."""
    places, values = np.broadcast_arrays(places, values)
    return np.bincount(places.ravel() + 1, values.ravel(), IMAGES.size + 1)[1:].reshape(
        IMAGES.shape
    )


PLACES = np.arange(IMAGES.size).reshape(IMAGES.shape)
TIED = IMAGES.round()


def check_unpool(pool, windows, places):
    head = np.random.default_rng(0).normal(size=windows.shape[:-1])
    first_largest = np.take_along_axis(places, windows.argmax(-1)[..., None], -1)
    for kind, credited in [("sum", places), ("max", first_largest)]:
        dx = gradient(lambda x, kind=kind: pool(x, kind), TIED, head)
        same(dx, collected(credited, head[..., None]))


def pool_space(x, kind, **more):
    return nd.Pooling(x, kernel=(3, 3), stride=(2, 2), pool_type=kind, **more)


def pool_channels(x, kind):
    return nd.channel_pool(x, nsize=3, stride=2, pool_type=kind)


def test_broadcast():
    laid = nd.broadcast_to(array(VECTOR).reshape((1, 4, 1)), shape=(2, 4, 3))
    same(laid, np.broadcast_to(VECTOR[:, None], (2, 4, 3)))
    same(nd.broadcast_to(array([[7]]), shape=(2, 3)), np.full((2, 3), 7))


def test_unpack_patch2col():
    columns = nd.im2col(array(IMAGES), **PATCHES)
    same(nd.swapaxes(columns, 0, 1).reshape((0, -3)), patch_columns(IMAGES))


def test_pack_col2patch():
    columns = np.random.default_rng(0).normal(size=(30, 20))
    by_image = nd.swapaxes(array(columns).reshape((30, 2, 10)), 0, 1)
    images = nd.col2im(by_image, output_size=(6, 7), **PATCHES)
    same(images, collected(patch_columns(PLACES), columns))


def test_reshape():
    same(nd.Reshape(array(MATRIX), shape=(3, 2, 4)), MATRIX.reshape(3, 2, 4))


def test_swapaxis():
    same(nd.SwapAxis(array(IMAGES), 1, 3), IMAGES.swapaxes(1, 3))


def test_reduceto1d():
    for name in ("sum", "max", "min"):
        vector = getattr(nd, name)(array(IMAGES), axis=1, exclude=True)
        same(vector, getattr(np, name)(IMAGES, (0, 2, 3)))


def test_spatial_pool():
    x, windows = array(IMAGES), spatial_windows(IMAGES)
    same(pool_space(x, "max"), windows.max(-1))
    same(pool_space(x, "sum"), windows.sum(-1))
    same(-pool_space(-x, "max"), windows.min(-1))
    clipped = sliding_window_view(IMAGES[:, :, 4:], (2, 3), (2, 3))[:, :, :, ::2].sum((-2, -1))
    same(pool_space(x, "sum", pooling_convention="full"), np.append(windows.sum(-1), clipped, 2))


def test_spatial_unpool():
    check_unpool(pool_space, spatial_windows(TIED), spatial_windows(PLACES))


def test_channel_pool():
    for kind, filler in [("sum", 0), ("max", -np.inf), ("min", np.inf)]:
        expected = getattr(np, kind)(channel_windows(IMAGES, filler), -1)
        same(pool_channels(array(IMAGES), kind), expected)


def test_channel_unpool():
    check_unpool(pool_channels, channel_windows(TIED, -np.inf), channel_windows(PLACES, -1))


def test_pad():
    for x in (MATRIX, IMAGES):
        widths = [(0, 0)] * (x.ndim - 2) + [(1, 1), (2, 2)]
        same(nd.Pad(array(x), mode="constant", pad_width=sum(widths, ())), np.pad(x, widths))


def test_crop():
    window = nd.slice(array(IMAGES), begin=(None, None, 1, 2), end=(None, None, 4, 6))
    same(window, IMAGES[..., 1:4, 2:6])


def test_mirror():
    same(nd.reverse(array(IMAGES), axis=-1), IMAGES[..., ::-1])


def test_concat():
    joined = nd.Concat(array(MATRIX), array(OTHER[:, :2]), dim=1)
    same(joined, np.hstack([MATRIX, OTHER[:, :2]]))
    same(nd.slice_axis(joined, 1, 6, None), OTHER[:, :2])


def test_implicit_gemm():
    same(nd.dot(array(MATRIX), array(OTHER.T)), MATRIX @ OTHER.T)


def test_choose():
    same(nd.pick(array(MATRIX), array(INDEX)), MATRIX[range(4), INDEX])


def test_fill():
    def filled(x, values):
        return nd.fill_element_0index(x, values, array(INDEX))

    marks = INDEX[:, None] == np.arange(6)
    same(filled(array(MATRIX), array(VECTOR)), np.where(marks, VECTOR[:, None], MATRIX))
    same(gradient(lambda x: filled(x, array(VECTOR)), MATRIX, OTHER), OTHER * ~marks)
    same(gradient(lambda values: filled(array(MATRIX), values), VECTOR, OTHER), OTHER[marks])


def test_one_hot():
    same(nd.one_hot(array(INDEX), depth=3), INDEX[:, None] == np.arange(3))


def check_slice(begin, end, index):
    expected = MATRIX.copy()
    expected[index] = OTHER[index]
    same(nd._internal._slice_assign(array(MATRIX), array(OTHER[index]), begin, end), expected)


def test_slice():
    same(nd.slice_axis(array(MATRIX), axis=1, begin=2, end=5), MATRIX[:, 2:5])
    check_slice((None, 2), (None, 5), np.s_[:, 2:5])


def test_slice_ex():
    same(nd.slice(array(MATRIX), begin=(1, 2), end=(3, 5)), MATRIX[1:3, 2:5])
    check_slice((1, 2), (3, 5), np.s_[1:3, 2:5])


def test_take():
    same(nd.take(array(MATRIX.T), array(INDEX)), MATRIX.T[INDEX])


def test_take_grad():
    head, expected = OTHER[:, :4], np.zeros((6, 4))
    np.add.at(expected, INDEX, head)
    same(gradient(lambda x: nd.take(x, array(INDEX)), MATRIX.T, head), expected)
    embed = {"input_dim": 6, "output_dim": 4, "dtype": "float64"}
    same(gradient(lambda x: nd.Embedding(array(INDEX), x, **embed), MATRIX.T, head), expected)


def test_reduce_with_axis():
    for name in ("sum", "max", "min", "argmax", "argmin"):
        for keepdims in (False, True):
            reduced = getattr(nd, name)(array(TIED), axis=2, keepdims=keepdims)
            same(reduced, getattr(np, name)(TIED, 2, keepdims=keepdims))


def test_broadcast_with_axis():
    inserted = nd.expand_dims(array(MATRIX), 1)
    expected = np.broadcast_to(MATRIX[:, None], (4, 3, 6))
    same(nd.broadcast_axis(inserted, axis=1, size=3), expected)
    same(nd.broadcast_to(inserted, shape=(4, 3, 6)), expected)


def test_spatial_upsampling_nearest():
    def doubled(x):
        return nd.UpSampling(x, scale=2, sample_type="nearest")

    same(doubled(array(IMAGES)), IMAGES.repeat(2, 2).repeat(2, 3))
    head = IMAGES[..., :6]
    same(gradient(doubled, IMAGES[..., :3, :3], head), head.reshape(2, 5, 3, 2, 3, 2).sum((3, 5)))


def test_transpose():
    axes = (2, 0, 3, 1)
    expected = IMAGES.transpose(axes)
    same(nd.transpose(array(IMAGES), axes), expected)
    coordinates = nd.unravel_index(array(PLACES.ravel()), shape=IMAGES.shape)
    moved = nd.ravel_multi_index(nd.take(coordinates, array(axes)), shape=expected.shape)
    same(nd.take(array(expected.ravel()), moved), IMAGES.ravel())


def test_flip():
    same(nd.reverse(array(IMAGES), axis=1), IMAGES[:, ::-1])


def test_complex():
    def pairs(z):
        return np.ascontiguousarray(z, complex).view(float)

    a, b, real = MATRIX.view(complex), OTHER.view(complex), CHANCES[:, :3]
    for operator, function in [(nd.complex_mul, np.multiply), (nd.complex_div, np.divide)]:
        same(operator(array(MATRIX), array(OTHER)), pairs(function(a, b)))
        same(operator(array(MATRIX), array(real), operands="cr"), pairs(function(a, real)))
        same(operator(array(real), array(OTHER), operands="rc"), pairs(function(real, b)))
    same(nd.complex_conj(array(MATRIX)), pairs(a.conj()))
    same(nd.complex_exchange(array(MATRIX)), pairs(a.imag + 1j * a.real))
    same(nd.complex_from_real(array(real)), pairs(real))
    same(nd.complex_real(array(MATRIX)), a.real)
    same(nd.complex_abs_square(array(MATRIX)), abs(a) ** 2)
    same(nd.complex_sum_parts(array(MATRIX)), a.real + a.imag)


def test_range():
    same(nd.arange(5, -2, -1.5, repeat=2), np.arange(5, -2, -1.5).repeat(2))
    with pytest.raises((mx.MXNetError, ValueError), match="step"):
        nd.arange(0, 1, 0)


def test_mask():
    x, keep = np.where(MATRIX > 1, np.nan, MATRIX), np.array([0, 1, 0, 2.5])[:, None]
    same(nd.broadcast_mul(array(keep), array(x)), keep * x)
