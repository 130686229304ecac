"""Losses. SoftmaxOutput's rows are with softmax."""

import dataclasses
import math

import numpy as np
from scipy import special

from support.operator_cases import Case, Uniform, Whole

REGRESSIONS = {  # The prediction, and the loss of each element.
    "Linear": (lambda x: x, lambda x, t: (x - t) ** 2 / 2),
    "MAE": (lambda x: x, lambda x, t: np.abs(x - t)),
    "Logistic": (special.expit, lambda x, t: np.logaddexp(0, x) - x * t),
}


def regression(kind, shape, label=None, **attrs):
    predict, terms = REGRESSIONS[kind]
    scale = attrs.get("grad_scale", 1) / math.prod(shape[1:])
    return Case(
        f"{kind}RegressionOutput",
        [shape, Whole(label or shape, 0, 2)],
        lambda x, _: predict(x),
        attrs,
        loss=lambda _, x, t: scale * terms(x, t.reshape(x.shape)).sum(),
        covers=["_sample_share"],
    )


def make_loss(op, shape, **attrs):
    def loss(_, x):
        valid = np.sum(x > attrs.get("valid_thresh", 0))
        divisor = {"null": 1, "batch": math.prod(x.shape[:-1]), "valid": valid}[
            attrs.get("normalization", "null")
        ]
        return attrs.get("grad_scale", 1) * x.sum() / max(divisor, 1)

    return Case(op, [shape], lambda x: x, attrs, loss=loss, covers=["_make_loss_grad"])


def svm(shape, unlike_mxnet="", **attrs):
    def loss(_, x, label):
        side = np.where(label[..., None] == np.arange(shape[-1]), 1, -1)
        shortfalls = np.maximum(attrs.get("margin", 1) - side * x, 0)
        power = 1 if attrs.get("use_linear") else 2
        return attrs.get("regularization_coefficient", 1) * np.sum(shortfalls**power)

    inputs = [shape, Whole(shape[:-1], 0, shape[-1])]
    return Case("SVMOutput", inputs, lambda x, _: x, attrs, loss=loss, unlike_mxnet=unlike_mxnet)


def sparse_identity(shape, train, **attrs):
    """Its gradient is no function's: tests/operator/test_losses.py checks it."""
    kept, others = attrs.get("momentum", 0.9), (0, *range(2, len(shape)))

    def states(x, average):
        return {1: kept * average + (1 - kept) * x.mean(others)} if train and x.size else {}

    return Case(
        "IdentityAttachKLSparseReg",
        [Uniform(shape, 0, 1), Uniform(shape[1:2], 0.2, 0.8)],
        lambda x, _: x,
        attrs,
        train=train,
        states=states,
        differentiable=False,
        empty=[0],
        unlike_mxnet="MXNet moves the average in backward, and takes no input for it",
    )


def class_cross_entropy(shape, beyond=0):
    """Labels reach `beyond` the classes on both sides."""

    def reference(x, label):
        marks = label[:, None] == np.arange(shape[1])
        return np.atleast_1d(-np.sum(marks * special.log_softmax(x, -1)))

    return Case(
        "softmax_cross_entropy",
        [shape, Whole(shape[:1], -beyond, shape[1] + beyond)],
        reference,
        covers=["_one_hot_like"],
        unlike_mxnet="MXNet's backward pass refuses a label that has a gradient",
    )


def dense_cross_entropy(kind, shape, weights, **attrs):
    smoothing = attrs.get("label_smoothing", 0)

    def losses(x, t):
        if kind == "sigmoid":
            t = t * (1 - smoothing) + smoothing / 2
            return -t * special.log_expit(x) - (1 - t) * special.log_expit(-x)
        t = t * (1 - smoothing) + smoothing / shape[-1]
        return np.atleast_1d(-np.sum(t * special.log_softmax(x, -1), -1))

    def reference(x, w, t):
        each = losses(x, t)
        w = np.broadcast_to(w, each.shape)
        if not attrs.get("reduction"):
            return w * each
        divisor = {1: 1, 2: w.sum(), 3: np.count_nonzero(w)}[attrs["reduction"]]
        return np.atleast_1d(np.sum(w * each) / divisor if divisor else 0.0)

    return Case(
        f"{kind}_cross_entropy_loss",
        [Uniform(shape, -4, 4), weights, Uniform(shape, 0, 1)],
        reference,
        attrs,
        empty=[0, 2] if len(shape) > 2 and len(weights.shape) < 2 else [],
        slack=2,
        unlike_mxnet="Plait's own",
    )


CASES = [
    *(regression(kind, (4, 3, 2), grad_scale=3) for kind in REGRESSIONS),
    regression("Linear", (5, 1), label=(5,)),
    regression("Logistic", (5,)),
    make_loss("make_loss", (4, 3)),
    make_loss("MakeLoss", (4, 3)),
    make_loss("MakeLoss", (4, 2, 3), normalization="batch", grad_scale=3),
    make_loss("MakeLoss", (4, 3), normalization="valid", valid_thresh=0.5, grad_scale=3),
    make_loss("MakeLoss", (4, 3), normalization="valid", valid_thresh=9),
    svm((6, 4)),
    svm((6, 4), margin=0.5, regularization_coefficient=3, use_linear=True),
    svm((2, 3, 4), "MXNet flattens all axes but the first"),
    sparse_identity((5, 3), train=False),
    sparse_identity((5, 3, 2), train=True, momentum=0.25),
    class_cross_entropy((5, 7)),
    class_cross_entropy((9, 3), beyond=2),
    class_cross_entropy((200, 101)),
    dense_cross_entropy("sigmoid", (130, 131), Uniform((131,), 0.5, 2), reduction=2),
    dense_cross_entropy("softmax", (5,), Uniform((), 0.5, 2)),
    *(
        dense_cross_entropy(kind, (3, 4, 5), weights, reduction=mode, label_smoothing=smoothing)
        for kind, last in [("sigmoid", 5), ("softmax", 4)]
        for mode, weights, smoothing in [
            (0, Uniform((last,)), 0.25),
            (1, Uniform(()), 0),
            (2, Uniform((last,), 0.5, 2), 0.25),
            (2, Whole((1,), 0, 1), 0),
            (3, Whole((last,), 0, 3), 0),
            (3, Uniform((last - 1, 1), 0.5, 2), 0.25),
        ]
    ),
]


def vary(rng):
    def shape(least, most):
        return tuple(rng.integers(2, 7, rng.integers(least, most + 1)).tolist())

    def number():
        return round(float(rng.uniform(0.25, 2)), 2)

    for kind in REGRESSIONS:
        yield regression(kind, shape(1, 4), grad_scale=number())
    mode = str(rng.choice(["null", "batch", "valid"]))
    yield make_loss("make_loss", shape(1, 4))
    yield make_loss(
        "MakeLoss", shape(1, 4), normalization=mode, grad_scale=number(), valid_thresh=number()
    )
    linear = bool(rng.integers(2))
    yield svm(shape(2, 2), margin=number(), regularization_coefficient=number(), use_linear=linear)
    yield sparse_identity(shape(2, 2), train=True, momentum=number() / 2)
    row = class_cross_entropy(shape(2, 2))
    yield dataclasses.replace(row, differentiable=False, unlike_mxnet="")
