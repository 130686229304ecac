"""Several metrics as one, and building metrics from their descriptions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..ndarray import NDArray
from ._base import Arrays, EvalMetric, Names, registry, select
from ._custom import CustomMetric, Scorer

MetricSpec: TypeAlias = "EvalMetric | str | Scorer | Mapping[str, Any] | Sequence[MetricSpec]"


def create(metric: MetricSpec, *args: Any, **kwargs: Any) -> EvalMetric:
    """Builds a metric from a name, a function, a config, or a list of any of these."""
    if callable(metric):
        return CustomMetric(metric, *args, **kwargs)
    if isinstance(metric, (list, tuple)):
        return CompositeEvalMetric([create(child, *args, **kwargs) for child in metric])
    return registry.create(metric, *args, **kwargs)


@registry.add_with_aliases("composite")
class CompositeEvalMetric(EvalMetric):
    """Updates several metrics together, and reports all their values."""

    def __init__(
        self,
        metrics: Iterable[MetricSpec] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names)
        self.metrics.extend(map(create, metrics or ()))

    def add(self, metric: MetricSpec) -> None:
        """Appends a metric, in any form that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """The metric at `index`."""
        return self.metrics[index]

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, labels: Mapping[str, NDArray], preds: Mapping[str, NDArray]) -> None:
        labels = select(labels, self.label_names, "label")
        preds = select(preds, self.output_names, "output")
        for metric in self.metrics:
            metric.update_dict(labels, preds)

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[list[str], list[float]]:
        return _unzip([pair for metric in self.metrics for pair in metric.get_name_value()])

    def get_global(self) -> tuple[list[str], list[float]]:
        return _unzip([pair for metric in self.metrics for pair in metric.get_global_name_value()])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [metric.get_config() for metric in self.metrics]}


def _unzip(pairs: list[tuple[str, float]]) -> tuple[list[str], list[float]]:
    return [name for name, _ in pairs], [value for _, value in pairs]
