"""Array files."""

import os
from collections.abc import Callable, Mapping, Sequence

from .. import _core
from .._files import FilePath
from .ndarray import NDArray
from .sparse._base import BaseSparseNDArray, Record, from_record

__all__ = ["load", "load_frombuffer", "save"]


def save(fname: FilePath, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Writes an array, a list or a dict of them in MXNet's format. The write is atomic."""
    names = list(data) if isinstance(data, Mapping) else []
    if isinstance(data, Mapping):
        arrays = list(data.values())
    else:
        arrays = list(data) if isinstance(data, Sequence) else [data]
    for wanted, items in ((str, names), (NDArray, arrays)):
        for item in items:
            if not isinstance(item, wanted):
                raise TypeError(
                    "save takes an NDArray, a list of them or a dict of them by string, "
                    f"but found a {type(item).__name__}"
                )
    records = [x._record if isinstance(x, BaseSparseNDArray) else x for x in arrays]
    _core.save_arrays(os.fsencode(fname), records, names)


def load(fname: FilePath) -> list[NDArray] | dict[str, NDArray]:
    """Reads an array file into main memory: a dict if it has names, and else a list."""
    return _read(_core.load_arrays, os.fsencode(fname), f"'{os.fsdecode(fname)}'")


def load_frombuffer(buf: bytes) -> list[NDArray] | dict[str, NDArray]:
    """Reads the bytes of an array file, as `load` reads the file."""
    return _read(_core.parse_arrays, bytes(buf), "the buffer")


def _read(
    reader: Callable[[bytes], tuple[list[NDArray | Record], list[str]]],
    argument: bytes,
    source: str,
) -> list[NDArray] | dict[str, NDArray]:
    try:
        records, names = reader(argument)
    except UnicodeDecodeError as error:
        cause = f"{error.object[:100]!r} is not UTF-8"
        raise _core.MXNetError(f"cannot load {source} (the names): {cause}") from None
    arrays = [from_record(x) if isinstance(x, tuple) else x for x in records]
    return dict(zip(names, arrays, strict=True)) if names else arrays
