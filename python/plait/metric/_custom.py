"""Metrics made from plain functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ._base import Arrays, EvalMetric, Names, Values, as_list, paired, register

Scorer: TypeAlias = Callable[[Values, Values], float | tuple[float, int]]


@register
class CustomMetric(EvalMetric):
    """Averages `feval(label, pred)`, which takes NumPy arrays, so `update` waits for the batch.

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
        super().__init__(
            name or _name_after(feval), output_names, label_names, has_global_stats=True
        )
        self._feval = feval
        self._allow_extra_outputs = allow_extra_outputs

    def update(self, labels: Arrays, preds: Arrays) -> None:
        labels, preds = as_list(labels), as_list(preds)
        if self._allow_extra_outputs:
            preds = preds[: len(labels)]
        for label, pred in paired(labels, preds):
            score = self._feval(label.asnumpy(), pred.asnumpy())
            total, count = score if isinstance(score, tuple) else (score, 1)
            self.sum_metric += total
            self.num_inst += count
            self.global_sum_metric += total
            self.global_num_inst += count

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(f"{self.name} holds a function, which a config cannot describe")


def np(
    numpy_feval: Scorer, name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """Makes a `CustomMetric` from a function of NumPy arrays."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)


def _name_after(function: Scorer) -> str:
    name: str = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() else f"custom({name})"
