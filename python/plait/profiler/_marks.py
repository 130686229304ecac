"""A program's own entries in the trace."""

from __future__ import annotations

import threading
import time

from ._recording import Reading, Span, recording


class Domain:
    """A category for marks."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name

    def new_task(self, name: str) -> Task:
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        return Frame(self, name)

    def new_counter(self, name: str, value: float | None = None) -> Counter:
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        return Marker(self, name)


class _Mark:
    def __init__(self, domain: Domain, name: str) -> None:
        self.name, self._category = name, domain.name

    def __str__(self) -> str:
        return self.name

    def _record(self, start: int, end: int) -> None:
        if recording.is_on:
            thread = threading.get_native_id()
            recording.spans.append(Span(self._category, self.name, thread, start, end))


class Task(_Mark):
    """A stretch of the calling thread's time, from `start` to `stop`."""

    _started: int | None = None

    def start(self) -> None:
        self._started = time.monotonic_ns()

    def stop(self) -> None:
        if self._started is None:
            raise RuntimeError(f"{self.name!r} was stopped without being started")
        self._record(self._started, time.monotonic_ns())
        self._started = None


class Frame(Task):
    """A stretch that recurs, such as a training step."""


class Event(Task):
    """A stretch that belongs to no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Marker(_Mark):
    """An instant."""

    def mark(self, scope: str = "process") -> None:
        now = time.monotonic_ns()
        self._record(now, now)


class Counter(_Mark):
    """A number that the trace plots over time."""

    def __init__(self, domain: Domain, name: str, value: float | None = None) -> None:
        super().__init__(domain, name)
        self._value: float = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: float) -> None:
        self._value = value
        if recording.is_on:
            recording.readings.append(Reading(self.name, time.monotonic_ns(), float(value)))

    def increment(self, delta: float = 1) -> None:
        self.set_value(self._value + delta)

    def decrement(self, delta: float = 1) -> None:
        self.set_value(self._value - delta)

    def __iadd__(self, delta: float) -> Counter:
        self.increment(delta)
        return self

    def __isub__(self, delta: float) -> Counter:
        self.decrement(delta)
        return self
