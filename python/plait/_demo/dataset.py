"""Finds and loads Fashion-MNIST."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base import MXNetError
from ..io._idx import read_idx
from . import DemoError
from .download import fill_cache

CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")

_IMAGE_SIZE = (28, 28)


class Examples(NamedTuple):
    """Images of shape (count, 1, 28, 28) with values from 0 to 1, and their class numbers."""

    images: NDArray[np.float32]
    labels: NDArray[np.uint8]


def find_folder() -> Path:
    """The system's copy of the data set if there is one, or else a downloaded copy."""
    return DEBIAN_FOLDER if DEBIAN_FOLDER.is_dir() else fill_cache()


def load(folder: Path, part: str) -> Examples:
    """Loads the training examples, the part named "train", or the test examples, "t10k"."""
    images_path = _find_file(folder, f"{part}-images-idx3-ubyte")
    labels_path = _find_file(folder, f"{part}-labels-idx1-ubyte")
    try:
        images, labels = read_idx(images_path, ndim=3), read_idx(labels_path, ndim=1)
    except MXNetError as error:
        raise DemoError(str(error)) from None
    if images.size == 0 or images.shape[1:] != _IMAGE_SIZE:
        raise DemoError(f"{images_path} should hold 28x28 images, but has shape {images.shape}")
    if len(labels) != len(images):
        raise DemoError(
            f"{labels_path} has {len(labels):,} labels for the {len(images):,} images"
            f" in {images_path.name}"
        )
    if labels.max() >= len(CLASSES):
        raise DemoError(f"{labels_path} has the label {labels.max()}, but classes run from 0 to 9")
    return Examples(np.divide(images[:, None], 255, dtype=np.float32), labels)


def _find_file(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.is_file():
            return path
    raise DemoError(f"{folder / name} is missing, with or without .gz")
