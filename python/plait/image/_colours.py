"""Changes of colour. They take RGB, leave their input as it is, and give floats."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .. import ndarray as nd
from ..ndarray import NDArray
from . import _draws
from ._augmenters import Augmenter, RandomOrderAug

# To and from NTSC's luma and two chromas, rounded as MXNet's models have seen them.
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])
_LUMA = _TO_YIQ[0]
_LUMINOSITY = (0.21, 0.72, 0.07)


def color_normalize(src: NDArray, mean: ArrayLike | None, std: ArrayLike | None = None) -> NDArray:
    """Subtracts `mean` and divides by `std`, each of which may have a number for each channel."""
    image = _as_floats(src)
    if mean is not None:
        image = image - _beside(image, mean)
    return image if std is None else image / _beside(image, std)


class ColorNormalizeAug(Augmenter):
    """Applies `color_normalize`."""

    def __init__(self, mean: ArrayLike | None, std: ArrayLike | None) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (None if x is None else nd.array(x) for x in (mean, std))

    def __call__(self, src: NDArray) -> NDArray:
        return color_normalize(src, self.mean, self.std)


class BrightnessJitterAug(Augmenter):
    """Multiplies an image by a random factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)
        self.brightness = brightness

    def __call__(self, src: NDArray) -> NDArray:
        return _as_floats(src) * (1 + _within(self.brightness))


class ContrastJitterAug(Augmenter):
    """Multiplies the distance from the image's mean grey by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)
        self.contrast = contrast

    def __call__(self, src: NDArray) -> NDArray:
        image, change = _as_floats(src), _within(self.contrast)
        grey = image if image.shape[-1] == 1 else _mixed(image, [_LUMA])
        return image * (1 + change) - nd.mean(grey) * change


class SaturationJitterAug(Augmenter):
    """Multiplies each pixel's distance from its grey by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)
        self.saturation = saturation

    def __call__(self, src: NDArray) -> NDArray:
        change = _within(self.saturation)
        return _mixed(src, np.eye(3) * (1 + change) - _LUMA * change)


class HueJitterAug(Augmenter):
    """Turns the hue by a random angle of up to `hue` half turns."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue

    def __call__(self, src: NDArray) -> NDArray:
        angle = _within(self.hue) * math.pi
        cos, sin = math.cos(angle), math.sin(angle)
        turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        return _mixed(src, _FROM_YIQ @ turn @ _TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Jitters the brightness, the contrast and the saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = (BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug)
        amounts = (brightness, contrast, saturation)
        super().__init__([kind(x) for kind, x in zip(kinds, amounts, strict=True) if x > 0])


class LightingAug(Augmenter):
    """Adds a random colour along the principal components, which are the columns of `eigvec`.

    The share of each is its `eigval` times a normal draw whose deviation is `alphastd`.
    """

    def __init__(self, alphastd: float, eigval: ArrayLike, eigvec: ArrayLike) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd = alphastd
        self.eigval = np.asarray(eigval)
        self.eigvec = np.asarray(eigvec)

    def __call__(self, src: NDArray) -> NDArray:
        image = _as_floats(src)
        shares = _draws.array_generator().normal(0, self.alphastd, 3) * self.eigval
        return image + _beside(image, self.eigvec @ shares)


class RandomGrayAug(Augmenter):
    """Makes an image grey, still with three channels, with the probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray) -> NDArray:
        return _mixed(src, [_LUMINOSITY] * 3) if _draws.generator().random() < self.p else src


def _within(limit: float) -> float:
    return _draws.generator().uniform(-limit, limit)


def _mixed(src: NDArray, matrix: ArrayLike) -> NDArray:
    """Each new channel is a row of `matrix` times the pixel. A grey image has nothing to mix."""
    image = _as_floats(src)
    return image if image.shape[-1] == 1 else nd.dot(image, _beside(image, np.transpose(matrix)))


def _as_floats(image: NDArray) -> NDArray:
    return image.astype("float32") if np.dtype(image.dtype).kind in "iub" else image


def _beside(image: NDArray, values: ArrayLike) -> NDArray:
    return nd.array(values, image.context, image.dtype)
