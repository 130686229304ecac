"""State files: nested plain values and arrays, with checksums. docs/formats.md has the layout."""

from __future__ import annotations

import copy
import io
import json
import math
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray as NumpyArray

from . import _core
from ._dtype import NUMPY_TYPES
from ._files import FilePath, write_atomically
from .base import MXNetError
from .context import cpu
from .ndarray import NDArray, array
from .ndarray.sparse._base import STYPES, BaseSparseNDArray, from_record

MAGIC = b"\x89PLAIT\r\n"
VERSION = 1

#: What comes before the bytes of a block: their number and their CRC-32.
_BLOCK = struct.Struct("<QI")
_NUMPY_KINDS = "biufc"
_TELLING_BYTES = 64

#: A place in a nested value, as the keys that lead to it.
_Place = tuple[object, ...]


def save(path: FilePath, kind: str, content: object) -> None:
    """Writes a file atomically. It holds a copy of only one array at a time."""
    write_atomically(path, _pieces(kind, content))


def dumps(kind: str, content: object) -> bytes:
    return b"".join(_pieces(kind, content))


def load(path: FilePath, kind: str) -> Any:
    """The content of a file, with its arrays in main memory."""
    with open(path, "rb") as file:
        return read(file, kind, f"'{os.fsdecode(path)}'")


def read(file: BinaryIO, kind: str, source: str) -> Any:
    """Like `load`, for a stream that can seek. Errors call it `source`."""
    try:
        return _Reader(file).read(kind)
    except MXNetError as error:
        raise MXNetError(f"cannot load {source}: {error}") from None
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise MXNetError(f"cannot load {source}: its description is malformed: {error}") from None


def storable_attributes(thing: object) -> dict[str, Any]:
    """Those that a state file can hold."""
    return {name: x for name, x in getattr(thing, "__dict__", {}).items() if _is_storable(x)}


def set_attributes(thing: object, loaded: Mapping[str, Any]) -> None:
    """Keeps what a file does not: the device of an array, and the class of a dict."""
    for name, value in loaded.items():
        match vars(thing).get(name), value:
            case NDArray() as old, NDArray():
                vars(thing)[name] = value.as_in_context(old.context)
            case dict() as old, dict():
                new = vars(thing)[name] = copy.copy(old)
                new.clear()
                new.update(value)
            case _:
                vars(thing)[name] = value


def _is_storable(value: object) -> bool:
    try:
        _describe(value, (), [])
    except (TypeError, RecursionError):
        return False
    return True


def _pieces(kind: str, content: object) -> Iterator[bytes | memoryview]:
    arrays: list[NDArray | NumpyArray[Any]] = []
    description = {"version": VERSION, "kind": kind, "content": _describe(content, (), arrays)}
    yield MAGIC
    yield from _block(json.dumps(description, separators=(",", ":")).encode())
    for each in arrays:
        yield from _block(np.ascontiguousarray(each).reshape(-1).view(np.uint8).data)


def _block(data: bytes | memoryview) -> Iterator[bytes | memoryview]:
    yield _BLOCK.pack(len(data), zlib.crc32(data))
    yield data


def _describe(value: Any, place: _Place, arrays: list[Any]) -> Any:
    """A value as JSON, in which each object has one key, a tag. Its arrays go to `arrays`."""

    def inner(item: object, *key: object) -> Any:
        return _describe(item, (*place, *key), arrays)

    match value:
        case BaseSparseNDArray():
            return {"sparse": inner(list(value._record))}
        case NDArray():
            arrays.append(value)
            return {"array": [value._dtype, value.shape]}
        case np.ndarray() | np.generic() if value.dtype.kind in _NUMPY_KINDS:
            arrays.append(np.asarray(value, value.dtype.name))
            tag = "numpy" if isinstance(value, np.ndarray) else "scalar"
            return {tag: [value.dtype.name, value.shape]}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | int() | float() | str():
            return value
        case list():
            return [inner(item, i) for i, item in enumerate(value)]
        case tuple():
            return {"tuple": inner(list(value))}
        case Mapping():
            return {"dict": [[inner(key), inner(item, key)] for key, item in value.items()]}
    raise TypeError(
        f"{_spell(place)} is a {type(value).__name__}, which cannot be saved; only numbers,"
        " strings, None, arrays, and lists, tuples and dicts of them can"
    )


def _spell(place: _Place) -> str:
    return "/".join(map(str, place)) or "the content"


class _Reader:
    """Checks each size against the bytes that are left, before it takes memory for it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)

    def read(self, kind: str) -> Any:
        self._check_magic()
        description = json.loads(self._block("the description"))
        if description["version"] > VERSION:
            raise MXNetError(
                f"it has version {description['version']} of the format, and this release of Plait"
                f" reads up to version {VERSION}; upgrade Plait"
            )
        if description["kind"] != kind:
            raise MXNetError(f"it is a file of the kind {description['kind']!r}, not {kind!r}")
        content = self._build(description["content"], ())
        if extra := self._size - self._file.tell():
            raise MXNetError(f"it is damaged: {extra} bytes follow its end")
        return content

    def _check_magic(self) -> None:
        start = self._file.read(_TELLING_BYTES)
        if not start:
            raise MXNetError("the file is empty")
        if not MAGIC.startswith(start[: len(MAGIC)]):
            other = _core.recognize_file(start)
            hint = f": its first bytes are those of {other}" if other else ""
            raise MXNetError(f"it is not a state file{hint}")
        self._file.seek(len(MAGIC))

    def _block(self, name: str) -> bytes:
        offset = self._file.tell()
        size, checksum = _BLOCK.unpack(self._take(_BLOCK.size, name))
        data = self._take(size, name)
        if zlib.crc32(data) != checksum:
            raise MXNetError(f"{name}, at byte {offset}, is damaged: its checksum does not match")
        return data

    def _take(self, size: int, name: str) -> bytes:
        if size > self._size - self._file.tell():
            raise MXNetError(f"it is cut off or damaged: {name} ends past its {self._size} bytes")
        return self._file.read(size)

    def _values(self, dtype: Any, shape: list[int], place: _Place) -> NumpyArray[Any]:
        return np.frombuffer(self._block(f"the array {_spell(place)}"), dtype).reshape(shape)

    def _build(self, node: Any, place: _Place) -> Any:
        match node:
            case list():
                return [self._build(item, (*place, i)) for i, item in enumerate(node)]
            case {"tuple": list(items)}:
                return tuple(self._build(items, place))
            case {"dict": list(pairs)}:
                keyed = ((self._build(key, place), item) for key, item in pairs)
                return {key: self._build(item, (*place, key)) for key, item in keyed}
            case {"float": str(text)}:
                return float(text)
            case {"array": [str(dtype), list(shape)]}:
                return array(self._values(NUMPY_TYPES[dtype], shape, place), cpu(), dtype)
            case {"numpy": [str(dtype), list(shape)]} if np.dtype(dtype).kind in _NUMPY_KINDS:
                return self._values(dtype, shape, place).copy()
            case {"scalar": form}:
                return self._build({"numpy": form}, place)[()]
            case {"sparse": list(record)}:
                return _sparse(self._build(record, place))
            case dict():
                raise ValueError(f"{_spell(place)} has the unknown form {list(node)}")
        return node


def _sparse(record: list[Any]) -> NDArray:
    match record:
        case [1 | 2 as code, tuple(), NDArray(), NDArray(), indptr]:
            if isinstance(indptr, NDArray) if STYPES[code] == "csr" else indptr is None:
                _core.check_format(parts := tuple(record))
                return from_record(parts)
    raise ValueError("a sparse array lacks a part")
