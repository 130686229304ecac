"""What the suite asks of every system."""

import abc
import time
from pathlib import Path

import numpy as np

BATCH_SIZE = 64
IMAGE_SHAPE = (1, 28, 28)
LEARNING_RATE = 0.01
MOMENTUM = 0.9


class Trainer(abc.ABC):
    """Trains one network on the batches, and from the weights, that the suite has saved."""

    def load(self, network: str, folder: str) -> None:
        """Gets ready to train `network` from the files in `folder`."""
        self.build(network, Path(folder), dict(np.load(Path(folder, "weights.npz"))))
        with np.load(Path(folder, "batches.npz")) as saved:
            self._batches = list(map(self.make_batch, saved["images"], saved["labels"]))

    def probabilities_after(self, steps: int) -> list[list[float]]:
        """Trains, and returns the network's output in the last step."""
        self._train(steps)
        return self.probabilities().tolist()

    def milliseconds_per_step(self, steps: int) -> float:
        """Trains, and returns the mean time of a step."""
        self._train(2)  # Wakes the threads and refills the caches after the other systems' turns.
        start = time.perf_counter()
        self._train(steps)
        return (time.perf_counter() - start) * 1e3 / steps

    def _train(self, steps: int) -> None:
        for step in range(steps):
            self.step(self._batches[step % len(self._batches)])
        self.wait()

    @abc.abstractmethod
    def build(self, network: str, folder: Path, weights: dict[str, np.ndarray]) -> None:
        """Makes the network and its optimizer."""

    @abc.abstractmethod
    def make_batch(self, images: np.ndarray, labels: np.ndarray) -> object:
        """Converts a batch to the system's own arrays."""

    @abc.abstractmethod
    def step(self, batch: object) -> None:
        """Feeds a batch and runs forward, backward and the update."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Returns when every step so far has finished."""

    @abc.abstractmethod
    def probabilities(self) -> np.ndarray:
        """The class probabilities of the latest step."""
