import numpy as np

from support.operator_cases import Case, Uniform, Whole


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(op, shape, unlike_mxnet="", **attrs):
    axis = attrs.get("axis", -1)

    def reference(x):
        y = log_softmax((-x if op == "softmin" else x) / attrs.get("temperature", 1), axis)
        return y if op == "log_softmax" else np.exp(y)

    return Case(
        op,
        [Uniform(shape, -4, 4)],
        reference,
        attrs,
        out_dtype=lambda dtype: attrs.get("dtype", dtype),
        empty=None if axis else [],
        unlike_mxnet=unlike_mxnet,
    )


def softmax_with_length(shape, axis):
    def reference(x, length):
        places = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
        powers = np.exp(x) * (places < np.expand_dims(length, axis))
        return powers / np.maximum(powers.sum(axis, keepdims=True), 1e-30)

    lengths = Whole(tuple(np.delete(shape, axis).tolist()), -1, shape[axis] + 2)
    attrs = {"axis": axis, "use_length": True}
    unlike = "MXNet's lengths must be integers"
    return Case("softmax", [shape, lengths], reference, attrs, unlike_mxnet=unlike)


def softmax_activation(shape, **attrs):
    axis = 1 if attrs.get("mode") == "channel" else -1
    return Case("SoftmaxActivation", [shape], lambda x: np.exp(log_softmax(x, axis)), attrs)


def softmax_output(shape, label, unlike_mxnet="", **attrs):
    """`label` is the shape of class numbers, or None for probabilities."""
    last = tuple(range(1, len(shape)))
    axis = (1,) if attrs.get("multi_output") else last[-1:] if attrs.get("preserve_shape") else last
    classes = int(np.prod([shape[i] for i in axis]))
    positions = int(np.prod(shape[2:])) if attrs.get("multi_output") else 1

    def rows(x):
        return np.moveaxis(x, axis, range(-len(axis), 0)).reshape(-1, classes)

    def reference(x, _):
        return np.exp(log_softmax(x, axis))

    def cross_entropy(x, labels):
        log_y = rows(log_softmax(x, axis))
        if label is None:
            # Written so that the gradient is y - labels even if they do not add up to 1.
            return np.sum(rows(x) - log_y) / classes - np.sum(x * labels)
        labels = labels.reshape(-1, 1)
        alpha = attrs.get("smooth_alpha", 0)
        target = np.where(labels == np.arange(classes), 1 - alpha, alpha / (classes - 1))
        valid = labels != attrs.get("ignore_label", -1)
        divisors = {"null": positions, "batch": labels.size, "valid": valid.sum()}
        total = -np.sum(target * log_y * (valid if attrs.get("use_ignore") else 1))
        return total / max(divisors[attrs.get("normalization", "null")], 1)

    return Case(
        "SoftmaxOutput",
        [shape, Whole(shape, 0, 2) if label is None else Whole(label, 0, classes)],
        reference,
        attrs,
        loss=lambda _, x, labels: attrs.get("grad_scale", 1) * cross_entropy(x, labels),
        covers=["_softmax_output_grad"],
        unlike_mxnet=unlike_mxnet,
    )


CASES = [
    softmax_output((5, 10), (5,)),
    softmax_output((5, 10), None, grad_scale=0.5),
    softmax_output((2, 3, 4), None, multi_output=True),
    softmax_output((5, 3, 2), (5,), "MXNet wants labels of shape (5, 3), and reads the first 5"),
    softmax_output((2, 3, 4, 5), (2, 20), multi_output=True),
    softmax_output((2, 3, 4, 5), (2, 1, 4, 5), multi_output=True),
    softmax_output((5, 4), (5,), smooth_alpha=0.2, grad_scale=3),
    softmax_output((2, 3, 4), (2, 4), "MXNet does not smooth", multi_output=True, smooth_alpha=0.2),
    softmax_output((300, 101), (300,)),
    softmax_with_length((9, 21), -1),
    softmax_with_length((3, 5, 19), 1),
    softmax_activation((4, 3)),
    softmax_activation((2, 3, 4, 5), mode="channel"),
    softmax("softmin", (3, 37), temperature=2.5),
    softmax("softmin", (2, 5, 19), axis=1),
]
for op in ["softmax", "log_softmax"]:
    CASES += [
        softmax(op, (4, 3)),
        softmax(op, (4, 1)),
        softmax(op, (3, 37), temperature=2.5),
        softmax(op, (2, 5, 19), axis=1),
        softmax(op, (5, 3), axis=0, temperature=0.5),
        softmax(op, (9, 1001)),
        softmax(op, (3, 11, 401), axis=-2),
        softmax(op, (4, 3), dtype="float32"),
        softmax(op, (4, 3), "MXNet computes in the input's dtype", dtype="float64"),
    ]
for shape, label, layout in [
    ((9, 3), (9,), {}),
    ((2, 3, 4, 5), (2, 4, 5), {"multi_output": True}),
    ((2, 5, 3), (2, 5), {"preserve_shape": True}),
]:
    for normalization in ["null", "batch", "valid"]:
        for use_ignore in [False, True]:
            attrs = {"normalization": normalization, "use_ignore": use_ignore, "ignore_label": 1}
            CASES.append(softmax_output(shape, label, **layout, **attrs))


def vary(rng):
    def random_shape():
        return tuple(rng.integers(2, 7, rng.integers(2, 5)).tolist())

    for op in ["softmax", "log_softmax", "softmin"]:
        axis, temperature = int(rng.integers(-2, 2)), float(rng.choice([0.5, 1, 3]))
        yield softmax(op, random_shape(), axis=axis, temperature=temperature)
    yield softmax_activation(random_shape()[:2])
    yield softmax_activation((3, *random_shape()), mode="channel")

    shape = (2, *random_shape())
    attrs = {
        "normalization": str(rng.choice(["null", "batch", "valid"])),
        "use_ignore": bool(rng.integers(2)),
        "ignore_label": int(rng.integers(2)),
        "grad_scale": float(rng.choice([0.5, 1, 3])),
    }
    yield softmax_output(shape, (2, *shape[2:]), multi_output=True, **attrs)
    yield softmax_output(shape, shape[:-1], preserve_shape=True, **attrs)
    yield softmax_output(shape[1:3], shape[1:2], smooth_alpha=0.125, **attrs)
