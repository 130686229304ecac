"""The base class, which keeps the running totals."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray as NumpyArray

from .._registry import Class, Registry
from ..ndarray import NDArray

Arrays: TypeAlias = "NDArray | Sequence[NDArray]"
Names: TypeAlias = Sequence[str] | None
Values: TypeAlias = NumpyArray[Any]


class EvalMetric:
    """A running mean. A subclass's `update` adds to `sum_metric` and `num_inst`.

    Those two are local totals, which a progress report may clear with `reset_local`. A subclass
    that passes `has_global_stats=True` also adds to `global_sum_metric` and `global_num_inst`,
    which last until `reset`.

    `output_names` and `label_names` choose what `update_dict` looks at; by default, everything.
    """

    def __init__(
        self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name = str(name)
        self.output_names = output_names
        self.label_names = label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Takes one batch into account."""
        raise NotImplementedError(f"{type(self).__name__} must override update")

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        """Takes one batch into account, from labels and outputs by name."""
        labels = select(label, self.label_names, "label")
        preds = select(pred, self.output_names, "output")
        self.update(list(labels.values()), list(preds.values()))

    def reset(self) -> None:
        """Clears all totals."""
        self.sum_metric = self.global_sum_metric = 0.0
        self.num_inst = self.global_num_inst = 0

    def reset_local(self) -> None:
        """Clears the local totals."""
        self.sum_metric = 0.0
        self.num_inst = 0

    def get(self) -> tuple[Any, Any]:
        """The name and local value, or a list of each. The value is NaN before any update."""
        return self.name, self._value(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """Like `get`, for the global totals if this metric keeps them."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, float]]:
        """The result of `get`, as a list of pairs."""
        return _pairs(*self.get())

    def get_global_name_value(self) -> list[tuple[str, float]]:
        """The result of `get_global`, as a list of pairs."""
        return _pairs(*self.get_global())

    def get_config(self) -> dict[str, Any]:
        """A description from which `create` builds this metric afresh."""
        return {
            **self._kwargs,
            "metric": type(self).__name__,
            "name": self.name,
            "output_names": self.output_names,
            "label_names": self.label_names,
        }

    def _value(self, total: float, count: int) -> float:
        return total / count if count else math.nan

    def _mismatch(self, label: NDArray, pred: NDArray) -> ValueError:
        return ValueError(
            f"{self.name}: labels of shape {label.shape} do not fit"
            f" predictions of shape {pred.shape}"
        )


registry = Registry("metric", EvalMetric)


def register(klass: Class, name: str | None = None) -> Class:
    """A class decorator that lets `create` and `Module.fit` name a metric."""
    return registry.add(klass, name)


def alias(*aliases: str) -> Callable[[Class], Class]:
    """Like `register`, under each of these names too."""
    return registry.add_with_aliases(*aliases)


def check_label_shapes(
    labels: Any, preds: Any, wrap: bool = False, shape: bool = False
) -> tuple[Any, Any]:
    """Returns `labels` and `preds` if their lengths agree, or with `shape`, their shapes.

    With `wrap`, a lone array comes back in a list.
    """
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise ValueError(f"labels and predictions must pair up, got {sizes[0]} and {sizes[1]}")
    return (as_list(labels), as_list(preds)) if wrap else (labels, preds)


def as_list(arrays: Arrays) -> Sequence[NDArray]:
    return [arrays] if isinstance(arrays, NDArray) else arrays


def paired(labels: Arrays, preds: Arrays) -> list[tuple[NDArray, NDArray]]:
    """Each label with its prediction."""
    return list(zip(*check_label_shapes(as_list(labels), as_list(preds)), strict=True))


def select(arrays: Mapping[str, NDArray], names: Names, role: str) -> Mapping[str, NDArray]:
    """The arrays with these names, in this order; without names, all of them."""
    if names is None:
        return arrays
    try:
        return {name: arrays[name] for name in names}
    except KeyError as error:
        raise ValueError(f"there is no {role} named {error}, only {list(arrays)}") from None


def _pairs(names: Any, values: Any) -> list[tuple[str, float]]:
    if isinstance(names, list):
        return list(zip(names, values, strict=True))
    return [(names, values)]
