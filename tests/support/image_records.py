"""Images for the tests of `ImageRecordIter`, made and read by Pillow."""

import io

import numpy as np
from PIL import Image

import plait as mx


def encode(pixels, format="PNG", mode=None, **options):
    image, file = Image.fromarray(np.asarray(pixels, np.uint8)), io.BytesIO()
    image.convert(mode or image.mode).save(file, format, **options)
    return file.getvalue()


def decode(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3))


def ramp(height, width):
    """Red is the column, and green the row."""
    y, x = np.mgrid[:height, :width]
    return np.stack([x, y, np.full_like(x, 100)], axis=-1)


def open_records(path, batch_size=4, data_shape=(3, 4, 4), **options):
    return mx.io.ImageRecordIter(
        path_imgrec=path, batch_size=batch_size, data_shape=data_shape, **options
    )
