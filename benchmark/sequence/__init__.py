"""The cases of the `sequence` suite. Each module here lists some by name, in `CASES`.

A system is a function that sets its work up and returns a `Step`. It runs in its own library's
environment, so a module imports `plait` and `torch` only inside such functions:

    def _ours(rows):
        import plait as mx

        x = mx.nd.array(draw(0, rows, 8))
        return lambda: [mx.nd.tanh(x)]

    CASES = {
        "tanh": Case({PLAIT: plait(_ours, rows=64), "PyTorch": pytorch(_theirs, rows=64)}, target=1)
    }
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..harness import ROOT

_SAMPLE = ROOT.parent / "shared" / "data" / "text" / "en_ewt-ud-dev.conllu"
CORPUS = Path(os.getenv("PLAIT_CORPUS", _SAMPLE))

#: Does the timed work once, and returns the arrays that the systems must agree on. They may be
#: Plait's, PyTorch's or NumPy's, and need not be computed yet.
Step = Callable[[], Sequence[Any]]


class System(NamedTuple):
    library: str
    #: The function that returns the step, as "module:name".
    maker: str
    #: Its arguments, which cross to another process as JSON.
    options: Mapping[str, object]


def plait(maker: Callable[..., Step], **options: object) -> System:
    return System("plait", f"{maker.__module__}:{maker.__qualname__}", options)


def pytorch(maker: Callable[..., Step], **options: object) -> System:
    return plait(maker, **options)._replace(library="torch")


class Case(NamedTuple):
    #: One is named `PLAIT`. A peer has an entry for each of its settings, and the best one counts.
    systems: Mapping[str, System]
    #: How many times as fast as the best of the others Plait aims to be.
    target: float | None = None
    #: Or the most that it may cost, as a multiple of the least of the others.
    limit: float | None = None
    #: The share of their norm by which results may differ; None if the systems do unlike work.
    tolerance: float | None = 1e-3
    #: Whether it calls `sentence_lengths`.
    needs_corpus: bool = False


def draw(seed: int, *shape: int, scale: float = 1) -> np.ndarray:
    """Floats between `-scale` and `scale`, which are the same in every environment."""
    return np.random.RandomState(seed).uniform(-scale, scale, shape).astype(np.float32)


def sentence_lengths() -> list[int]:
    """The words in each sentence of `CORPUS`, a CoNLL-U file."""
    sentences = CORPUS.read_text(encoding="utf-8").strip().split("\n\n")
    return [sum(row.split("\t")[0].isdigit() for row in each.splitlines()) for each in sentences]
