"""The functions that steer a beam search, as the core calls them."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Prefix = tuple[int, list[int]]
Restrict = Callable[[list[Prefix], int], Iterable[Iterable[int]] | None]
Stop = Callable[[int, list[int], list[float]], bool]
Rescore = Callable[[int, list[int], list[float]], float | None]
Observer = Callable[[str, int], bool | None]


class Hooks:
    def __init__(
        self,
        restrict: Restrict | None,
        stop: Stop | None,
        rescore: Rescore | None,
        observers: Sequence[Observer],
    ) -> None:
        given = {"restrict": restrict, "stop": stop, "rescore": rescore}
        self._hooks: dict[str, Callable[..., Any]] = {
            name: hook for name, hook in given.items() if hook is not None
        }
        self._observers = list(observers)
        for name, hook in [*self._hooks.items(), *(("an observer", o) for o in self._observers)]:
            if not callable(hook):
                raise TypeError(f"[generate] {name} must be a function, got {hook!r}")

    def __bool__(self) -> bool:
        return bool(self._hooks or self._observers)

    def has(self, name: str) -> bool:
        return bool(self._observers) if name == "observe" else name in self._hooks

    def restrict(self, prefixes: list[Prefix], step: int) -> list[list[int]] | None:
        allowed = self._hooks["restrict"](prefixes, step)
        return None if allowed is None else [array("q", list(row)).tolist() for row in allowed]

    def stop(self, source: int, tokens: list[int], scores: list[float]) -> bool:
        return bool(self._hooks["stop"](source, tokens, scores))

    def rescore(self, source: int, tokens: list[int], scores: list[float]) -> float | None:
        score = self._hooks["rescore"](source, tokens, scores)
        return None if score is None else float(score)

    def observe(self, has_ended: bool, step: int) -> bool:
        cancels = [observer("end" if has_ended else "start", step) for observer in self._observers]
        return any(cancels)
