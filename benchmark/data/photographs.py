"""JPEGs with the sizes of ImageNet's, and about as many bytes."""

import io
import itertools
from pathlib import Path

import numpy as np
from PIL import Image

import plait as mx

_SHAPES = [(375, 500), (333, 500), (500, 375), (375, 500)]
_DISTINCT = 32


def _field(rng: np.random.Generator, shape: tuple[int, int], falloff: float) -> np.ndarray:
    """Noise of unit deviation whose amplitude falls with frequency. In nature it goes as 1 / f."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    frequency[0, 0] = np.inf
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=shape)) / frequency**falloff, shape)
    return field / field.std()


def _photograph(rng: np.random.Generator, shape: tuple[int, int]) -> bytes:
    """Patches of colour with sharp edges, under a texture that is stronger in some than others."""
    patch = np.digitize(_field(rng, shape, 2), np.linspace(-1.5, 1.5, 7))
    texture = _field(rng, shape, 1) * rng.uniform(10, 50, 8)[patch]
    pixels = rng.uniform(60, 190, (8, 3))[patch] + texture[..., None]
    pixels += 8 * np.stack([_field(rng, shape, 1.3) for _ in range(3)], axis=-1)
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=93)
    return file.getvalue()


def make_photographs() -> list[bytes]:
    rng = np.random.default_rng(0)
    return [_photograph(rng, _SHAPES[i % len(_SHAPES)]) for i in range(_DISTINCT)]


def write_records(path: Path, photographs: list[bytes], count: int) -> None:
    writer = mx.recordio.MXIndexedRecordIO(str(path.with_suffix(".idx")), str(path), "w")
    for i, file in zip(range(count), itertools.cycle(photographs)):
        writer.write_idx(i, mx.recordio.pack(mx.recordio.IRHeader(0, i % 1000, i, 0), file))
    writer.close()


def write_files(folder: Path, photographs: list[bytes], count: int) -> None:
    folder.mkdir()
    for i, file in zip(range(count), itertools.cycle(photographs)):
        (folder / f"{i}.jpg").write_bytes(file)
