"""Runs the C example, which is installed beside this file, on the demo's checkpoint."""

import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._checkpoint import params_path, symbol_path
from .._files import write_atomically
from ..context import Context
from . import DemoError

_PROGRAM = Path(__file__).with_name("classify")


def classify(image: NDArray[np.float32], prefix: Path, epoch: int, context: Context) -> str:
    """Saves an image beside the checkpoint, and returns what the program says of it."""
    picture = prefix.with_name("test-image.pgm")
    write_atomically(picture, b"P5 28 28 255\n" + np.rint(image * 255).astype(np.uint8).tobytes())
    gpu = [str(context.device_id)] if context.device_type == "gpu" else []
    command = [_PROGRAM, symbol_path(prefix), params_path(prefix, epoch), picture, *gpu]
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise DemoError(f"the C example ended with status {process.returncode}: {process.stderr}")
    return process.stdout.strip()
