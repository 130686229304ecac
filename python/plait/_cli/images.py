"""From an image file to a network's input."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import ndarray as nd
from .._codecs import decode
from .._network import Shape
from ..image._geometry import AREA, BILINEAR
from .report import CommandError, shape_text


class Layout(NamedTuple):
    """How an input holds one image."""

    height: int
    width: int
    channels: int
    has_channels_last: bool = False

    @classmethod
    def of(cls, shape: Shape) -> "Layout":
        match shape:
            case (_, 1 | 3 as channels, height, width):
                return cls(height, width, channels)
            case (_, height, width, 1 | 3 as channels):
                return cls(height, width, channels, has_channels_last=True)
            case (1, height, width):
                return cls(height, width, 1)
            case (_, pixels) if math.isqrt(pixels) ** 2 == pixels:
                return cls(math.isqrt(pixels), math.isqrt(pixels), 1)
        raise CommandError(
            f"an image cannot fill the shape {shape_text(shape)}; it needs a batch and 1 or 3 "
            "channels, as in 1,3,224,224 or 1,224,224,3"
        )


def own_shapes(file: bytes) -> list[Shape]:
    """The inputs that hold an image at its own size, the likeliest first."""
    height, width, stored = decode(file).shape
    channels = (3, 1) if stored == 3 else (1, 3)
    return [*((1, c, height, width) for c in channels), *((1, height, width, c) for c in channels)]


@dataclass
class Preparation:
    """A value is `(pixel * scale - mean) / std`, with `mean` and `std` in the model's order."""

    crop: bool = False
    bgr: bool = False
    scale: float = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)

    def apply(self, file: bytes, shape: Shape) -> NDArray[Any]:
        """A batch of one image, whose other extents are those of `shape`."""
        layout = Layout.of(shape)
        for flag, numbers in (("--mean", self.mean), ("--std", self.std)):
            if len(numbers) not in (1, layout.channels):
                raise CommandError(f"{flag} has {len(numbers)} numbers, but the model takes grey")
        pixels = decode(file, layout.channels)
        if self.crop:
            pixels = centre_of(pixels, layout.height, layout.width)
        pixels = _resized(pixels, layout)
        pixels = pixels[..., ::-1] if self.bgr else pixels
        values = (pixels * float(self.scale) - self.mean) / self.std
        values = values if layout.has_channels_last else values.transpose(2, 0, 1)
        return np.reshape(values, (1, *shape[1:]))


def centre_of(pixels: NDArray[np.uint8], down: int, across: int) -> NDArray[np.uint8]:
    """The largest part at the centre whose height and width are as `down` to `across`."""
    height, width, _ = pixels.shape
    factor = min(height / down, width / across)
    rows, columns = (max(round(extent * factor), 1) for extent in (down, across))
    top, left = (height - rows) // 2, (width - columns) // 2
    return pixels[top : top + rows, left : left + columns]


def _resized(pixels: NDArray[np.uint8], layout: Layout) -> NDArray[np.uint8]:
    height, width, _ = pixels.shape
    if (height, width) == (layout.height, layout.width):
        return pixels
    # Bilinear sampling would skip most pixels of a large photograph.
    method = AREA if height > layout.height or width > layout.width else BILINEAR
    image = nd.array(pixels, dtype=np.uint8)
    return nd.image.resize(image, size=(layout.width, layout.height), interp=method).asnumpy()
