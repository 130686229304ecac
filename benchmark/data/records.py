"""ImageRecordIter, under Plait or MXNet."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import AREAS, ASPECT_RATIOS, BATCH_SIZE, DEVIATION, MEAN, RESIZED_SIDE, SIDE, Pipeline

_TRAINING = {
    "shuffle": True,
    "rand_mirror": True,
    "random_resized_crop": True,
    "min_random_area": AREAS[0],
    "max_random_area": AREAS[1],
    "min_aspect_ratio": ASPECT_RATIOS[0],
    "max_aspect_ratio": ASPECT_RATIOS[1],
}


class RecordPipeline(Pipeline):
    def __init__(self, package: str, path: str, training: bool, **tuning: object) -> None:
        self._mx = importlib.import_module(package)
        self._options = {
            "path_imgrec": path,
            "path_imgidx": str(Path(path).with_suffix(".idx")),
            "data_shape": (3, SIDE, SIDE),
            "batch_size": BATCH_SIZE,
            "verbose": False,
            **tuning,
            **dict(zip(("mean_r", "mean_g", "mean_b"), MEAN, strict=True)),
            **dict(zip(("std_r", "std_g", "std_b"), DEVIATION, strict=True)),
            **(_TRAINING if training else {"resize": RESIZED_SIDE}),
        }
        self.reopen()

    def reopen(self) -> None:
        self._batches = self._mx.io.ImageRecordIter(**self._options)

    def epoch(self) -> Iterator[Any]:
        self._batches.reset()
        for batch in self._batches:
            batch.data[0].wait_to_read()
            yield batch.data[0]
        self._mx.nd.waitall()  # What is read ahead for the next turn is paid for in this one.

    def to_numpy(self, batch: Any) -> Any:
        return batch.asnumpy()
