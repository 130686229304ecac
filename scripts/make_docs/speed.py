"""Draws the headline ratios as bars that go left or right from the peer's speed."""

import argparse
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import DOCS
from .figure import BLUE, GREY, INK, ORANGE, new_figure, save
from .ratios import Bar, headlines, read_medians

# A ratio moves by about this factor from run to run, so a smaller lead is no lead.
_CLOSE = 1.1
_TICKS = {0.5: "½×", 1: "1×", 2: "2×", 4: "4×"}  # noqa: RUF001


def main() -> None:
    parser = argparse.ArgumentParser("scripts/make-docs speed", description=__doc__)
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="ROWS.json", help="a case in a later file wins"
    )
    parser.add_argument("--output", type=Path, default=DOCS / "speed.svg", metavar="FILE")
    options = parser.parse_args()
    try:
        groups = headlines(read_medians(options.files))
    except (OSError, LookupError, ValueError) as error:
        parser.error(str(error))
    save(_chart(groups), options.output)


def _chart(groups: dict[str, list[Bar]]) -> Figure:
    figure = new_figure(9.6, 4.2)
    ratios = [bar.ratio for bars in groups.values() for bar in bars]
    items, half = list(groups.items()), len(groups) // 2
    columns = dict(items[:half]), dict(items[half:])
    rows = max(sum(len(bars) + 1.4 for bars in column.values()) for column in columns)
    for left, column in zip((0.158, 0.658), columns, strict=True):
        axes = figure.add_axes((left, 0.12, 0.34, 0.88), xscale="log")
        # The room on the right is for the longest bar's label.
        axes.set(xlim=(min(0.5, *ratios) / 1.05, max(ratios) * 5), ylim=(rows - 0.6, -0.8))
        _column(axes, column)
    figure.text(
        0.5,
        0.015,
        f"Plait's speed over the named peer's. Grey is within {_CLOSE - 1:.0%}, and orange is"
        " slower. Means are geometric.",
        ha="center",
    )
    return figure


def _column(axes: Axes, groups: dict[str, list[Bar]]) -> None:
    margin = {"x": -0.455, "va": "center", "transform": axes.get_yaxis_transform()}
    row = 0.0
    for heading, bars in groups.items():
        axes.text(y=row, s=heading, weight="bold", **margin)
        axes.plot([1, 1], [row + 0.5, row + len(bars) + 0.5], color=INK, linewidth=0.8)
        for label, ratio, peer in bars:
            row += 1
            axes.text(y=row, s=label, **margin)
            axes.barh(row, ratio - 1, left=1, height=0.7, color=_colour(ratio))
            axes.text(max(ratio, 1) * 1.04, row, f"{ratio:.2f}× {peer}", va="center")  # noqa: RUF001
        row += 1.4
    axes.set_xticks(list(_TICKS), list(_TICKS.values()))
    axes.set_yticks([])
    axes.minorticks_off()
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.spines["bottom"].set_bounds(min(_TICKS), max(_TICKS))


def _colour(ratio: float) -> str:
    return BLUE if ratio > _CLOSE else ORANGE if ratio < 1 / _CLOSE else GREY


if __name__ == "__main__":
    main()
