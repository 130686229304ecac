"""Where a call of `fit` has got to."""

from collections.abc import Iterable

from ..io import DataBatch, DataIter


class Run:
    """Counts epochs and batches. A subclass saves checkpoints at these moments.

    Attributes:
        epoch, nbatch: The numbers of the batch that is to be trained on next.
    """

    def __init__(self, data: DataIter, begin_epoch: int) -> None:
        self._data = data
        self.epoch = begin_epoch
        self.nbatch = 0

    def batches(self) -> Iterable[DataBatch]:
        """Those that are left in this epoch."""
        return self._data

    def end_batch(self) -> None:
        """Follows the callbacks of each batch but an epoch's last."""
        self.nbatch += 1

    def end_epoch(self) -> None:
        self._data.reset()
        self.epoch += 1
        self.nbatch = 0
