"""Images of floats. See test_image.py for bytes and for random choices."""

import colorsys
import math

import numpy as np

from support.operator_cases import Case, Uniform

GRAY = np.array([0.299, 0.587, 0.114])
#: What each unit of `alpha` adds to each channel.
COMPONENTS = np.array([[55.46], [4.794], [1.148]]) * [
    [-0.5675, -0.5808, -0.5836],
    [0.7192, -0.0045, -0.6948],
    [0.4009, -0.8140, 0.4203],
]
ONE_IMAGE = "MXNet takes no batch"
PASSED_GRADIENT = "MXNet passes the gradient on as it is"


class Symmetric(Uniform):
    """Images that no flip changes."""

    def draw(self, rng):
        x = super().draw(rng)
        x = x + np.flip(x, -2)
        return x + np.flip(x, -3)


class Colourful(Uniform):
    """Pixels whose channels are far apart, and stay so under a turn of the hue by sixths."""

    def draw(self, rng):
        return rng.permuted(rng.uniform(0, 0.2, self.shape) + np.array([0, 0.4, 0.8]), axis=-1)


def row(name, image, reference, attrs=None, **options):
    rank = len(getattr(image, "shape", image))
    empty = None if rank == 4 else ()
    return Case(f"_image_{name}", [image], reference, attrs or {}, empty=empty, **options)


def crop(shape, x, y, width, height):
    attrs = {"x": x, "y": y, "width": width, "height": height}
    window = np.s_[..., y : y + height, x : x + width, :]
    return row("crop", shape, lambda image: image[window], attrs, integers=True)


def flip(name, shape, **options):
    axis = -2 if name == "left_right" else -3
    return row(f"flip_{name}", shape, lambda x: np.flip(x, axis), integers=True, **options)


def random_flip(name, shape):
    options = {"differentiable": False, "covers": [f"_flip_chosen_{name}"]}
    return row(f"random_flip_{name}", Symmetric(shape), lambda x: x, **options)


def to_tensor(shape, **options):
    options |= {"integers": True, "out_dtype": lambda _: np.dtype("float32")}
    return row(
        "to_tensor", Uniform(shape, 0, 99), lambda x: np.moveaxis(x, -1, -3) / 255, **options
    )


def normalize(shape, mean, std):
    def reference(x):
        return (x - np.reshape(mean, (-1, 1, 1))) / np.reshape(std, (-1, 1, 1))

    return row("normalize", shape, reference, {"mean": mean, "std": std})


def gray(x):
    return x if x.shape[-1] == 1 else (x @ GRAY)[..., None]


def turn_hue(x, turns):
    def turn(pixel):
        hue, lightness, saturation = colorsys.rgb_to_hls(*pixel)
        return colorsys.hls_to_rgb((hue + turns) % 1, lightness, saturation)

    return np.apply_along_axis(turn, -1, x) if x.size else x


CHANGES = {
    "brightness": lambda x, f: x * f,
    "contrast": lambda x, f: x * f + (1 - f) * gray(x).mean((-3, -2), keepdims=True),
    "saturation": lambda x, f: x * f + (1 - f) * gray(x),
    "hue": turn_hue,
}


def change(name, image, factor, **options):
    attrs = {"min_factor": factor, "max_factor": factor}
    if name == "saturation":
        options["unlike_mxnet"] = "MXNet's grey is the blue term alone"
    return row(f"random_{name}", image, lambda x: CHANGES[name](x, factor), attrs, **options)


def jitter(shape, **options):
    attrs = {"brightness": 1e-30, "contrast": 1e-30, "saturation": 1e-30, "hue": 0}
    return row("random_color_jitter", shape, lambda x: x, attrs, **options)


def lighting(shape, alpha, **options):
    shift = np.array(alpha) @ COMPONENTS
    yield row("adjust_lighting", shape, lambda x: x + shift, {"alpha": alpha}, **options)
    yield row("random_lighting", shape, lambda x: x, {"alpha_std": 0}, **options)


def cubic(d):
    return 1.25 * d**3 - 2.25 * d**2 + 1 if d < 1 else -0.75 * (d - 1) * (d - 2) ** 2 * (d < 2)


FILTERS = {
    1: lambda d: max(1 - d, 0),
    2: cubic,
    4: lambda d: np.sinc(d) * np.sinc(d / 4) * (d < 4),
}


def resizing_matrix(old, new, interp):
    matrix = np.zeros((new, old))
    step = 1 / (new / old)
    for i in range(new):
        for j in range(-5, old + 5):
            if interp == 0:
                weight = j == math.floor(i * step)
            elif interp == 3:
                weight = max(min(j + 1, (i + 1) * step) - max(j, i * step), 0)
            else:
                weight = FILTERS[interp](abs((i + 0.5) * step - 0.5 - j))
            matrix[i, min(max(j, 0), old - 1)] += weight
    return matrix / matrix.sum(1, keepdims=True)


def resize(shape, height, width, interp, attrs=None, **options):
    def reference(x):
        down = resizing_matrix(shape[-3], height, interp)
        across = resizing_matrix(shape[-2], width, interp)
        return np.einsum("ih,jw,...hwc->...ijc", down, across, x, optimize=True)

    attrs = {"size": (width, height), "interp": interp, **(attrs or {})}
    return row("resize", shape, reference, attrs, differentiable=False, **options)


IMAGE = (4, 5, 3)
BATCH = (2, *IMAGE)

CASES = [
    crop(IMAGE, 1, 2, 3, 2),
    crop(BATCH, 0, 1, 5, 1),
    Case(
        "_crop_images_grad",
        [(2, 3, 3), IMAGE],
        lambda dy, _: np.pad(dy, [(2, 0), (1, 1), (0, 0)]),
        {"x": 1, "y": 2, "width": 3, "height": 2},
        empty=(),
        unlike_mxnet="Plait's own",
    ),
    *(flip(name, (2, 3, 35, 3), unlike_mxnet=ONE_IMAGE) for name in ["left_right", "top_bottom"]),
    *(random_flip(name, (4, 6, 3)) for name in ["left_right", "top_bottom"]),
    to_tensor(BATCH, unlike_mxnet="MXNet's gradient fails"),
    normalize((2, 3, 4, 5), (1, -2, 0.5), (2, 4, 0.5)),
    normalize((3, 4, 5), (1.5,), (2, 4, 0.5)),
    normalize((3, 80, 80), (1.5,), (3,)),
    change("brightness", BATCH, 1.5, unlike_mxnet=PASSED_GRADIENT, covers=["_jitter_grad"]),
    change("contrast", BATCH, 0.25, unlike_mxnet=PASSED_GRADIENT),
    change("contrast", (40, 40, 1), 1.5, unlike_mxnet=PASSED_GRADIENT),
    change("saturation", BATCH, 1.75),
    change("hue", Colourful(BATCH), 0.3, unlike_mxnet=PASSED_GRADIENT),
    change("hue", Colourful(IMAGE), -1.15, unlike_mxnet=PASSED_GRADIENT),
    jitter(BATCH, unlike_mxnet=ONE_IMAGE),
    *lighting(BATCH, (0.1, -1, 2), unlike_mxnet=ONE_IMAGE),
    *(resize(IMAGE, 7, 9, interp) for interp in range(5)),
    *(resize((2, 9, 8, 1), 3, 5, interp) for interp in range(5)),
    resize((5, 8, 3), 3, 4, 1, {"size": 3, "keep_ratio": True}),
    resize((7, 3, 2), 2, 5, 3, unlike_mxnet="MXNet averages only if neither side grows"),
    resize((30, 30, 3), 40, 50, 1),
]


def vary(rng):
    def number(low, high):
        return int(rng.integers(low, high))

    def factor():
        return number(1, 16) / 8

    height, width, channels = number(2, 9), number(2, 9), int(rng.choice([1, 3]))
    image, color = (height, width, channels), (height, width, 3)
    batch = (number(1, 4),) * number(0, 2)
    x, y = number(0, width), number(0, height)
    yield crop(batch + image, x, y, number(1, width - x + 1), number(1, height - y + 1))
    even = (2 * height, 2 * width, channels)  # MXNet leaves a middle row or column unwritten.
    for name in ["left_right", "top_bottom"]:
        yield flip(name, even, differentiable=False)
        yield random_flip(name, even)
    yield to_tensor(batch + image, differentiable=False)
    mean, std = (tuple(factor() for _ in range(channels)) for _ in range(2))
    yield normalize((*batch, channels, height, width), mean, std)
    for name in ["brightness", "contrast", "saturation"]:
        yield change(name, image, factor(), differentiable=False)
    yield change("hue", Uniform(color, 0, 1), factor(), differentiable=False)
    yield jitter(color)
    yield from lighting(color, (factor(), -factor(), factor()))
    for interp in range(5):
        grows = number(0, 2)
        sides = [number(n, 3 * n) if grows else number(1, n + 1) for n in (height, width)]
        yield resize(batch + image, *sides, interp)
