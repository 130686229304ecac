"""Metrics made from plain functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ._base import Arrays, Names, PairMetric, Values, as_list, register

Scorer: TypeAlias = Callable[[Values, Values], float | tuple[float, int]]


@register
class CustomMetric(PairMetric):
    """Averages `feval(label, pred)`, which takes NumPy arrays.

    `feval` returns a batch's score, or a pair: a sum of scores and how many it holds. With
    `allow_extra_outputs`, outputs beyond the last label are ignored.
    """

    def __init__(
        self,
        feval: Scorer,
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name or _name_after(feval), output_names, label_names)
        self._feval = feval
        self._allow_extra_outputs = allow_extra_outputs

    def update(self, labels: Arrays, preds: Arrays) -> None:
        labels, preds = as_list(labels), as_list(preds)
        super().update(labels, preds[: len(labels)] if self._allow_extra_outputs else preds)

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(f"{self.name} holds a function, which a config cannot describe")

    def _score(self, label: Values, pred: Values) -> tuple[float, int]:
        score = self._feval(label, pred)
        return score if isinstance(score, tuple) else (score, 1)


def np(
    numpy_feval: Scorer, name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """Makes a `CustomMetric` from a function of NumPy arrays."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)


def _name_after(function: Scorer) -> str:
    name: str = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() else f"custom({name})"
