"""What the subcommands print."""

import json
import sys
from collections.abc import Collection, Sequence

from .._network import Shape, printable

_MOST_LISTED = 8


class CommandError(Exception):
    """A fault that the user can mend. Its text is the whole report."""


def note(message: str) -> None:
    print(f"plait: {message}", file=sys.stderr)


def print_json(report: object) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Indented columns, each aligned to the left ("<") or the right (">")."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    template = "".join(f"  {{:{a}{w}}}" for a, w in zip(alignments, widths, strict=False))
    return "\n".join(template.format(*row).rstrip() for row in cells)


def shape_text(shape: Shape | None) -> str:
    """As `--shape` takes it."""
    return "?" if shape is None else ",".join(map(str, shape)) or "()"


def count_text(count: int | None) -> str:
    return "?" if count is None else f"{count:,}"


def bytes_text(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def listing(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    text = ", ".join(map(printable, list(names)[:_MOST_LISTED]))
    return text + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")
