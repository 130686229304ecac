"""Loads and runs a checkpoint through one library's C predict API."""

import ctypes
import functools
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from .base import status_bytes
from .c_api import ApiError, Library, Predictor, elements


class PredictRunner:
    def __init__(self, library: str) -> None:
        # MXNet logs each load. Python's own errors still show.
        sys.stderr = os.fdopen(os.dup(2), "w")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        self._library = Library(library)
        self._predictor: Predictor | None = None

    def read(self, prefix: str, shape: list[int], highest: int) -> None:
        """Reads the files. The input is whole numbers up to `highest`, or with 0, fractions."""
        self._graph = Path(f"{prefix}-symbol.json").read_bytes()
        self._params = Path(f"{prefix}-0000.params").read_bytes()
        if hasattr(self._library, "MXSetIsNumpyShape"):  # MXNet must be told, for all its threads.
            mode = 2 if b'"is_np_shape"' in self._graph else 0
            self._library.MXSetIsNumpyShape(mode, ctypes.byref(ctypes.c_int()))
        rng = np.random.default_rng(0)
        data = rng.integers(0, highest + 1, shape) if highest else rng.uniform(-1, 1, shape)
        self._data = data.astype(np.float32)

    def load(self) -> None:
        if self._predictor:
            self._library.MXPredFree(self._predictor.handle)
        self._predictor = self._create()
        handle, library = self._predictor.handle, self._library.unchecked
        count = len(json.loads(self._graph)["heads"])
        self._outputs = [np.empty(self._predictor.shape(i), np.float32) for i in range(count)]
        self._calls = [
            functools.partial(library.MXPredSetInput, handle, b"data", *elements(self._data)),
            functools.partial(library.MXPredForward, handle),
            *(
                functools.partial(library.MXPredGetOutput, handle, i, *elements(output))
                for i, output in enumerate(self._outputs)
            ),
        ]

    def outputs(self) -> list[list[float]]:
        if any(call() != 0 for call in self._calls):
            raise ApiError(self._library.last_error())
        return [output.ravel().tolist() for output in self._outputs]

    def microseconds_per_prediction(self, count: int) -> float:
        """A prediction sets the input, runs a pass and copies out every output."""
        self._run(min(3, count))  # Wakes the threads after the other systems' turns.
        start = time.perf_counter()
        self._run(count)
        return (time.perf_counter() - start) * 1e6 / count

    def milliseconds_to_load(self, with_answer: bool) -> float:
        """From the files' bytes to a handle, and perhaps on to its first output."""
        start = time.perf_counter()
        with self._create() as predictor:
            if with_answer:
                predictor.forward(data=self._data).output()
            return (time.perf_counter() - start) * 1e3

    def bytes_to_load(self) -> tuple[int, int]:
        """How far loading, and then a prediction, raise the peak of resident memory."""
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = status_bytes("VmRSS")
        with self._create() as predictor:
            loaded = status_bytes("VmHWM")
            predictor.forward(data=self._data).output()
            return loaded - before, status_bytes("VmHWM") - before

    def _create(self) -> Predictor:
        return self._library.create(self._graph, self._params, {"data": self._data.shape})

    def _run(self, count: int) -> None:
        for _ in range(count):
            for call in self._calls:
                call()
