"""A small data set in the files of Fashion-MNIST."""

import gzip
import struct

import numpy as np


def idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_data_set(folder):
    """Noisy images whose class is the position of a bright bar. The test part is gzipped."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for part, count, suffix, pack in [
        ("train", 640, "", bytes),
        ("t10k", 70, ".gz", gzip.compress),
    ]:
        labels = rng.integers(10, size=count)
        images = rng.integers(100, size=(count, 28, 28))
        images[np.arange(count), 4 + 2 * labels] = 255
        (folder / f"{part}-images-idx3-ubyte{suffix}").write_bytes(pack(idx(images)))
        (folder / f"{part}-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(labels)))
    return folder
