"""The usual list of augmenters."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._augmenters import (
    Augmenter,
    CastAug,
    CenterCropAug,
    HorizontalFlipAug,
    RandomCropAug,
    RandomSizedCropAug,
    ResizeAug,
)
from ._colours import ColorJitterAug, ColorNormalizeAug, HueJitterAug, LightingAug, RandomGrayAug

# The statistics of ImageNet's colours.
_MEAN = (123.68, 116.28, 103.53)
_STD = (58.395, 57.12, 57.375)
_EIGENVALUES = (55.46, 4.794, 1.148)
_EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.814), (-0.5836, -0.6948, 0.4203))


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """Augmenters that resize, crop to `data_shape`, mirror, cast, change colours and normalise.

    `data_shape` is (channels, height, width). `rand_resize` crops from 8% to all of an image, with
    proportions from 3:4 to 4:3. True as `mean` or `std` stands for ImageNet's.
    """
    channels, height, width = data_shape
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug((width, height), 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)((width, height), inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    steps.append(CastAug())
    if brightness or contrast or saturation:
        steps.append(ColorJitterAug(brightness, contrast, saturation))
    if hue:
        steps.append(HueJitterAug(hue))
    if pca_noise > 0:
        steps.append(LightingAug(pca_noise, _EIGENVALUES, _EIGENVECTORS))
    if rand_gray > 0:
        steps.append(RandomGrayAug(rand_gray))
    mean, std = _statistic("mean", mean, _MEAN, channels), _statistic("std", std, _STD, channels)
    if mean is not None or std is not None:
        steps.append(ColorNormalizeAug(mean, std))
    return steps


def _statistic(
    name: str, given: ArrayLike | None, usual: ArrayLike, channels: int
) -> ArrayLike | None:
    if given is None or given is False:
        return None
    values = np.atleast_1d(np.asarray(usual if given is True else given, np.float32))
    if values.shape[-1] not in (1, channels):
        raise ValueError(f"{name} has the shape {values.shape}, for images of {channels} channels")
    return values
