"""RecordIO files, which hold a data set as a run of byte strings, and the image records in them."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _codecs, _core
from ._files import FilePath
from .base import MXNetError

if TYPE_CHECKING:
    from typing_extensions import Buffer, Self

__all__ = [
    "IRHeader",
    "MXIndexedRecordIO",
    "MXRecordIO",
    "pack",
    "pack_img",
    "unpack",
    "unpack_img",
]

_UNKNOWN = -1  # In place of a record's number.
_HEADER = struct.Struct("<IfQQ")


class MXRecordIO:
    """Reads (`flag="r"`) or writes (`flag="w"`) the records of a file, one after another.

    A reader may be pickled or inherited by a fork, and each copy then has a position of its own.
    A writer belongs to the process that opened it.
    """

    def __init__(self, uri: FilePath, flag: str) -> None:
        self._file: _core.RecordReader | _core.RecordWriter | None = None
        self.uri = os.fspath(uri)
        self.flag = flag
        self.writable = flag == "w"
        self.open()

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def open(self) -> None:
        """Opens the file at its start. For a writer, that empties it."""
        if self.flag not in ("r", "w"):
            raise ValueError(f"flag must be 'r' or 'w', got {self.flag!r}")
        self.close()
        kind = _core.RecordWriter if self.writable else _core.RecordReader
        self._file = kind(os.fsencode(self.uri))
        self._opener = os.getpid()
        self._offset = self._number = 0

    def close(self) -> None:
        """Closes the file, if it is open."""
        file, self._file = self._file, None
        if isinstance(file, _core.RecordWriter):
            file.close()

    def reset(self) -> None:
        """Goes back to the start. For a writer, that empties the file."""
        self.open()

    def write(self, buf: Buffer) -> None:
        """Appends a record."""
        self._writer().write(_as_bytes(buf))

    def read(self) -> bytes | None:
        """The next record, or None at the end of the file."""
        reader = self._reader()
        if self._offset == reader.size:
            return None
        record, self._offset = reader.read(self._offset, self._number)
        if self._number != _UNKNOWN:
            self._number += 1
        return record

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise TypeError(f"cannot pickle the open writer of '{self.uri}'")
        return vars(self) | {"_file": self.is_open}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _file=None)
        if state["_file"]:
            self._file = _core.RecordReader(os.fsencode(self.uri))

    def _reader(self) -> _core.RecordReader:
        if not isinstance(self._file, _core.RecordReader):
            raise ValueError(f"'{self.uri}' is not open for reading")
        return self._file

    def _writer(self) -> _core.RecordWriter:
        if not isinstance(self._file, _core.RecordWriter):
            raise ValueError(f"'{self.uri}' is not open for writing")
        if os.getpid() != self._opener:
            raise RuntimeError(f"only the process that opened '{self.uri}' may write to it")
        return self._file


class MXIndexedRecordIO(MXRecordIO):
    """A RecordIO file with an index, by which records are found from their keys.

    `keys` lists those in the index's order, and `idx` maps each to its record's offset. Any number
    of threads may call `read_idx` at once.
    """

    _index_file: BinaryIO | None = None

    def __init__(
        self, idx_path: FilePath, uri: FilePath, flag: str, key_type: Callable[[Any], Any] = int
    ) -> None:
        self.idx_path = os.fspath(idx_path)
        self.key_type = key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        """Opens both files at their start. For a writer, that empties them."""
        super().open()
        self.keys: list[Any] = []
        self.idx: dict[Any, int] = {}
        self._line_that_repeats: dict[Any, int] = {}
        if self.writable:
            self._index_file = open(self.idx_path, "wb")  # noqa: SIM115
        else:
            self._read_index()

    def close(self) -> None:
        """Closes both files, if they are open."""
        index_file, self._index_file = self._index_file, None
        try:
            super().close()
        finally:
            if index_file is not None:
                index_file.close()

    def seek(self, idx: Any) -> None:
        """Makes the record with this key the next that `read` gives."""
        self._reader()
        self._offset, self._number = self._offset_of(idx), _UNKNOWN

    def tell(self) -> int:
        """The offset of the next record to be written or read."""
        return self._writer().size if self.writable else self._offset

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key. `read` goes on after it."""
        reader, offset = self._reader(), self._offset_of(idx)
        try:
            record, self._offset = reader.read(offset, _UNKNOWN)
        except MXNetError as error:
            raise MXNetError(f"key {idx} of '{self.idx_path}': {error}") from None
        self._number = _UNKNOWN
        return record

    def write_idx(self, idx: Any, buf: Buffer) -> None:
        """Appends a record under a new key."""
        offset, key = self._writer().size, self.key_type(idx)
        text = str(key)
        if not text or not text.isprintable() or text != text.strip(' ",;|'):
            raise ValueError(f"a line of an index cannot hold the key {key!r}")
        if key in self.idx:
            raise ValueError(f"'{self.idx_path}' already has the key {key!r}")
        self.write(buf)
        assert self._index_file is not None
        self._index_file.write(f"{text}\t{offset}\n".encode())
        self._index_file.flush()  # A forked child would write again whatever was held back.
        self.idx[key] = offset
        self.keys.append(key)

    def __del__(self) -> None:
        if self._index_file is not None:
            self._index_file.close()

    def _read_index(self) -> None:
        for text, offset, line in self._reader().read_index(os.fsencode(self.idx_path)):
            try:
                key = self.key_type(text.decode())
            except ValueError as error:
                raise MXNetError(
                    f"'{self.idx_path}', line {line}: the key does not fit key_type: {error}"
                ) from None
            if self.idx.setdefault(key, offset) != offset:
                self._line_that_repeats[key] = line
            self.keys.append(key)

    def _offset_of(self, key: Any) -> int:
        if key in self._line_that_repeats:
            raise MXNetError(
                f"'{self.idx_path}', line {self._line_that_repeats[key]}: an earlier line gives "
                f"the key {key} to another record"
            )
        return self.idx[key]


class IRHeader(NamedTuple):
    """What an image record holds beside its image.

    `label` is a number, and then `flag` is 0, or else an array of `flag` numbers. The ids are the
    user's own.
    """

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: tuple[int, Any, int, int], s: Buffer) -> bytes:
    """Makes an image record of a header and any bytes. The header's `flag` is worked out."""
    _, label, first_id, second_id = header
    labels = np.asarray(label, "<f4")
    if label is None or labels.size == 0:
        raise ValueError(f"a record needs at least one label, got {label!r}")
    count, single, listed = (labels.size, 0, labels.tobytes()) if labels.ndim else (0, labels, b"")
    try:
        return _HEADER.pack(count, single, first_id, second_id) + listed + _as_bytes(s)
    except struct.error:
        raise ValueError(
            f"a record's ids are integers from 0 to 2**64 - 1, got {first_id!r} and {second_id!r}"
        ) from None


def unpack(s: Buffer) -> tuple[IRHeader, bytes]:
    """The header and the bytes that `pack` was given."""
    has_list, labels, first_id, second_id, rest = _core.parse_image_record(_as_bytes(s))
    flag, label = (len(labels), np.array(labels, np.float32)) if has_list else (0, labels[0])
    return IRHeader(flag, label, first_id, second_id), rest


def pack_img(
    header: tuple[int, Any, int, int], img: ArrayLike, quality: int = 95, img_fmt: str = ".jpg"
) -> bytes:
    """Encodes an image, which is grey, BGR or BGRA, and packs it.

    `img_fmt` is ".jpg" or ".png". `quality` is from 0 to 100 for the first, and the level of
    compression for the second.
    """
    values = np.asarray(img)
    if values.ndim not in (2, 3):
        raise ValueError(f"an image has a height, a width and perhaps channels, got {values.shape}")
    if values.dtype != np.uint8:
        if np.isnan(values).any():
            raise ValueError("the image holds NaN")
        if values.dtype.kind in "iu" and values.size and (values.min() < 0 or values.max() > 255):
            raise ValueError(f"pixels are from 0 to 255, got {values.min()} to {values.max()}")
        values = np.rint(values.clip(0, 255)).astype(np.uint8)
    rgb = _codecs.swap_red_and_blue(np.atleast_3d(values))
    return pack(header, _codecs.encode(rgb, img_fmt, quality))


def unpack_img(s: Buffer, iscolor: int = -1) -> tuple[IRHeader, _codecs.Pixels]:
    """The header, and the decoded image: BGR, or grey with no axis for channels.

    `iscolor` is 1 for colour or 0 for grey. With -1 the image is as stored, and is not turned as
    its EXIF orientation says.
    """
    if iscolor not in (-1, 0, 1):
        raise ValueError(f"iscolor must be -1, 0 or 1, got {iscolor!r}")
    header, file = unpack(s)
    try:
        pixels = _codecs.decode(file, {-1: 0, 0: 1, 1: 3}[iscolor], upright=iscolor != -1)
    except MXNetError as error:
        raise MXNetError(f"the record with id {header.id}: {error}") from None
    bgr = _codecs.swap_red_and_blue(pixels)
    return header, bgr[..., 0] if bgr.shape[2] == 1 else bgr


def _as_bytes(data: Buffer) -> bytes:
    return data if isinstance(data, bytes) else memoryview(data).tobytes()
