"""File names and safe writing."""

import os
from collections.abc import Iterable

from . import _core

FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, data: bytes | Iterable[bytes | memoryview]) -> None:
    """Replaces a file so that it is, at every moment, either what it was or complete."""
    _core.write_atomically(os.fsencode(path), [data] if isinstance(data, bytes) else data)
