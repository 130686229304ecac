"""Measures of how well predictions match labels, gathered over batches."""

from ._base import EvalMetric, alias, check_label_shapes, register
from ._classification import (
    Accuracy,
    CrossEntropy,
    NegativeLogLikelihood,
    Perplexity,
    TopKAccuracy,
)
from ._composite import CompositeEvalMetric, create
from ._correlation import F1, MCC, PCC, PearsonCorrelation
from ._custom import CustomMetric, np
from ._ranking import AucMetric, PnPairMetric
from ._regression import MAE, MSE, RMSE, Caffe, Loss, Torch

Metric = EvalMetric

__all__ = [
    "F1",
    "MAE",
    "MCC",
    "MSE",
    "PCC",
    "RMSE",
    "Accuracy",
    "AucMetric",
    "Caffe",
    "CompositeEvalMetric",
    "CrossEntropy",
    "CustomMetric",
    "EvalMetric",
    "Loss",
    "Metric",
    "NegativeLogLikelihood",
    "PearsonCorrelation",
    "Perplexity",
    "PnPairMetric",
    "TopKAccuracy",
    "Torch",
    "alias",
    "check_label_shapes",
    "create",
    "np",
    "register",
]
