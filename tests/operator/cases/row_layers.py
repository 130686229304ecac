"""Layers that rescale the rows of a batch, or combine those of several. See test_costs.py too."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from support.operator_cases import Case, Uniform, Whole


class Frozen(Whole):
    """Real numbers that get no gradient."""

    def draw(self, rng):
        return rng.uniform(self.low, self.high, self.shape)


def own(op, inputs, reference, attrs=None, **more):
    return Case(op, inputs, reference, attrs or {}, unlike_mxnet="Plait's own", **more)


def batch_convolution(data, filters, **attrs):
    rank = len(data) - 2
    stride = np.broadcast_to(attrs.get("stride", 1), rank)
    pad = np.broadcast_to(attrs.get("pad", 0), rank)

    def reference(x, w):
        padded = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad, strict=True)])
        windows = sliding_window_view(padded, w.shape[3:], tuple(range(2, x.ndim)))
        windows = windows[(slice(None), slice(None), *(slice(None, None, s) for s in stride))]
        places, taps = "xyz"[:rank], "ijk"[:rank]
        return np.einsum(f"nc{places}{taps},nfc{taps}->nf{places}", windows, w)

    covers = ["_batch_convolution_data_grad", "_batch_convolution_filter_grad"]
    inputs = [data, (data[0], filters[0], data[1], *filters[1:])]
    return own("batch_convolution", inputs, reference, attrs, covers=covers)


def shifted(a, b):
    rows = [ndimage.correlate1d(x, taps, mode="wrap") for x, taps in zip(a, b, strict=True)]
    return np.reshape(rows, a.shape)


def shift_grad(dy, a, b):
    each = [shifted(a, np.broadcast_to(tap, b.shape)) for tap in np.eye(b.shape[1])]
    return np.einsum("knm,nm->nk", each, dy)


def data_norm(shape, **attrs):
    def reference(x, stats):
        least, per_range, mean, per_deviation, decimal = stats
        return {
            "z_score": (x - mean) * per_deviation,
            "min_max": (x - least) * per_range,
            "decimal_scaling": x * decimal,
        }[attrs.get("strategy", "z_score")]

    return own("data_norm", [shape, Frozen((5, shape[1]), -2, 2)], reference, attrs, empty=[0])


def sum_to_one(shape):
    return own("sum_to_one_norm", [Uniform(shape, -0.1, 2)], lambda x: x / x.sum(1, keepdims=True))


def lerp(*shapes, **more):
    return own("lerp", shapes, lambda start, end, weight: start + weight * (end - start), **more)


def multiplex(shape, count):
    def reference(index, *candidates):
        return np.stack(candidates)[index.astype(int), np.arange(len(index))]

    return own(
        "multiplex", [Whole(shape[:1], 0, count), *[shape] * count], reference, integers=True
    )


def bilinear(batch, weight, **attrs):
    def reference(a, b, w, bias=0):
        return np.einsum("np,kpq,nq->nk", a, w, b, optimize=True) + bias

    inputs = [(batch, weight[1]), (batch, weight[2]), weight, weight[:1]]
    return own(
        "bilinear", inputs[: 3 if attrs.get("no_bias") else 4], reference, attrs, empty=[0, 1]
    )


def cosine(lhs, rhs, empty=None, **attrs):
    def reference(a, b):
        a, b = (
            x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), attrs.get("eps", 1e-8))
            for x in (a, b)
        )
        return np.atleast_1d(attrs.get("scale", 1) * (a * b).sum(-1))

    covers = ["_cosine_similarity_grad"]
    return own("cosine_similarity", [lhs, rhs], reference, attrs, empty=empty, covers=covers)


CASES = [
    batch_convolution((3, 2, 6, 5), (4, 3, 2)),
    batch_convolution((2, 3, 7, 6), (2, 3, 3), stride=2, pad=1),
    batch_convolution((4, 1, 5, 6), (1, 3, 3), stride=(1, 2), pad=(0, 2)),
    batch_convolution((1, 2, 9), (3, 4)),
    batch_convolution((2, 2, 3, 4, 3), (2, 2, 3, 1), pad=1),
    own("conv_shift", [(3, 7), (3, 3)], shifted),
    own("conv_shift", [(2, 2), (2, 9)], shifted),
    own("conv_shift", [(5, 1100), (5, 5)], shifted),
    own("_conv_shift_grad", [(3, 37), (3, 37), (3, 5)], shift_grad),
    data_norm((4, 3)),
    data_norm((70, 250), strategy="min_max"),
    data_norm((4, 3), strategy="decimal_scaling"),
    sum_to_one((4, 6)),
    sum_to_one((70, 250)),
    lerp((70, 250), (70, 250), (70, 1)),
    lerp((2, 3, 4, 5), (3, 1, 1), (2, 1, 4, 5), empty=[0, 2]),
    lerp((3, 1, 4), (2, 3, 5, 4), (3, 1, 1), empty=[1]),
    lerp((3, 2), (3, 2), (), empty=[0, 1]),
    multiplex((6, 4), 3),
    multiplex((50, 20, 18), 2),
    multiplex((5,), 1),
    bilinear(4, (3, 2, 5)),
    bilinear(30, (20, 35, 3), no_bias=True, num_hidden=20),
    cosine((5, 4), (5, 4)),
    cosine((40, 530), (1, 530), empty=[0], scale=5),
    cosine((3, 1, 21), (3, 4, 21)),
    cosine((9, 2), (9, 2), eps=1.5),
    cosine((6,), (6,), empty=[]),
]
