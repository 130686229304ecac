"""Metrics for real-valued outputs."""

from __future__ import annotations

import numpy as np

from ._base import Arrays, Names, PairMetric, Values, as_list, register


class _ErrorMetric(PairMetric):
    """Gives each batch one score, so batches weigh the same whatever their size."""

    def _score(self, label: Values, pred: Values) -> tuple[float, int]:
        try:
            errors = np.subtract(_as_column(label), _as_column(pred), dtype=np.float64)
        except ValueError:
            raise self._mismatch(label, pred) from None
        return self._summarize(errors), 1

    def _summarize(self, errors: Values) -> float:
        raise NotImplementedError


@register
class MAE(_ErrorMetric):
    """The mean absolute error, averaged over batches."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, errors: Values) -> float:
        return float(np.abs(errors).mean())


@register
class MSE(_ErrorMetric):
    """The mean squared error, averaged over batches."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, errors: Values) -> float:
        return float(np.square(errors).mean())


@register
class RMSE(_ErrorMetric):
    """The root of each batch's mean squared error, averaged over batches."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, errors: Values) -> float:
        return float(np.sqrt(np.square(errors).mean()))


@register
class Loss(PairMetric):
    """The mean of every element of the outputs, for a network that outputs its loss."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def update(self, _: object, preds: Arrays) -> None:
        for pred in as_list(preds):
            losses = pred.asnumpy()
            self._add(float(losses.sum(dtype=np.float64)), losses.size)


def _as_column(values: Values) -> Values:
    """Turns a vector upright, so that shapes (n,) and (n, 1) do not broadcast to (n, n)."""
    return values[:, None] if values.ndim == 1 else values
