import gzip
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "read_strips.py"


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)


def write_idx(path, values):
    header = struct.pack(f">3sB{values.ndim}I", b"\0\0\x08", values.ndim, *values.shape)
    path.write_bytes(gzip.compress(header + values.astype(np.uint8).tobytes(), 1))


def test_it_learns_to_read_bars_by_their_height(tmp_path, rng):
    for part, count in [("train", 900), ("t10k", 200)]:
        labels = rng.integers(0, 4, count)
        images = rng.integers(0, 30, (count, 28, 28))
        for image, label in zip(images, labels, strict=True):
            image[7 * label : 7 * label + 7, 6:22] = 255
        write_idx(tmp_path / f"{part}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte.gz", labels)

    result = run(tmp_path, "--hidden=8", "--batch=8", "--epochs=3", "--rate=0.01")
    assert result.returncode == 0, result.stderr
    errors = list(map(float, re.findall(r"label error ([\d.]+)%", result.stdout)))
    assert errors[0] > 70
    assert errors[-1] < 5


def test_a_missing_file_is_named(tmp_path):
    result = run(tmp_path)
    assert result.returncode == 2
    assert "train-images-idx3-ubyte" in result.stderr
