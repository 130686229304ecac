"""Layers that pad, cut, unfold and resize images."""

import math
from functools import partial

import numpy as np

from support import windows
from support.operator_cases import Case

Internal = partial(Case, unlike_mxnet="Plait's own")

IMAGES = (2, 3, 5, 4)


def to_columns(x, **window):
    pixels = windows.windows(x.shape[2:], **window)
    taps, count = pixels.shape[-1], math.prod(pixels.shape[:-1])
    patches = np.moveaxis(windows.gather(x, pixels), -1, 2)
    return patches.reshape(len(x), x.shape[1] * taps, count)


def to_image(columns, output_size, **window):
    pixels = windows.windows(output_size, **window)
    planes = (len(columns), columns.shape[1] // pixels.shape[-1])
    shares = np.moveaxis(columns.reshape(*planes, pixels.shape[-1], *pixels.shape[:-1]), 2, -1)
    return windows.scatter(shares, pixels, (*planes, *output_size))


def patches(image, **window):
    columns = to_columns(np.zeros(image), **window).shape
    attrs = {"output_size": image[2:], **window}
    row = partial(Case, unlike_mxnet="" if len(image) == 4 else "MXNet takes only rank 4")
    yield row("im2col", [image], partial(to_columns, **window), window, integers=True)
    yield row("col2im", [columns], partial(to_image, **attrs), attrs)


def pad(shape, widths, unlike_mxnet="", **attrs):
    value = {"constant_values": attrs["constant_value"]} if "constant_value" in attrs else {}
    return Case(
        "Pad",
        [shape],
        lambda x: np.pad(x, widths, attrs["mode"], **value),
        {"pad_width": sum(widths, ()), **attrs},
        integers=True,
        empty=None if widths[0] == (0, 0) else [],
        unlike_mxnet=unlike_mxnet,
    )


def crop(shape, size, like=False, **attrs):
    centre = [(n - m) // 2 for n, m in zip(shape[2:], size, strict=True)]
    top, left = centre if attrs.get("center_crop") else attrs.get("offset", (0, 0))
    return Case(
        "Crop",
        [shape, (1, 2, *size)] if like else [shape],
        lambda x, *_: x[:, :, top : top + size[0], left : left + size[1]],
        attrs if like else {"h_w": size, **attrs},
        integers=True,
    )


def nearest(shapes, scale, unlike_mxnet="", **attrs):
    last = attrs.get("layout") == "NHWC"

    def reference(*inputs):
        inputs = [np.moveaxis(x, -1, 1) if last else x for x in inputs]
        height, width = (n * scale for n in inputs[0].shape[2:])
        parts = [x.repeat(height // x.shape[2], 2).repeat(width // x.shape[3], 3) for x in inputs]
        y = sum(parts) if attrs.get("multi_input_mode") == "sum" else np.concatenate(parts, 1)
        return np.moveaxis(y, 1, -1) if last else y

    attrs |= {"scale": scale, "sample_type": "nearest"}
    return Case("UpSampling", shapes, reference, attrs, integers=True, unlike_mxnet=unlike_mxnet)


def bilinear(shape, scale):
    side, channels = 2 * scale - scale % 2, shape[1]
    window = {"kernel": (side, side), "stride": (scale, scale), "pad": (scale // 2,) * 2}
    return Case(
        "UpSampling",
        [shape, (channels, 1, side, side)],
        partial(windows.deconvolve, num_group=channels, **window),
        {"scale": scale, "sample_type": "bilinear", "num_filter": channels},
        empty=[0],
        slack=2,
    )


# Each filter is the matrix that takes n inputs along one axis to m outputs.


def box(n, m):
    matrix = np.zeros((m, n))
    for i in range(m):
        matrix[i, i * n // m : -(-(i + 1) * n // m)] = 1
    return matrix / matrix.sum(1, keepdims=True)


def tent(places, n):
    return np.maximum(1 - np.abs(np.clip(places, 0, n - 1)[:, None] - np.arange(n)), 0)


def linear(n, m):
    return tent((np.arange(m) + 0.5) * n / m - 0.5, n)


def linear_by_corners(n, m):
    return tent(np.linspace(0, n - 1, m), n)


def resized(x, size, matrix):
    return matrix(x.shape[2], size[0]) @ x @ matrix(x.shape[3], size[1]).T


def adaptive(shape, size, **attrs):
    return Case("_contrib_AdaptiveAvgPooling2D", [shape], lambda x: resized(x, size, box), attrs)


def resize(shape, size, unlike_mxnet="", **attrs):
    matrix = linear_by_corners if attrs.get("align_corners", True) else linear
    return Case(
        "_contrib_BilinearResize2D",
        [shape, (*shape[:2], *size)] if attrs.get("mode") == "like" else [shape],
        lambda x, *_: resized(x, size, matrix),
        attrs,
        unlike_mxnet=unlike_mxnet,
    )


def gradient_row(op, forward, **attrs):
    """A linear operator's gradient as an operator, whose reference is the transposed matrix."""
    (x,) = forward.inputs
    units = np.eye(math.prod(x.shape)).reshape(-1, *x.shape)
    zero = forward.reference(np.zeros(x.shape))
    matrix = np.stack([forward.reference(unit) - zero for unit in units])

    def reference(dy, _):
        return np.tensordot(matrix, dy, dy.ndim).reshape(x.shape)

    return Internal(op, [zero.shape, x], reference, attrs or forward.attrs, empty=[])


BARE = [(0, 0), (0, 0)]
ANY_AXIS = "MXNet pads the last axes of ranks 4 and 5"
TINY = (1, 2, 3, 4)

CASES = [
    *patches((2, 3, 9), kernel=(3,), stride=(2,), pad=(2,)),
    *patches(IMAGES, kernel=(3, 2)),
    *patches(IMAGES, kernel=(2, 3), stride=(2, 1), dilate=(3, 2), pad=(0, 4)),
    *patches((1, 2, 3, 4, 3), kernel=(2, 3, 2), stride=(1, 2, 2), pad=(1, 0, 1)),
    *patches((1, 40, 24, 23), kernel=(2, 1)),
    pad(IMAGES, [*BARE, (1, 2), (3, 0)], mode="constant", constant_value=3),
    pad(IMAGES, [*BARE, (0, 0), (0, 0)], mode="edge"),
    pad(IMAGES, [*BARE, (2, 7), (1, 3)], mode="edge"),
    pad(IMAGES, [*BARE, (4, 3), (0, 3)], mode="reflect"),
    pad((1, 2, 3, 4, 3), [*BARE, (1, 2), (2, 0), (1, 1)], mode="reflect"),
    pad((1, 9, 50, 40), [*BARE, (1, 1), (2, 2)], mode="reflect"),
    pad((3, 4), [(1, 2), (0, 1)], ANY_AXIS, mode="constant"),
    pad((3, 4, 2), [(2, 1), (1, 3), (0, 0)], ANY_AXIS, mode="reflect"),
    pad((5,), [(2, 1)], ANY_AXIS, mode="edge"),
    crop(IMAGES, (2, 3), offset=(3, 1)),
    crop(IMAGES, (2, 1), center_crop=True),
    crop(IMAGES, (4, 2), like=True, offset=(1, 1)),
    nearest([IMAGES], 2),
    nearest([IMAGES], 3),
    nearest([(1, 9, 50, 40)], 2),
    nearest([(2, 1, 4, 2), (2, 3, 2, 1), (2, 2, 8, 4)], 2),
    nearest([(2, 2, 4, 2), (2, 2, 2, 1)], 1, multi_input_mode="sum"),
    nearest([(2, 2, 4, 2), (2, 1, 1, 2)], 2, "MXNet needs square blocks"),
    nearest([(2, 4, 2, 3), (2, 2, 1, 2)], 2, "Plait's own", layout="NHWC"),
    bilinear(IMAGES, 2),
    bilinear(IMAGES, 3),
    adaptive(IMAGES, (1, 1)),
    adaptive(IMAGES, (5, 2), output_size=(5, 2)),
    adaptive(IMAGES, (3, 3), output_size=3),
    adaptive(IMAGES, (7, 2), output_size=(7, 2)),
    adaptive((1, 40, 50, 40), (25, 30), output_size=(25, 30)),
    resize(IMAGES, (9, 3), height=9, width=3),
    resize(IMAGES, (2, 11), height=2, width=11, align_corners=False),
    resize(IMAGES, (5, 4), height=5, width=4),
    resize(IMAGES, (1, 1)),
    resize(IMAGES, (1, 1), "MXNet takes the corner", align_corners=False),
    resize((1, 1, 1, 10), (2, 7), scale_height=2, scale_width=0.7),
    resize(IMAGES, (7, 10), mode="odd_scale", scale_height=1.5, scale_width=2.7),
    resize(IMAGES, (3, 6), mode="like"),
    resize(IMAGES, (4, 4), mode="to_even_down"),
    resize(IMAGES, (6, 4), mode="to_even_up"),
    resize(IMAGES, (5, 3), mode="to_odd_down"),
    resize(IMAGES, (5, 5), mode="to_odd_up"),
    resize((1, 20, 32, 30), (33, 60), height=33, width=60),
    gradient_row("_im2col_grad", next(patches(TINY, kernel=(2, 2), pad=(1, 0)))),
    gradient_row("_pad_grad", pad(TINY, [*BARE, (1, 2), (0, 1)], mode="reflect")),
    gradient_row("_pad_grad", pad((3,), [(1, 2)], mode="constant", constant_value=2)),
    gradient_row("_crop_grad", crop(TINY, (2, 2), offset=(1, 1)), offset=(1, 1), num_args=2),
    gradient_row("_up_sampling_grad", nearest([TINY], 2)),
    gradient_row("_resize_grad", adaptive(TINY, (2, 3)), filter="box"),
    Internal(
        "_resize_like",
        [TINY, (1, 2, 5, 2)],
        lambda x, _: resized(x, (5, 2), linear),
        {"filter": "linear"},
    ),
]


def vary(rng):
    def ints(low, high, count):
        return tuple(rng.integers(low, high, count).tolist())

    def images(rank=2):
        return (*ints(1, 4, 2), *ints(5, 9, rank))

    rank = int(rng.integers(1, 4))
    window = {key: ints(1, 3, rank) for key in ("stride", "dilate")}
    yield from patches(images(rank), kernel=ints(1, 4, rank), pad=ints(0, 3, rank), **window)

    rank = int(rng.integers(2, 4))
    widths = BARE + [ints(0, 5, 2) for _ in range(rank)]
    yield pad(images(rank), widths, mode=str(rng.choice(["constant", "edge", "reflect"])))

    place = {"center_crop": True} if rng.random() < 0.5 else {"offset": ints(0, 3, 2)}
    yield crop(images(), ints(1, 4, 2), like=rng.random() < 0.5, **place)

    shape, scale = images(), int(rng.integers(1, 4))
    other = (*shape[:2], shape[2] * scale, shape[3] * scale)
    yield nearest([shape, other], scale, multi_input_mode=str(rng.choice(["concat", "sum"])))
    yield bilinear(shape, scale)

    size = ints(2, 12, 2)
    yield adaptive(images(), size, output_size=size)
    yield resize(images(), size, height=size[0], width=size[1], align_corners=rng.random() < 0.5)
