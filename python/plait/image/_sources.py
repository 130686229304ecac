"""Where an `ImageIter` finds its examples."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from .. import ndarray as nd
from .._files import FilePath
from .._image_lists import ListedImage
from ..base import MXNetError
from ..context import cpu
from ..recordio import IRHeader, MXRecordIO, unpack


class Source(Protocol):
    def __len__(self) -> int: ...

    def read(self, index: int) -> tuple[Any, bytes]:
        """An example's labels and its encoded image."""

    def name(self, index: int) -> str:
        """Says in a message where the example is."""


class Files:
    """Images in files of their own."""

    def __init__(
        self,
        images: Sequence[ListedImage],
        list_path: FilePath | None,
        read_file: Callable[[str], bytes],
    ) -> None:
        self._images = images
        self._list_path = list_path
        self._read_file = read_file

    def __len__(self) -> int:
        return len(self._images)

    def read(self, index: int) -> tuple[Any, bytes]:
        image = self._images[index]
        return _labels(image), self._read_file(image.path)

    def name(self, index: int) -> str:
        image = self._images[index]
        place = f"'{self._list_path}', line {image.line}: " if image.line else ""
        return f"{place}'{image.path}'"


class Records:
    """The records that the index lists, or with no index all that are in the file."""

    def __init__(self, path: FilePath, index_path: FilePath | None) -> None:
        self._file = MXRecordIO(path, "r")
        reader = self._file._reader()
        self._keys: list[str] | None = None
        if index_path:
            entries = reader.read_index(os.fsencode(index_path))
            self._keys = [os.fsdecode(key) for key, _, _ in entries]
            self._offsets = [offset for _, offset, _ in entries]
        else:
            self._offsets = reader.scan()

    def __len__(self) -> int:
        return len(self._offsets)

    def read(self, index: int) -> tuple[Any, bytes]:
        header, image = self._unpack(index)
        return header.label, image

    def name(self, index: int) -> str:
        record = f"record {index}" if self._keys is None else f"key {self._keys[index]}"
        return f"'{self._file.uri}', {record} at byte {self._offsets[index]}"

    def key(self, index: int) -> str:
        """With no index, it is the id in the record's header."""
        return str(self._unpack(index)[0].id) if self._keys is None else self._keys[index]

    def _unpack(self, index: int) -> tuple[IRHeader, bytes]:
        return unpack(self._file._reader().read(self._offsets[index], -1)[0])


class ListedRecords:
    """The records whose keys are a list's ids, with the list's labels."""

    def __init__(self, records: Records, images: Sequence[ListedImage]) -> None:
        self._records = records
        self._images = images
        by_key: dict[str, list[int]] = {}
        for index in range(len(records)):
            with blaming(records, index):
                by_key.setdefault(records.key(index), []).append(index)
        self._indices = []
        for image in images:
            if len(found := by_key.get(str(image.id), [])) != 1:
                raise MXNetError(
                    f"the list gives '{image.path}' the id {image.id}, which {len(found)} records "
                    f"of '{records._file.uri}' have"
                )
            self._indices += found

    def __len__(self) -> int:
        return len(self._images)

    def read(self, index: int) -> tuple[Any, bytes]:
        return _labels(self._images[index]), self._records.read(self._indices[index])[1]

    def name(self, index: int) -> str:
        return self._records.name(self._indices[index])


@contextlib.contextmanager
def blaming(source: Source, index: int) -> Iterator[None]:
    """Has an error name the example."""
    try:
        yield
    except MXNetError as error:
        # The reader of records has named the place already.
        cause = re.sub(r"^'.*?', the record at byte \d+: ", "", str(error))
        raise MXNetError(f"{source.name(index)}: {cause}") from None


def from_rows(rows: Iterable[Sequence[Any]]) -> list[ListedImage]:
    """Each row is labels, or a list of them, and then a path. The ids count from 1."""
    return [
        ListedImage(number, tuple(np.ravel(labels).astype(float)), os.fspath(path))
        for number, (*labels, path) in enumerate(rows, 1)
    ]


def _labels(image: ListedImage) -> nd.NDArray:
    return nd.array(image.labels, cpu(), "float64")
