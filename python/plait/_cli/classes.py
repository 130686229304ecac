"""A model's outputs as their highest classes."""

import codecs
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._network import Shape


def read_labels(path: str) -> list[str]:
    """A label for each line, in whichever encoding and line ends an editor left them."""
    data = Path(path).read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return [line.strip() for line in re.split(r"\r\n|\r|\n", text.rstrip())]


def count_classes(shape: Shape) -> int | None:
    """None unless an output is one row of scores for each item of the batch."""
    long_axes = [extent for extent in shape[1:] or shape if extent != 1]
    return math.prod(long_axes) if len(long_axes) <= 1 and 0 not in shape else None


def top_classes(
    output: NDArray[Any], count: int, labels: Sequence[str]
) -> list[list[dict[str, Any]]] | None:
    """The highest scores of each row. Ties keep their order, and NaN comes last."""
    classes = count_classes(output.shape)
    if classes is None:
        return None
    return [
        [
            {
                "class": index,
                "label": labels[index] if len(labels) == classes else None,
                "score": float(row[index]) if math.isfinite(row[index]) else None,
            }
            for index in np.argsort(-row, kind="stable")[:count].tolist()
        ]
        for row in output.reshape(-1, classes).astype(np.float64)
    ]
