"""Additions so small that the time is all overhead. Runs in each library's own environment."""

import importlib
import operator
import timeit

import numpy as np

_ADDITIONS = 100_000
_FROM_NUMPY = {"plait": "nd.array", "torch": "tensor", "numpy": "array"}


class SmallArrays:
    """Each method returns microseconds per addition."""

    def __init__(self, package: str) -> None:
        self._array = operator.attrgetter(_FROM_NUMPY[package])(importlib.import_module(package))
        self._wait = "c.wait_to_read()" if package == "plait" else "pass"

    def add_and_wait(self) -> float:
        return self._time(f"for _ in loop: c = a + b; {self._wait}", (16,), expected=2)

    def add_many_then_wait(self) -> float:
        program = f"c = a\nfor _ in loop: c = c + b\n{self._wait}"
        return self._time(program, (2, 2), expected=_ADDITIONS + 1)

    def _time(self, program: str, shape: tuple[int, ...], expected: float) -> float:
        a, b = (self._array(np.ones(shape, np.float32)) for _ in range(2))
        results = []
        names = {"a": a, "b": b, "loop": range(_ADDITIONS), "results": results}
        seconds = timeit.timeit(f"{program}\nresults.append(c)", number=1, globals=names)
        (c,) = results
        np.testing.assert_equal(c.asnumpy() if hasattr(c, "asnumpy") else np.asarray(c), expected)
        return seconds / _ADDITIONS * 1e6
