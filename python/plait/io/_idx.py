"""Reads IDX files of bytes, the format of MNIST and its relatives."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..base import MXNetError

_GZIP_MAGIC = b"\x1f\x8b"
_BYTES_MAGIC = b"\x00\x00\x08"


def read_idx(path: Path, ndim: int) -> NDArray[np.uint8]:
    """Reads an array of `ndim` axes. The file may be gzipped, whatever its name."""
    try:
        content = path.read_bytes()
        if content.startswith(_GZIP_MAGIC):
            content = gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MXNetError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise MXNetError(f"cannot read {path}: {error.strerror}") from None

    header = struct.Struct(f">4x{ndim}I")
    if len(content) < header.size or not content.startswith(_BYTES_MAGIC + bytes([ndim])):
        raise MXNetError(
            f"{path} is not an IDX file that holds a {ndim}-dimensional array of bytes"
        )
    shape = header.unpack_from(content)
    values = np.frombuffer(content, np.uint8, offset=header.size)
    if values.size != math.prod(shape):
        raise MXNetError(
            f"{path} is damaged: shape {shape} takes {math.prod(shape):,} bytes,"
            f" but it holds {values.size:,}"
        )
    return values.reshape(shape)
