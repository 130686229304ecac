"""Resizing, cropping, padding and turning. Sizes are (width, height)."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .. import ndarray as nd
from ..ndarray import NDArray
from . import _draws
from ._decoding import deliver

Size = Sequence[int]
#: The left, the top, the width and the height.
Box = tuple[int, int, int, int]

BILINEAR, BICUBIC, AREA, LANCZOS = 1, 2, 3, 4
_BY_DIRECTION, _AT_RANDOM = 9, 10
_CROP_ATTEMPTS = 10
# NumPy's names for OpenCV's borders, from 1.
_BORDERS: Sequence[Literal["edge", "symmetric", "wrap", "reflect"]]
_BORDERS = ("edge", "symmetric", "wrap", "reflect")


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """Resizes an image.

    `interp` is 0 for nearest, 1 bilinear, 2 bicubic, 3 area or 4 Lanczos. 9 is bicubic to enlarge,
    area to shrink and else bilinear, and 10 is any of the five at random.
    """
    width, height = _size_of(src)
    if interp == _AT_RANDOM:
        interp = _draws.generator().randint(0, LANCZOS)
    elif interp == _BY_DIRECTION:
        grows, shrinks = w > width and h > height, w < width and h < height
        interp = BICUBIC if grows else AREA if shrinks else BILINEAR
    elif interp not in range(LANCZOS + 1):
        raise ValueError(f"interp is from 0 to 4, or 9 or 10, got {interp!r}")
    if src.dtype == np.uint8 and src.shape[2] in (1, 3) and src.context.device_type == "cpu":
        return deliver(_core.resize_image(src, w, h, interp), out)
    return deliver(nd.image.resize(src, size=(w, h), interp=interp), out)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resizes an image in proportion, so that its shorter side is `size`."""
    width, height = _size_of(src)
    shorter = min(width, height)
    return imresize(src, size * width // shorter, size * height // shorter, interp)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """Shrinks `size` in proportion until it fits inside `src_size`."""
    most_width, most_height = src_size
    width: float = size[0]
    height: float = size[1]
    if height > most_height:
        width, height = width * most_height / height, most_height
    if width > most_width:
        width, height = most_width, height * most_width / width
    return max(int(width), 1), max(int(height), 1)


def fixed_crop(
    src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> NDArray:
    """Cuts out a box, and resizes it to `size` if that is given."""
    crop = nd.image.crop(src, x=x0, y=y0, width=w, height=h)
    if size is None or (w, h) == tuple(size):
        return crop
    return imresize(crop, size[0], size[1], interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """The middle of an image, and its box. If `size` does not fit, a smaller box is enlarged."""
    width, height = _size_of(src)
    w, h = scale_down((width, height), size)
    box = ((width - w) // 2, (height - h) // 2, w, h)
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """As `center_crop`, at a random place."""
    return _crop_anywhere(src, scale_down(_size_of(src), size), size, interp)


def random_size_crop(
    src: NDArray,
    size: Size,
    area: float | Sequence[float],
    ratio: Sequence[float],
    interp: int = 2,
    *,
    min_area: float | None = None,
) -> tuple[NDArray, Box]:
    """A random box, resized to `size`, and that box. After ten misfits it is `center_crop`.

    `area` is the range of its share of the image, or the least share; `min_area` is an older name
    for it. `ratio` is the range of its width over its height.
    """
    width, height = _size_of(src)
    shares = np.ravel(area if min_area is None else min_area).tolist()
    least, most = shares if len(shares) > 1 else (shares[0], 1)
    draw = _draws.generator()
    for _ in range(_CROP_ATTEMPTS):
        pixels = draw.uniform(least, most) * width * height
        aspect = math.exp(draw.uniform(math.log(ratio[0]), math.log(ratio[1])))
        w, h = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < w <= width and 0 < h <= height:
            return _crop_anywhere(src, (w, h), size, interp)
    return center_crop(src, size, interp)


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: ArrayLike = (),
    out: NDArray | None = None,
) -> NDArray:
    """Pads an image.

    With `type` 0 the border is `value`, or has one of `values` in each channel. 1 repeats the edge,
    2 mirrors the image, 3 wraps it round, and 4 mirrors it without repeating the edge.
    """
    width, height = _size_of(src)
    if min(top, bot, left, right) < 0:
        raise ValueError(f"a border cannot be negative, got {(top, bot, left, right)}")
    if type not in range(len(_BORDERS) + 1):
        raise ValueError(f"the type of a border is from 0 to {len(_BORDERS)}, got {type!r}")
    if type == 0:
        channels = src.shape[2]
        given = np.ravel(values)[:channels]
        colour = np.pad(given, (0, channels - given.size)) if given.size else [value] * channels
        pixel = nd.array(colour, src.context, src.dtype).reshape(1, 1, channels)
        padded = nd.tile(pixel, (top + height + bot, left + width + right, 1))
        padded[top : top + height, left : left + width] = src
        return deliver(padded, out)
    for axis, margins in enumerate([(top, bot), (left, right)]):
        sources = np.pad(np.arange(src.shape[axis]), margins, _BORDERS[type - 1])
        src = nd.take(src, nd.array(sources, src.context, "int64"), axis=axis)
    return deliver(src, out)


def imrotate(
    src: NDArray, rotation_degrees: ArrayLike, zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Turns float32 images anticlockwise. Unlike the rest here, they have their channels first.

    `src` is one image or a batch, which may have an angle for each. `zoom_in` enlarges the result
    until no empty corner shows, and `zoom_out` shrinks it until nothing is cut off.
    """
    if zoom_in and zoom_out:
        raise ValueError("zoom_in and zoom_out exclude each other")
    if src.dtype != np.float32:
        raise TypeError(f"imrotate takes float32, got {np.dtype(src.dtype)}")
    if src.ndim not in (3, 4):
        raise ValueError(f"expected (channels, height, width) or a batch of them, got {src.shape}")
    batch = src if src.ndim == 4 else src.expand_dims(0)
    count, _, height, width = batch.shape
    angles = np.radians(np.ravel(np.asarray(rotation_degrees, np.float64)))
    if angles.size not in (1, count):
        raise ValueError(f"got {angles.size} angles for {count} images")

    angles = np.broadcast_to(angles, count)
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(count)
    spread = abs(cos) + abs(sin) * max(width / height, height / width)
    scale = spread if zoom_out else 1 / spread if zoom_in else 1
    # The sampler's coordinates run from -1 to 1 along either side.
    aspect = max(width - 1, 1) / max(height - 1, 1)
    matrices = (np.array([cos, -sin / aspect, zero, sin * aspect, cos, zero]) * scale).T
    grid = nd.GridGenerator(
        nd.array(matrices, src.context), transform_type="affine", target_shape=(height, width)
    )
    return nd.BilinearSampler(batch, grid).reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """As `imrotate`, by an angle between the limits for each image."""
    count = src.shape[0] if src.ndim == 4 else 1
    least, most = angle_limits
    return imrotate(src, _draws.array_generator().uniform(least, most, count), zoom_in, zoom_out)


def _crop_anywhere(src: NDArray, extent: Size, size: Size, interp: int) -> tuple[NDArray, Box]:
    (width, height), (w, h), draw = _size_of(src), extent, _draws.generator()
    box = (draw.randint(0, width - w), draw.randint(0, height - h), w, h)
    return fixed_crop(src, *box, size, interp), box


def _size_of(image: NDArray) -> tuple[int, int]:
    shape = image.shape
    if len(shape) != 3 or 0 in shape:
        raise ValueError(f"expected an image of shape (height, width, channels), got {shape}")
    return shape[1], shape[0]
