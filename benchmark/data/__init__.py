"""Image pipelines that do the same work under Plait, MXNet and PyTorch."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..runners.base import status_bytes

BATCH_SIZE = 64
SIDE, RESIZED_SIDE = 224, 256
AREAS, ASPECT_RATIOS = (0.08, 1.0), (3 / 4, 4 / 3)
MEAN, DEVIATION = (123.68, 116.78, 103.94), (58.39, 57.12, 57.38)


class Pipeline:
    """Gives normalised float32 batches with their channels first.

    For training they are shuffled, and each image is a random resized crop, mirrored at random.
    Otherwise each is resized and cropped at its centre.
    """

    def epoch(self) -> Iterator[Any]:
        """Yields each batch once its values are there."""
        raise NotImplementedError

    def to_numpy(self, batch: Any) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        """Ends any processes that it has started."""

    def microseconds_per_image(self) -> float:
        start = time.perf_counter()
        count = sum(batch.shape[0] for batch in self.epoch())
        return (time.perf_counter() - start) * 1e6 / count

    def statistics(self) -> list[float]:
        """The mean and the deviation of each channel, over an epoch."""
        samples = np.concatenate([self.to_numpy(b)[:, :, ::8, ::8].copy() for b in self.epoch()])
        return np.append(samples.mean((0, 2, 3)), samples.std((0, 2, 3))).tolist()

    def peak_bytes(self) -> int:
        return status_bytes("VmHWM")
