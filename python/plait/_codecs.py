"""Between JPEG or PNG files and pixels, which are grey or RGB with their channels last."""

import numpy as np
from numpy.typing import NDArray

from . import _core

Pixels = NDArray[np.uint8]

_HIGHEST_HASTY_LEVEL = 3


def decode(file: bytes, channels: int = 0, upright: bool = True) -> Pixels:
    """With 0 channels they are grey or RGB, as stored. The result is read-only."""
    pixels, shape = _core.decode_image(file, channels, upright)
    return np.frombuffer(pixels, np.uint8).reshape(shape)


def encode(pixels: Pixels, extension: str, quality: int) -> bytes:
    """For a PNG, `quality` is the level of compression."""
    match extension.lower():
        case ".jpg" | ".jpeg":
            if not 0 <= quality <= 100:
                raise ValueError(f"the quality of a JPEG is from 0 to 100, got {quality}")
            return _core.encode_jpeg(pixels.tobytes(), pixels.shape, quality)
        case ".png":
            return _core.encode_png(pixels.tobytes(), pixels.shape, quality <= _HIGHEST_HASTY_LEVEL)
    raise ValueError(f"an image can be encoded as '.jpg' or '.png', but not as {extension!r}")


def swap_red_and_blue(pixels: Pixels) -> Pixels:
    """A copy in the other order. Plane by plane is several times as fast as a reversed view."""
    swapped = pixels.copy()
    if pixels.shape[2] >= 3:
        swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped
