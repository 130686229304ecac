"""Holds the steps of one library for the `sequence` suite, and times them."""

import importlib
import pkgutil
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..sequence import Step

# The second step is the first to show what an update has done.
_CHECKED_STEPS = 2


class StepRunner:
    def __init__(self, library: str) -> None:
        module = importlib.import_module(library)
        self._wait = module.nd.waitall if library == "plait" else lambda: None
        self._steps: dict[str, Step] = {}

    def load(self, name: str, maker: str, options: Mapping[str, object], file: str) -> None:
        """Makes a step, and saves the results of its first calls."""
        step = self._steps[name] = pkgutil.resolve_name(maker)(**options)
        np.savez(file, *(_copy(result) for _ in range(_CHECKED_STEPS) for result in step()))

    def unload(self) -> None:
        self._steps.clear()

    def milliseconds_per_step(self, name: str, steps: int) -> float:
        step = self._steps[name]
        start = time.perf_counter()
        for _ in range(steps):
            step()
        self._wait()
        return (time.perf_counter() - start) * 1e3 / steps


def _copy(array: Any) -> np.ndarray:
    if hasattr(array, "asnumpy"):
        return array.asnumpy()
    return np.array(array.detach().numpy() if hasattr(array, "detach") else array)
