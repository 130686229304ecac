"""Metrics, against values worked out from their definitions."""

import math

import numpy as np
import pytest

import plait as mx
from plait import metric
from plait.ndarray.sparse._base import is_recorded
from support.child import run_child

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
    ("perplexity", {"ignore_label": 2, "axis": 0}, SCORES.T, "perplexity", 0.021 ** (-1 / 3)),
    # Class 1 is guessed once, rightly, and missed twice.
    ("f1", {}, SCORES, "f1", 1 / 2),
    ("mcc", {"average": "micro"}, SCORES, "mcc", 1 / 3),
    ("pcc", {}, SCORES, "pcc", 3 / math.sqrt(60)),
    ("pearsonr", {}, GUESSES[:, 0], "pearsonr", np.corrcoef(LABELS, GUESSES[:, 0])[0, 1]),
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


@pytest.mark.gpu
@pytest.mark.parametrize("kind, arguments, preds, name, value", VALUES)
def test_batches_may_lie_on_several_devices(kind, arguments, preds, name, value):
    measure = metric.create(kind, **arguments)
    for context in (mx.gpu(), mx.cpu(), mx.gpu()):
        measure.update([mx.nd.array(LABELS)], [mx.nd.array(preds, context)])
    assert measure.get() == (name, pytest.approx(value))


def test_only_reading_a_metric_waits():
    """The predictions are held back until every update has returned, so a wait would hang."""
    printed = run_child(
        """
        gate, scores, label = threading.Event(), mx.nd.zeros((3, 2)), mx.nd.array([0, 1, 1])

        def predict(scores):
            gate.wait()
            scores[:] = np.array([[0.75, 0.25], [0.5, 0.5], [0.25, 0.75]])

        mx.engine.push(predict, writes=[scores])
        kinds = mx.metric
        of_scores = kinds.create([
            *"acc ce nll_loss f1 mcc pcc auc loss".split(),
            kinds.TopKAccuracy(2), kinds.Perplexity(None), kinds.F1(average="micro"),
        ])
        of_values = kinds.create("acc mae mse rmse pearsonr".split())
        for _ in range(3):
            for measure, pred in [(of_scores, scores), (of_values, scores[:, 1])]:
                measure.reset_local()
                measure.update([label], [pred])
        label[:] = 0
        gate.set()
        for measure in (of_scores, of_values):
            print(*measure.get()[1], *measure.get_global()[1])
        """,
        MXNET_ENGINE_TYPE="ThreadedEngine",
    )
    loss = -np.log([0.75, 0.5, 0.75]).mean()
    of_scores = [2 / 3, loss, loss, 2 / 3, 0.5, 0.5, 1, 0.5, 1, np.exp(loss), 2 / 3]
    of_values = [1 / 3, 1 / 3, 1 / 8, 8**-0.5, 0.75**0.5]
    assert [float(x) for x in printed.split()] == pytest.approx(of_scores * 2 + of_values * 2)


@pytest.mark.parametrize("kind", ["acc", "pcc"])
def test_a_failed_batch_raises_until_a_reset(kind):
    failed = mx.nd.take(mx.nd.ones((4096, 3)), mx.nd.array([0, 1, 2, 9999]), mode="raise")
    measure = update(metric.create(kind))
    measure.update([mx.nd.array(LABELS)], [failed])
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match="9999"):
            measure.get()
    measure.reset()
    assert update(measure, preds=LABELS).get()[1] == 1


def test_a_metric_is_not_recorded_and_takes_any_dtype():
    measure = metric.create(["acc", "ce", "mse", "loss"])
    pred = mx.nd.array([[0.25, 0.75]] * 5000, dtype="float16")
    pred.attach_grad()
    with mx.autograd.record():
        for dtype in ("uint8", "int64", "float16"):
            measure.update([mx.nd.ones(5000, dtype=dtype)], [pred * 1])
    assert [is_recorded(total) for each in measure.metrics for total in each._recent] == [False] * 4
    assert measure.get()[1] == pytest.approx([1, -math.log(0.75), 5 / 16, 0.5])


def test_accuracy_picks_what_argmax_does(rng):
    scores = rng.choice([0, 1, np.inf, -np.inf, np.nan], (500, 37), p=[0.5, 0.4, 0.04, 0.04, 0.02])
    assert update(metric.Accuracy(), scores.argmax(axis=1), scores).get()[1] == 1
    others = (scores.argmax(axis=1) + rng.integers(1, 37, 500)) % 37
    assert update(metric.Accuracy(), others, scores).get()[1] == 0


def test_a_pooled_correlation_is_exact_far_from_zero(rng):
    label = 1e9 + rng.normal(size=(3, 50))
    pred = label + rng.normal(size=(3, 50))
    measure = metric.PearsonCorrelation(average="micro")
    for pair in zip(label, pred, strict=True):
        measure.reset_local()
        measure.update(*(mx.nd.array(x, dtype="float64") for x in pair))
    assert measure.get()[1] == pytest.approx(np.corrcoef(label[2], pred[2])[0, 1])
    assert measure.get_global()[1] == pytest.approx(np.corrcoef(label.flat, pred.flat)[0, 1])


def test_a_saved_run_holds_the_batches_that_are_not_yet_read(tmp_path, rng):
    def make():
        return metric.create([*["acc", "ce", "pcc", "auc", "mse"], metric.MCC(average="micro")])

    whole, resumed = make(), make()
    batches = [(rng.integers(2, size=9), rng.dirichlet([1, 1], 9)) for _ in range(3)]
    update(whole, *batches[0]).reset_local()
    update(whole, *batches[1])
    run = mx.resume.Checkpointer(tmp_path, {"metric": whole})
    run.save(run.resume(1))
    assert mx.resume.Checkpointer(tmp_path, {"metric": resumed}).resume(0) == 1
    for measure in (whole, resumed):
        update(measure, *batches[2])
    assert resumed.get() == whole.get() != whole.get_global() == resumed.get_global()


def test_a_subclass_may_add_to_the_totals():
    class Generous(metric.Accuracy):
        def update(self, labels, preds):
            super().update(labels, preds)
            self.sum_metric += 1

    assert update(update(Generous())).get()[1] == 0.75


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
    assert metric.create(metric.Perplexity(None, axis=1).get_config()).axis == 1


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
        (lambda: update(metric.CrossEntropy(), LABELS + 1).get(), "3 classes, but 1 label"),
        (lambda: update(metric.F1(), [0, 1, 2, 0]).get(), "f1: .* two distinct labels"),
        (lambda: update(metric.MCC(), LABELS, LABELS), r"mcc: .* \(4,\) .* \(4,\)"),
        (lambda: update(metric.PCC(), LABELS[:3]), r"pcc: .* \(3,\) .* \(4, 3\)"),
        (lambda: update(metric.PearsonCorrelation()), r"pearsonr: .* \(4,\) .* \(4, 3\)"),
        (lambda: metric.F1(average="weighted"), "got 'weighted'"),
        (lambda: metric.Accuracy().update([], [mx.nd.ones(1)]), "got 0 and 1"),
        (lambda: metric.TopKAccuracy(0), "top_k .* got 0"),
        (lambda: metric.create("area"), "unknown metric 'area'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
