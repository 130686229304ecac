"""Sharing memory with other libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from ..context import Context, cpu

if TYPE_CHECKING:
    from .ndarray import NDArray

__all__ = ["from_dlpack", "to_dlpack_for_read", "to_dlpack_for_write"]

# DLPack's numbers for two kinds of device, and for CUDA's default stream.
_HOST, _CUDA = 1, 2
_DEFAULT_STREAM = 1


class Lendable(_core.ArrayBase):
    """The members of an array that lend its memory."""

    __slots__ = ()

    def to_dlpack_for_read(self) -> Any:
        """Waits for pending writes, and gives a DLPack capsule of the same memory."""
        self.wait_to_read()
        return _core.to_dlpack(self, False, False)

    def to_dlpack_for_write(self) -> Any:
        """Waits for pending reads and writes, and gives a DLPack capsule of the same memory."""
        return self.__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        code, device_id = self._device
        return (_CUDA, device_id) if Context.devtype2str[code] == "gpu" else (_HOST, 0)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Waits until all work on the array is done, so any `stream` may use it at once."""
        moves = dl_device is not None and tuple(dl_device) != self.__dlpack_device__()
        if moves and (copy is False or dl_device != (_HOST, 0)):
            raise BufferError(f"cannot share an array with DLPack's device {dl_device}")
        lent: _core.ArrayBase = self
        if moves or copy:
            lent = _core.copy_to(self, self._dtype, cpu()._device if moves else self._device)
        lent.wait_to_write()
        versioned = max_version is not None and max_version[0] >= 1
        return _core.to_dlpack(lent, versioned, lent is not self)


def to_dlpack_for_read(data: NDArray) -> Any:
    """Waits for pending writes, and gives a DLPack capsule of the array's memory."""
    return data.to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """Waits for pending reads and writes, and gives a DLPack capsule of the array's memory."""
    return data.to_dlpack_for_write()


def from_dlpack(dlpack: Any) -> NDArray:
    """An array over the memory of a DLPack capsule, or of an object that has `__dlpack__`.

    The memory must be contiguous. If it is marked read-only, the array is a copy.
    """
    if not hasattr(dlpack, "__dlpack__"):
        return _core.from_dlpack(dlpack)
    stream = {"stream": _DEFAULT_STREAM} if dlpack.__dlpack_device__()[0] == _CUDA else {}
    try:
        capsule = dlpack.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # The library is older than that version.
        capsule = dlpack.__dlpack__(**stream)
    return _core.from_dlpack(capsule)
