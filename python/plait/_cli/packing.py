"""From listed image files to a `.rec` file and its index."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from .. import _codecs, recordio
from .. import ndarray as nd
from .._image_lists import ListedImage, read_image
from .._network import printable
from ..base import MXNetError
from ..image import resize_short
from ..image._geometry import AREA, BILINEAR
from .images import centre_of
from .progress import ProgressBar

_DEFAULT_QUALITY = {".jpg": 95, ".png": 9}
_AHEAD_PER_THREAD = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass
class Conversion:
    """What happens to each file. One that nothing changes keeps its bytes."""

    is_unchecked: bool = False
    is_grey: bool = False
    center_crop: bool = False
    shorter_side: int = 0
    encoding: str | None = None
    quality: int | None = None

    def apply(self, file: bytes) -> bytes:
        if self.is_unchecked:
            return file
        pixels = _codecs.decode(file, 1 if self.is_grey else 0)
        shape = pixels.shape
        pixels = self._resized(centre_of(pixels, 1, 1) if self.center_crop else pixels)
        if pixels.shape == shape and not (self.encoding or self.quality or self.is_grey):
            return file
        encoding = self.encoding or ".jpg"
        return _codecs.encode(pixels, encoding, self.quality or _DEFAULT_QUALITY[encoding])

    def _resized(self, pixels: _codecs.Pixels) -> _codecs.Pixels:
        side = min(pixels.shape[:2])
        if self.shorter_side in (0, side):
            return pixels
        method = AREA if self.shorter_side < side else BILINEAR
        return resize_short(nd.array(pixels, dtype=np.uint8), self.shorter_side, method).asnumpy()


@dataclass
class Packer:
    root: str
    conversion: Conversion
    lists_single_labels: bool
    threads: int

    def pack(self, images: Sequence[ListedImage], name: str, target: Path) -> list[ListedImage]:
        """Writes `target` with .rec and .idx added. Reports each bad image, and returns the rest.

        `name` is what the user knows the files by.
        """
        packed = []
        with (
            recordio.MXIndexedRecordIO(f"{target}.idx", f"{target}.rec", "w") as writer,
            ProgressBar(f"{name}.rec", len(images), "images") as progress,
            closing(_ahead(self._record, images, self.threads)) as records,
        ):
            for image, record in zip(images, records, strict=True):
                if isinstance(fault := record.exception(), MXNetError):
                    place = "" if image.line is None else f"'{name}.lst', line {image.line}: "
                    path = printable(os.path.join(self.root, image.path))
                    progress.note(f"{place}'{path}': {fault}")
                else:
                    writer.write_idx(image.id, record.result())
                    packed.append(image)
                progress.advance()
        return packed

    def _record(self, image: ListedImage) -> bytes:
        is_list = self.lists_single_labels or len(image.labels) > 1
        header = recordio.IRHeader(0, image.labels if is_list else image.labels[0], image.id, 0)
        return recordio.pack(header, self.conversion.apply(read_image(self.root, image.path)))


def _ahead(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Generator[Future[_Result], None, None]:
    """The work on each item, in order. Only a few results wait in memory."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads * _AHEAD_PER_THREAD:
                yield pending.popleft()
        yield from pending
    finally:
        pool.shutdown(cancel_futures=True)
