"""Statistics of the values inside a network as it runs."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from typing import Any

from .executor import Executor
from .executor._access import watch
from .ndarray import NDArray

__all__ = ["Monitor"]


class Monitor:
    """Applies `stat_func` to the nodes' outputs and the variables, in one batch of each `interval`.

    `stat_func` gives an array or a list of them; by default, the root mean square. Only names that
    start with a match of `pattern` count. `sort` orders the results by name, and `monitor_all` adds
    the nodes' inputs. The other batches run at full speed.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], NDArray | list[NDArray]] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        if interval < 1:
            raise ValueError(f"interval must be at least 1, got {interval}")
        self.interval = interval
        self.stat_func = stat_func or _root_mean_square
        self.sort = sort
        self.monitor_all = monitor_all
        self.exes: list[Executor] = []
        self.step = 0
        self.activated = False
        self._pattern = re.compile(pattern)
        self._found: list[tuple[str, NDArray | list[NDArray]]] = []

    def install(self, exe: Executor) -> None:
        """Watches an executor, in place of any callback that it has."""
        watch(exe, self._measure, self.monitor_all, when=lambda: self.activated)
        if exe not in self.exes:
            self.exes.append(exe)

    def tic(self) -> None:
        """Call this before a batch's forward pass."""
        if self.step % self.interval == 0:
            self.activated, self._found = True, []
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call this after the batch. Returns the batch's number, name and text of each result."""
        if not self.activated:
            return []
        self.activated = False
        for exe in self.exes:
            for name, array in (exe.arg_dict | exe.aux_dict).items():
                self._measure(name, array)
        found, self._found = self._found, []
        if self.sort:
            found.sort(key=lambda pair: pair[0])
        return [(self.step, name, _as_text(stats)) for name, stats in found]

    def toc_print(self) -> None:
        """Logs what `toc` returns."""
        for result in self.toc():
            logging.info("Batch: %7d %-30s %s", *result)

    def _measure(self, name: str, array: NDArray) -> None:
        if self._pattern.match(name):
            self._found.append((name, self.stat_func(array)))


def _root_mean_square(x: NDArray) -> Any:
    return x.astype("float64").square().mean().sqrt().astype("float32")


def _as_text(stats: NDArray | list[NDArray]) -> str:
    arrays = stats if isinstance(stats, list) else [stats]
    return "".join(f"{x.asscalar() if x.size == 1 else x.asnumpy()!s}\t" for x in arrays)
