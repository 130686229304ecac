"""Times one call at a time. Each class runs in its own library's environment."""

import abc
import operator
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..harness import THREADS
from .table import OPERATORS, SIZES, Operator, Shape

_SECONDS_A_TURN = 0.04


class Timer(abc.ABC):
    def load(self, name: str, size: str, result_file: str) -> None:
        """Gets ready for an operator, and saves the result of one call."""
        sizes, op = SIZES[size], OPERATORS[name]
        rng = np.random.RandomState(0)  # The one generator that every NumPy has alike.
        inputs = {key: _draw(rng, key, shape) for key, shape in op.shapes(sizes).items()}
        scope = {key: self.from_numpy(x) for key, x in inputs.items()}
        scope |= {"iadd": operator.iadd, **sizes._asdict(), **self.modules}
        exec(self.statement(op), scope)
        np.save(result_file, self.to_numpy(scope.pop("result")))
        self._timer = timeit.Timer(self.statement(op), globals=scope)
        self._calls = 1
        for _ in range(2):
            self._calls = max(round(_SECONDS_A_TURN / self._seconds(min(self._calls, 100))), 2)

    def microseconds(self) -> float:
        self._seconds(1 + self._calls // 8)  # Wakes the threads and refills the caches.
        return self._seconds(self._calls) * 1e6

    def _seconds(self, calls: int) -> float:
        return self._timer.timeit(calls) / calls

    modules: dict[str, Any]

    @abc.abstractmethod
    def statement(self, op: Operator) -> str:
        """Code that ends once `result` is computed."""

    @abc.abstractmethod
    def from_numpy(self, x: np.ndarray) -> Any: ...

    @abc.abstractmethod
    def to_numpy(self, x: Any) -> np.ndarray: ...


def _draw(rng: np.random.RandomState, name: str, shape: Shape) -> np.ndarray:
    if name == "rows":
        return rng.randint(shape[0], size=shape)
    values = rng.uniform(0.5 if name == "p" else -2, 2, shape).astype(np.float32)
    return values > 0 if name == "mask" else values


class PlaitTimer(Timer):
    def __init__(self) -> None:
        from plait import nd

        self.modules = {"nd": nd}

    def statement(self, op):
        return f"result = {op.plait}; result.wait_to_read()"

    def from_numpy(self, x):
        return self.modules["nd"].array(x, dtype=x.dtype)

    def to_numpy(self, x):
        return x.asnumpy()


class TorchTimer(Timer):
    def __init__(self, channels_last: bool) -> None:
        import torch

        self.modules = {"torch": torch, "F": torch.nn.functional}
        self._channels_last = channels_last
        self._mode = torch.inference_mode()
        self._mode.__enter__()

    def statement(self, op):
        return f"result = {op.torch}"

    def from_numpy(self, x):
        torch = self.modules["torch"]
        moves = self._channels_last and x.ndim == 4
        layout = torch.channels_last if moves else torch.contiguous_format
        return torch.from_numpy(x).clone(memory_format=layout)

    def to_numpy(self, x):
        return x.numpy()


class CopyTimer:
    """Two ways to copy an array on every core. Each method returns microseconds."""

    _COPIES = 8

    def __init__(self, size: str) -> None:
        from plait import nd

        shape = (THREADS, SIZES[size].side ** 2 // THREADS)
        self._source, self._target = np.ones(shape, np.float32), np.ones(shape, np.float32)
        self._arrays = nd.ones(shape), nd.ones(shape)
        self._threads = ThreadPoolExecutor(THREADS)

    def by_memcpy(self) -> float:
        def copy(part: int) -> None:
            for _ in range(self._COPIES):
                np.copyto(self._target[part], self._source[part])

        start = time.perf_counter()
        list(self._threads.map(copy, range(THREADS)))
        return (time.perf_counter() - start) * 1e6 / self._COPIES

    def past_the_cache(self) -> float:
        """Plait's own copy, which is faster where `memcpy` reads the lines that it writes."""
        source, target = self._arrays
        seconds = timeit.timeit(lambda: source.copyto(target).wait_to_read(), number=self._COPIES)
        return seconds * 1e6 / self._COPIES
