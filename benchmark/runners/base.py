"""What the suites ask of every system."""

import abc
import ctypes
import gc
import math
import re
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..networks import describe

LEARNING_RATE = 0.01
MOMENTUM = 0.9

# There are many batches, so that a step does not find its input in the cache.
_MAX_BATCHES = 32
_MAX_PIXELS = 1 << 26


def status_bytes(field: str) -> int:
    """A size that the kernel reports for this process."""
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10


class Workload(NamedTuple):
    """A step of training (feed, forward, backward, SGD with momentum) or of inference.

    Attributes:
        network, side: The arguments of `networks.describe`.
        precision: "float32"; "tf32", which lets products round their factors; or "float16", with
            BatchNorm's statistics, the softmax and the updates in float32.
    """

    network: str
    batch_size: int
    training: bool
    on_gpu: bool = False
    precision: str = "float32"
    side: int = 0

    @property
    def dtype(self) -> str:
        return "float16" if self.precision == "float16" else "float32"


class Runner(abc.ABC):
    """Runs a workload, from the same weights and on the same batches as every other system."""

    def load(self, *workload: object) -> None:
        """Gets ready for the workload with these fields."""
        self._settings = dict(vars(self))
        self.workload = Workload(*workload)
        self.network = describe(self.workload.network, self.workload.side)
        self.build()
        self._rng = np.random.RandomState(1)
        self._batches = []
        self._add_batches(1)

    def unload(self) -> None:
        """Drops all that the workload has added, and gives its memory back to the system."""
        self.__dict__ = self._settings
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)

    def first_outputs(self, steps: int) -> list[list[list[float]]]:
        """The probabilities in each step. All take one batch, on which learning shows most."""
        return [self.checked_step()[0] for _ in range(steps)]

    def checked_step(self) -> tuple[list[list[float]], float]:
        """The probabilities and the milliseconds of a step on the first batch."""
        milliseconds = self.milliseconds_per_step(1)
        return self.probabilities().tolist(), milliseconds

    def milliseconds_per_step(self, steps: int) -> float:
        """The mean time of a step. In inference each step waits for its answer."""
        self._add_batches(steps)
        # Wakes the threads and refills the caches after the other systems' turns. A step that is
        # long enough to be timed alone gains nothing by that.
        self._run(min(2, steps // 2))
        start = time.perf_counter()
        self._run(steps)
        return (time.perf_counter() - start) * 1e3 / steps

    def peak_bytes(self) -> int:
        """The most memory that this process has had resident."""
        # Not getrusage, whose peak starts from the parent's.
        return status_bytes("VmHWM")

    def _add_batches(self, steps: int) -> None:
        """Sees that the batches for so many steps wait on the device."""
        work = self.workload
        shape = (work.batch_size, *self.network.data.shape)
        while len(self._batches) < min(steps, _MAX_BATCHES, _MAX_PIXELS / math.prod(shape)):
            images = self._rng.uniform(-1, 1, shape).astype(work.dtype)
            labels = self._rng.randint(*self.network.layers[-1].shape, size=work.batch_size)
            self._batches.append(self.make_batch(images, labels))
        self.wait()

    def _run(self, steps: int) -> None:
        for step in range(steps):
            self.step(self._batches[step % len(self._batches)])
            if not self.workload.training or step == steps - 1:
                self.wait()

    @abc.abstractmethod
    def build(self) -> None:
        """Makes the system's form of `self.network`, and an optimizer if it is to train."""

    @abc.abstractmethod
    def make_batch(self, images: np.ndarray, labels: np.ndarray) -> object:
        """Converts a batch to the system's own arrays."""

    @abc.abstractmethod
    def step(self, batch: object) -> None:
        """Starts one step."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Returns when every step so far has finished."""

    @abc.abstractmethod
    def probabilities(self) -> np.ndarray:
        """The class probabilities of the latest step."""
