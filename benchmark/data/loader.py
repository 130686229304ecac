"""A PyTorch DataLoader over a folder of files, with Pillow."""

import math
import random
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from . import AREAS, ASPECT_RATIOS, BATCH_SIZE, DEVIATION, MEAN, RESIZED_SIDE, SIDE, Pipeline

_Box = tuple[float, float, float, float]


def _centre(width: int, height: int) -> _Box:
    side = min(width, height) * SIDE / RESIZED_SIDE
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def _random_box(width: int, height: int) -> _Box:
    for _ in range(10):
        area, ratio = random.uniform(*AREAS) * width * height, random.uniform(*ASPECT_RATIOS)
        across, down = math.sqrt(area * ratio), math.sqrt(area / ratio)
        if across <= width and down <= height:
            left, top = random.uniform(0, width - across), random.uniform(0, height - down)
            return left, top, left + across, top + down
    return _centre(width, height)


class _Folder(torch.utils.data.Dataset):
    """Crops and resizes in one call, and sends bytes, as that is quicker than the usual steps."""

    def __init__(self, folder: str, training: bool) -> None:
        self._paths = sorted(Path(folder).iterdir())
        self._training = training

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with Image.open(self._paths[index]) as file:
            box = (_random_box if self._training else _centre)(*file.size)
            image = file.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)
        if self._training and random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return torch.from_numpy(np.array(image)).permute(2, 0, 1), index


class LoaderPipeline(Pipeline):
    def __init__(self, folder: str, training: bool, workers: int) -> None:
        torch.set_num_threads(1)  # The cores are the workers'.
        warnings.filterwarnings("ignore", "This DataLoader will create")
        self._loader = torch.utils.data.DataLoader(
            _Folder(folder, training),
            BATCH_SIZE,
            shuffle=training,
            num_workers=workers,
            persistent_workers=True,
        )
        self._mean, self._deviation = torch.tensor([MEAN, DEVIATION])[..., None, None]

    def epoch(self) -> Iterator[Any]:
        for images, _ in self._loader:
            yield images.float().sub_(self._mean).div_(self._deviation)

    def to_numpy(self, batch: Any) -> Any:
        return batch.numpy()

    def close(self) -> None:
        del self._loader
