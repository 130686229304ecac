"""The arrays through which a graph reads a CSR argument."""

from ...ndarray import zeros
from ...ndarray.sparse import CSRNDArray
from ...ndarray.sparse._parts import Parts


class Feed:
    """`arrays` hold the parts, with `room` for more entries than there are. So a graph is compiled
    again only for a batch that has more than any before."""

    def __init__(self, matrix: CSRNDArray, room: int) -> None:
        self.matrix = matrix
        self._held: Parts | None = None
        self._make_room(room)

    def _make_room(self, room: int) -> None:
        self.room, context = room, self.matrix.context
        self.arrays = [zeros(room, context, self.matrix._dtype)]
        self.arrays += [zeros(size, context, "int64") for size in (room, len(self.matrix) + 1)]

    def update(self) -> bool:
        """Takes the argument's present value. Returns whether that took new arrays."""
        parts = self.matrix._parts
        if parts is self._held:
            return False
        count = len(parts.data)
        if grows := count > self.room:
            self._make_room(count + count // 4)
        data, indices, indptr = self.arrays
        data[:count] = parts.data
        indices[:count], indices[count:] = parts.indices, -1
        indptr[:] = parts.indptr
        self._held = parts
        return grows
