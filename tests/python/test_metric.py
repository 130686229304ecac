"""Metrics, against values worked out from their definitions."""

import math

import numpy as np
import pytest

import plait as mx
from plait import metric

LABELS = np.array([1, 1, 2, 1])
SCORES = np.array([[0.2, 0.7, 0.1], [0.5, 0.3, 0.2], [0.1, 0.1, 0.8], [0.3, 0.1, 0.6]])
LOG_LOSS = -np.log([0.7, 0.3, 0.8, 0.1]).mean()
GUESSES = np.array([[1], [4], [2], [-3]])

VALUES = [  # name to create by, arguments, predictions, reported name, value
    ("acc", {}, SCORES, "accuracy", 0.5),
    ("acc", {"axis": 0}, SCORES.T, "accuracy", 0.5),
    ("accuracy", {}, np.array([1, 1, 2, 0]), "accuracy", 0.75),
    ("top_k_acc", {"top_k": 2}, SCORES, "top_k_accuracy_2", 0.75),
    ("top_k_accuracy", {"top_k": 5}, SCORES, "top_k_accuracy_5", 1),
    ("ce", {}, SCORES, "cross-entropy", LOG_LOSS),
    ("nll_loss", {}, SCORES, "nll-loss", LOG_LOSS),
    ("perplexity", {"ignore_label": None}, SCORES, "perplexity", math.exp(LOG_LOSS)),
    ("perplexity", {"ignore_label": 1}, SCORES.reshape(2, 2, 3), "perplexity", 1 / 0.8),
    ("mae", {}, GUESSES, "mae", 7 / 4),
    ("mse", {}, GUESSES, "mse", 25 / 4),
    ("rmse", {}, GUESSES, "rmse", 5 / 2),
    ("loss", {}, SCORES, "loss", 1 / 3),
]


def update(measure, labels=LABELS, preds=SCORES):
    measure.update([mx.nd.array(labels)], [mx.nd.array(preds)])
    return measure


@pytest.mark.parametrize("kind, arguments, preds, name, value", VALUES)
def test_value(kind, arguments, preds, name, value):
    measure = metric.create(kind, **arguments)
    assert math.isnan(measure.get()[1])
    for _ in range(2):
        assert update(measure, preds=preds).get() == (name, pytest.approx(value))


def test_accuracy_weighs_examples_and_errors_weigh_batches():
    both = metric.create(["acc", "mae"])
    update(both, [1, 1, 1], [1, 1, 1])
    update(both, [1], [3])
    assert both.get() == (["accuracy", "mae"], [0.75, 1])


def test_global_totals_outlast_a_local_reset():
    accuracy = update(metric.create(["acc"]))
    accuracy.reset_local()
    update(accuracy, preds=LABELS)
    assert accuracy.get_name_value() == [("accuracy", 1)]
    assert accuracy.get_global_name_value() == [("accuracy", 0.75)]
    accuracy.reset()
    assert math.isnan(accuracy.get_global()[1][0])


def test_update_dict_chooses_by_name():
    labels = {"noise": mx.nd.zeros(4), "y": mx.nd.array(LABELS)}
    outputs = {"p": mx.nd.array(SCORES), "extra": mx.nd.zeros(1)}
    accuracy = metric.Accuracy(output_names=["p"], label_names=["y"])
    accuracy.update_dict(labels, outputs)
    assert str(accuracy) == "EvalMetric: {'accuracy': 0.5}"
    with pytest.raises(ValueError, match=r"no output named 'q', only \['p', 'extra'\]"):
        metric.Accuracy(output_names=["q"]).update_dict(labels, outputs)


def test_a_config_rebuilds_the_metric():
    config = metric.create([metric.Accuracy(axis=2, name="hits"), "mse"]).get_config()
    rebuilt = metric.create(config)
    assert rebuilt.get_config() == config
    assert rebuilt.get_metric(0).axis == 2


def test_functions_as_metrics():
    def largest(label, pred):
        return label.max()

    assert update(metric.create(largest)).get() == ("largest", 2)
    assert update(metric.np(lambda label, pred: (3, 4))).get() == ("custom(<lambda>)", 0.75)
    lenient = metric.CustomMetric(largest, allow_extra_outputs=True)
    lenient.update([mx.nd.ones(1)], [mx.nd.ones(1)] * 2)
    assert lenient.num_inst == 1


def test_a_registered_subclass_needs_only_local_totals():
    @metric.register
    class BatchSize(metric.EvalMetric):
        def update(self, labels, preds):
            self.sum_metric += labels[0].shape[0]
            self.num_inst += 1

    assert update(metric.create("batchsize", "size")).get_global() == ("size", 4)


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: update(metric.Accuracy(), LABELS[:3]), r"accuracy: .* \(3,\) .* \(4, 3\)"),
        (lambda: update(metric.MSE(), LABELS[:3]), r"mse: .* \(3,\) .* \(4, 3\)"),
        (lambda: update(metric.CrossEntropy(), LABELS + 1), "3 classes, .* from 2 to 3"),
        (lambda: metric.Accuracy().update([], [mx.nd.ones(1)]), "got 0 and 1"),
        (lambda: metric.TopKAccuracy(0), "top_k .* got 0"),
        (lambda: metric.create("area"), "unknown metric 'area'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
