"""From JPEG and PNG files to arrays."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from .. import _codecs
from .. import ndarray as nd
from .._files import FilePath
from ..base import MXNetError
from ..context import cpu
from ..ndarray import NDArray

if TYPE_CHECKING:
    from typing_extensions import Buffer

_IGNORE_ORIENTATION = 128


def imdecode(
    buf: Buffer | NDArray, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None
) -> NDArray:
    """Decodes a JPEG or a PNG into uint8 on the CPU, of shape (height, width, channels).

    `flag` is 1 for colour, 0 for grey, or -1 for whichever is stored. The image is turned as its
    EXIF orientation says, unless `flag` is -1 or has 128 added. Without `to_rgb`, colour is BGR.
    """
    channels = {-1: 0, 0: 1, 1: 3, _IGNORE_ORIENTATION: 1, _IGNORE_ORIENTATION + 1: 3}.get(flag)
    if channels is None:
        raise ValueError(f"flag must be 1 for colour, 0 for grey or -1 for either, got {flag!r}")
    pixels = _codecs.decode(_as_bytes(buf), channels, upright=flag in (0, 1))
    image = nd.array(pixels if to_rgb else _codecs.swap_red_and_blue(pixels), cpu(), "uint8")
    return deliver(image, out)


def imread(
    filename: FilePath, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None
) -> NDArray:
    """Reads a file, and decodes it as `imdecode` does."""
    try:
        return imdecode(Path(filename).read_bytes(), flag, to_rgb, out)
    except OSError as error:
        raise MXNetError(f"cannot read '{filename}': {error.strerror}") from None
    except MXNetError as error:
        raise MXNetError(f"cannot read '{filename}': {error}") from None


def deliver(image: NDArray, out: NDArray | None) -> NDArray:
    """The image itself, or else `out` holding it."""
    if out is None:
        return image
    image.copyto(out)
    return out


def _as_bytes(buf: Buffer | NDArray) -> bytes:
    if isinstance(buf, bytes):
        return buf
    view = buf.asnumpy().data if isinstance(buf, NDArray) else memoryview(buf)
    if view.itemsize != 1:
        raise ValueError(f"an encoded image is bytes, but these items have {view.itemsize} each")
    return view.tobytes()
