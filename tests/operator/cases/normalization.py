"""Layers that normalise each sample by itself, and pooling across channels."""

import math

import numpy as np
from scipy import ndimage

from support.operator_cases import Case, Distinct

IMAGES = (2, 6, 5, 3)


def standardized(x, axes, eps):
    """The normalised data, the means and the deviations."""
    mean = x.mean(axes, keepdims=True)
    deviation = np.sqrt(np.mean((x - mean) ** 2, axes, keepdims=True) + eps)
    return (x - mean) / deviation, mean, deviation


def along(axis, vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def layer_norm(shape, **attrs):
    axis, shows = attrs.get("axis", -1), attrs.get("output_mean_var")

    def reference(x, gamma, beta):
        z, *statistics = standardized(x, axis, attrs.get("eps", 1e-5))
        y = z * along(axis, gamma, x) + along(axis, beta, x)
        return (y, *statistics) if shows else y

    inputs = [shape, (shape[axis],), (shape[axis],)]
    empty = [0] if axis % len(shape) else []
    return Case("LayerNorm", inputs, reference, attrs, empty=empty, differentiable=not shows)


def group_norm(shape, **attrs):
    groups, shows = attrs.get("num_groups", 1), attrs.get("output_mean_var")

    def reference(x, gamma, beta):
        lines = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
        z, mean, deviation = standardized(lines, 2, attrs.get("eps", 1e-5))
        y = (z * gamma[:, None] + beta[:, None]).reshape(x.shape)
        return (y, mean[..., 0], deviation[..., 0]) if shows else y

    inputs = [shape, (groups,), (groups,)]
    return Case("GroupNorm", inputs, reference, attrs, empty=[0], differentiable=not shows)


def instance_norm(shape, **attrs):
    axis = attrs.get("axis", 1) % len(shape)
    pixels = tuple(i for i in range(1, len(shape)) if i != axis)

    def reference(x, gamma, beta):
        z, *_ = standardized(x, pixels, attrs.get("eps", 1e-3))
        return z * along(axis, gamma, x) + along(axis, beta, x)

    inputs = [shape, (shape[axis],), (shape[axis],)]
    unlike = "Plait's own" if "axis" in attrs else ""
    return Case("InstanceNorm", inputs, reference, attrs, empty=[0], unlike_mxnet=unlike)


def l2_normalization(shape, **attrs):
    rest = tuple(range(2, len(shape)))
    axes = {"instance": (1, *rest), "channel": 1, "spatial": rest}[attrs.get("mode", "instance")]

    def reference(x):
        return x / np.sqrt(np.sum(x * x, axes, keepdims=True) + attrs.get("eps", 1e-10))

    return Case("L2Normalization", [shape], reference, attrs)


def gradient_row(forward, kind, **attrs):
    """The gradient as an operator. Its reference is the forward one's, by complex steps."""
    shapes = [x.shape for x in forward.inputs]

    def reference(dy, *given):
        inputs = [*given, np.zeros(shapes[-1])][: len(shapes)]
        gradients = [np.zeros(shape) for shape in shapes]
        for i, gradient in enumerate(gradients):
            for place in np.ndindex(gradient.shape):
                moved = [x.astype(complex) for x in inputs]
                moved[i][place] += 1e-30j
                gradient[place] = np.sum(dy * forward.reference(*moved)).imag * 1e30
        return tuple(gradients)

    return Case(
        "_normalization_grad",
        [shapes[0], *shapes[:2]],
        reference,
        {**forward.attrs, "kind": kind, **attrs},
        empty=[],
        slack=4,
        unlike_mxnet="Plait's own",
    )


def channel_windows(x, nsize, stride=1, pad=None, axis=-3, **_):
    """The channels of each window, along a new first axis."""
    x = np.moveaxis(x, axis, 0)
    pad = nsize // 2 if pad is None else pad
    return [x[max(i, 0) : i + nsize] for i in range(-pad, len(x) + pad - nsize + 1, stride)]


def channel_pool(shape, **attrs):
    reduce = getattr(np, attrs.get("pool_type", "sum"))

    def reference(x):
        pooled = [reduce(window, 0) for window in channel_windows(x, **attrs)]
        return np.stack(pooled, attrs.get("axis", -3))

    return Case(
        "channel_pool",
        [Distinct(shape)],
        reference,
        attrs,
        empty=None if len(shape) > 3 else [],
        covers=["_channel_pool_grad"],
        unlike_mxnet="Plait's own",
    )


def lrn(shape, **attrs):
    size, axis = attrs["nsize"], attrs.get("axis", 1)

    def reference(x):
        window = np.ones(x.ndim, int)
        if "region" in attrs:
            window[1:] = size
        window[axis] = 1 if "region" in attrs else size
        means = ndimage.uniform_filter(x * x, window, mode="constant")
        base = attrs.get("knorm", 2) + attrs.get("alpha", 1e-4) * means
        return x / base ** attrs.get("beta", 0.75)

    unlike = "Plait's own" if attrs.keys() & {"axis", "region"} or size % 2 == 0 else ""
    return Case("LRN", [shape], reference, attrs, train=True, unlike_mxnet=unlike)


SMALL = (2, 4, 3)

CASES = [
    layer_norm((4, 7)),
    layer_norm((3, 2, 83), eps=0.5),
    layer_norm((9,)),
    layer_norm(IMAGES, axis=1),
    layer_norm((5, 19), axis=0),
    layer_norm(IMAGES, axis=-2, output_mean_var=True),
    layer_norm((70, 300)),
    layer_norm((3, 37, 190), axis=1),
    group_norm(IMAGES),
    group_norm(IMAGES, num_groups=3, eps=0.5),
    group_norm(IMAGES, num_groups=2, output_mean_var=True),
    group_norm((2, 8, 41, 31), num_groups=2),
    instance_norm(IMAGES),
    instance_norm((2, 3, 37), eps=0.5),
    instance_norm((2, 3, 5, 19), axis=-1),
    l2_normalization((3, 7)),
    *(l2_normalization(IMAGES, mode=mode, eps=2) for mode in ("instance", "channel", "spatial")),
    gradient_row(layer_norm(SMALL, axis=1, eps=0.1), 0),
    gradient_row(group_norm(SMALL, num_groups=2, eps=0.1), 1, axis=1),
    gradient_row(instance_norm(SMALL, eps=0.1), 2, axis=1),
    gradient_row(instance_norm(SMALL, eps=0.1, axis=-1), 2),
    *(
        gradient_row(l2_normalization(SMALL, mode=mode, eps=0.1), 3, axis=1)
        for mode in ("instance", "channel", "spatial")
    ),
    channel_pool(IMAGES, nsize=3),
    channel_pool(IMAGES, nsize=4, stride=2, pool_type="max"),
    channel_pool((7, 2, 3), nsize=3, stride=3, pad=0, pool_type="min"),
    channel_pool(IMAGES, nsize=2, pad=1, axis=-1, pool_type="max"),
    channel_pool((3, 8, 30, 25), nsize=5, stride=2, pad=4),
    lrn(IMAGES, nsize=5),
    lrn(IMAGES, nsize=3, alpha=2, beta=1.3, knorm=0.5),
    lrn(IMAGES, nsize=9, alpha=2),
    lrn(IMAGES, nsize=3, alpha=2, axis=-1),
    lrn((2, 9, 31, 30), nsize=5, alpha=1),
    lrn(IMAGES, nsize=4, alpha=2),
    lrn((3, 1, 2), nsize=2, alpha=2),
    lrn(IMAGES, nsize=3, alpha=2, region="within_channel"),
    lrn(IMAGES, nsize=7, alpha=9, beta=1.3, axis=-1, region="within_channel"),
    lrn((2, 9, 31, 30), nsize=5, alpha=1, region="within_channel"),
]


def vary(rng):
    def shape(rank):
        return tuple(rng.integers(3, 7, rank).tolist())

    eps = float(rng.choice([1e-3, 0.3]))
    yield layer_norm(shape(3), axis=int(rng.integers(-3, 3)), eps=eps)
    groups = int(rng.integers(1, 4))
    yield group_norm((2, 2 * groups, *shape(rng.integers(1, 4))), num_groups=groups, eps=eps)
    yield instance_norm(shape(rng.integers(3, 6)), eps=eps)
    mode = str(rng.choice(["instance", "channel", "spatial"]))
    yield l2_normalization(shape(rng.integers(3, 5)), mode=mode, eps=eps)
    alpha, beta, knorm = rng.uniform(0.5, 2, 3).round(2).tolist()
    yield lrn(shape(4), nsize=int(rng.choice([1, 3, 5])), alpha=alpha, beta=beta, knorm=knorm)
