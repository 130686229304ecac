"""Makes and reads RecordIO files and images for tests."""

import struct

import numpy as np
from PIL import Image

from plait.recordio import MXRecordIO

MAGIC = struct.pack("<I", 0xCED7230A)


def part(payload, flag=0):
    return MAGIC + struct.pack("<I", flag << 29 | len(payload)) + payload + bytes(-len(payload) % 4)


def read_all(path):
    return list(iter(MXRecordIO(path, "r").read, None))


def picture(height, width, channels=3, phase=0):
    """Smooth enough for JPEG, and different in each channel."""
    y, x, c = np.mgrid[:height, :width, :channels]
    return (128 + 100 * np.sin(x / 15 + y / 20 + 2 * c + phase)).astype(np.uint8)


def save_pictures(root, names, height=20, width=30):
    """Each picture has its place in `names` as its phase."""
    for phase, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(height, width, phase=phase)).save(root / name)
