"""The look of the README's pictures: no background, and tones that show on white and on black."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

INK = "#757f8b"
BLUE, ORANGE, GREEN, PURPLE, RED, GREY = (
    "#2f81d6", "#d97a1a", "#2e9e62", "#9468d0", "#dc4c5a", "#98a1ab"
)  # fmt: skip


def new_figure(width: float, height: float) -> Figure:
    """The size is in inches."""
    matplotlib.rcParams.update(
        {f"{part}color": INK for part in ("text.", "xtick.", "ytick.", "axes.label", "axes.edge")}
        | {"font.size": 9, "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"]}
        # Text stays text, and the same drawing gives the same bytes.
        | {"svg.fonttype": "none", "svg.hashsalt": "plait"}
    )
    return Figure((width, height))


def save(figure: Figure, file: Path) -> None:
    figure.savefig(file, transparent=True, metadata={"Date": None} if file.suffix == ".svg" else {})
    print(f"Wrote {file}")
