"""Measures systems in turn and compares their medians."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]
PLAIT = "Plait"
THREADS = len(os.sched_getaffinity(0))


class BenchmarkError(Exception):
    """A suite cannot give a trustworthy figure."""


class UnavailableError(BenchmarkError):
    """This machine lacks the hardware for a suite."""


@dataclass(frozen=True)
class Comparison:
    """The cost of one case, by system and round. Less is better; one system is `PLAIT`.

    Attributes:
        target: How many times as fast as the best peer Plait aims to be.
        limit: In place of a target, the most that Plait may cost: as a multiple of the least of
            the others, or in `unit` if it is alone.
        limits: In place of either, the most that Plait may cost as a multiple of each named
            system. With none named, the figures stand without a verdict.
        notes: What the figures leave out, such as systems that did not reach the rounds.
    """

    case: str
    unit: str
    samples: Mapping[str, list[float]]
    target: float | None = None
    limit: float | None = None
    notes: Sequence[str] = ()
    limits: Mapping[str, float] | None = None

    def rows(self, suite: str) -> list[dict[str, object]]:
        """One JSON row for each system."""
        shared = {"suite": suite, "case": self.case}
        return [
            {**shared, "system": system, "median": median(costs), "unit": self.unit}
            for system, costs in self.samples.items()
        ]

    def table(self) -> str:
        """Each system's median and range, the notes, and last the verdict."""
        width = max(map(len, self.samples))
        lines = [f"{self.case}: median and range, in {self.unit}"]
        for system, costs in self.samples.items():
            spread = f"  ({min(costs):,.2f} to {max(costs):,.2f})" if len(costs) > 1 else ""
            lines.append(f"  {system:<{width}}  {median(costs):10,.2f}{spread}")
        lines += (f"  {line}" for line in (*self.notes, self.verdict()) if line)
        return "\n".join(lines)

    def verdict(self) -> str:
        """How Plait compares with the best of the others, and with its aim. It may be empty."""
        if self.limits is not None:
            return ". ".join(self._share(system, limit) for system, limit in self.limits.items())
        ours = self.samples[PLAIT]
        others = [system for system in self.samples if system != PLAIT]
        if not others:
            cost = median(ours)
            verdict = f"Plait takes {cost:,.2f} {self.unit}"
            return verdict + _within(cost, self.limit) if self.limit else ""
        best = min(others, key=lambda system: median(self.samples[system]))
        if self.limit is not None:
            return self._share(best, self.limit)
        speed, spread = _ratio(self.samples[best], ours)
        verdict = f"Plait is {speed:.2f} times as fast as the best peer, {best}{spread}"
        if self.target is None:
            return verdict
        return f"{verdict}; the target of {self.target} is {_outcome(speed >= self.target)}"

    def _share(self, system: str, limit: float) -> str:
        share, spread = _ratio(self.samples[PLAIT], self.samples[system])
        return f"Plait takes {share:.3f} times as much as {system}{spread}{_within(share, limit)}"


def _within(cost: float, limit: float) -> str:
    return f"; the target of at most {limit} is {_outcome(cost <= limit)}"


def _outcome(is_met: bool) -> str:
    return "met" if is_met else "missed"


def _ratio(above: list[float], below: list[float]) -> tuple[float, str]:
    """The ratio of the medians, and in words its range over the rounds."""
    by_round = [a / b for a, b in zip(above, below, strict=True)]
    spread = f" ({min(by_round):.2f} to {max(by_round):.2f} over {len(by_round)} rounds)"
    return median(above) / median(below), spread if len(by_round) > 1 else ""


def take_turns(systems: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Calls each system's measuring function once a round.

    A machine's speed drifts, so the systems alternate, and each round starts with another.
    """
    names = list(systems)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for round_ in range(rounds):
        first = round_ % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(systems[name]())
    return samples


def compare(
    case: str, unit: str, systems: Mapping[str, Callable[[], float]], rounds: int = 9
) -> Comparison:
    """Lets the systems take turns, with one more round to warm up."""
    samples = take_turns(systems, rounds + 1)
    return Comparison(case, unit, {name: costs[1:] for name, costs in samples.items()})
