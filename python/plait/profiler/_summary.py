"""Time by operator."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ._recording import Span

COLUMNS = ("count", "total", "min", "max", "avg")


@dataclass
class Times:
    """In milliseconds."""

    count: int = 0
    total: float = 0
    min: float = math.inf
    max: float = 0

    @property
    def avg(self) -> float:
        return self.total / self.count


class Summary:
    def __init__(self) -> None:
        self._times: defaultdict[str, defaultdict[str, Times]] = defaultdict(
            lambda: defaultdict(Times)
        )

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            times, length = self._times[span.category][span.name], (span.end - span.start) / 1e6
            times.count += 1
            times.total += length
            times.min, times.max = min(times.min, length), max(times.max, length)

    def clear(self) -> None:
        self._times.clear()

    def to_table(self, sort_by: str, ascending: bool) -> str:
        lines = []
        for category, rows in self._sorted(sort_by, ascending).items():
            width = max(map(len, (category, *rows)))
            heads = "".join(f"{column.title() + ' (ms)':>13}" for column in COLUMNS[1:])
            lines.append(f"{category:<{width}}{'Count':>10}{heads}")
            for name, times in rows.items():
                cells = "".join(f"{getattr(times, column):13.4f}" for column in COLUMNS[1:])
                lines.append(f"{name:<{width}}{times.count:10}{cells}")
            lines.append("")
        return "\n".join(lines)

    def to_json(self, sort_by: str, ascending: bool) -> str:
        report = {
            category: {
                name: {column.title(): getattr(times, column) for column in COLUMNS}
                for name, times in rows.items()
            }
            for category, rows in self._sorted(sort_by, ascending).items()
        }
        return json.dumps({"Time": report, "Unit": {"Time": "ms"}})

    def _sorted(self, sort_by: str, ascending: bool) -> dict[str, dict[str, Times]]:
        def key(row: tuple[str, Times]) -> float:
            return float(getattr(row[1], sort_by))

        return {
            category: dict(sorted(rows.items(), key=key, reverse=not ascending))
            for category, rows in self._times.items()
        }
