"""Measures of how well predictions match labels, gathered over batches."""

from ._base import EvalMetric, check_label_shapes, register
from ._classification import (
    Accuracy,
    CrossEntropy,
    NegativeLogLikelihood,
    Perplexity,
    TopKAccuracy,
)
from ._composite import CompositeEvalMetric, create
from ._custom import CustomMetric, np
from ._ranking import AucMetric, PnPairMetric
from ._regression import MAE, MSE, RMSE, Loss

Metric = EvalMetric

__all__ = [
    "MAE",
    "MSE",
    "RMSE",
    "Accuracy",
    "AucMetric",
    "CompositeEvalMetric",
    "CrossEntropy",
    "CustomMetric",
    "EvalMetric",
    "Loss",
    "Metric",
    "NegativeLogLikelihood",
    "Perplexity",
    "PnPairMetric",
    "TopKAccuracy",
    "check_label_shapes",
    "create",
    "np",
    "register",
]
