"""The real models in the shared data folder: what to feed them, and what MXNet 1.9.1 answers.

`scripts/record_samples.py` records the answers.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
RECORDING = Path(__file__).with_name("sample_outputs.npz")

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Checkpoint:
    """A trained model."""

    name: str
    shapes: dict[str, Shape]
    bounds: tuple[float, float] = (-1, 1)
    whole_numbers: bool = False

    @property
    def prefix(self) -> Path:
        return SHARED_DATA / "checkpoints" / self.name

    @property
    def graph(self) -> Path:
        return Path(f"{self.prefix}-symbol.json")

    @property
    def params(self) -> Path:
        return Path(f"{self.prefix}-0000.params")

    def inputs(self) -> dict[str, np.ndarray]:
        """The same float32 arrays every time. Labels are zeros."""
        random = np.random.RandomState(0)  # Unlike a Generator's, its stream never changes.
        data = random.uniform(*self.bounds, self.shapes["data"])
        arrays = {name: np.zeros(shape, np.float32) for name, shape in self.shapes.items()}
        return arrays | {"data": (np.floor(data) if self.whole_numbers else data).astype("float32")}

    def recorded_outputs(self) -> list[np.ndarray]:
        """What MXNet gives for `inputs()`, in the order of the graph's heads."""
        with np.load(RECORDING) as recording:
            return [recording[key] for key in recording if key.startswith(f"{self.name}:")]


CHECKPOINTS = [
    Checkpoint("mtcnn-det1", {"data": (1, 3, 12, 12)}),
    Checkpoint("mtcnn-det2", {"data": (1, 3, 24, 24)}),
    Checkpoint("mtcnn-det3", {"data": (1, 3, 48, 48)}),
    Checkpoint("mtcnn-det4", {"data": (1, 15, 24, 24)}),
    Checkpoint("mobileface-id-v1", {"data": (1, 1, 100, 100)}, (0, 1)),
    Checkpoint("mobileface-id-v3", {"data": (1, 3, 112, 112)}, (0, 255)),
    Checkpoint("lffd-plate-small", {"data": (1, 3, 480, 640)}, (0, 255)),
    Checkpoint("linreg", {"data": (1, 2)}),
    Checkpoint("mnist-mlp", {"data": (1, 1, 28, 28)}, (0, 0.2)),
    Checkpoint("gluon-mlp", {"data": (1, 784)}, (0, 1)),
    Checkpoint("go-tiny", {"data": (1, 2), "softmax_label": (1, 2)}, (0, 2), True),
    Checkpoint("deepfm", {"data": (1, 34)}, (1000, 3816), True),
]


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, as a share of the largest expected magnitude."""
    assert actual.shape == expected.shape, f"got {actual.shape}, expected {expected.shape}"
    return float(np.abs(actual - expected).max() / np.abs(expected).max())
