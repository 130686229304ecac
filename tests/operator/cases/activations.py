"""LeakyReLU. Activation's rows are with the element-wise operators."""

import dataclasses

import numpy as np
from scipy import special

from support.operator_cases import Case

IMAGES = (2, 3, 5, 4)


def leaky_relu(shape, **attrs):
    slope = attrs.get("slope", 0.25)
    mean_slope = (attrs.get("lower_bound", 0.125) + attrs.get("upper_bound", 0.334)) / 2
    references = {
        "leaky": lambda x: np.where(x > 0, x, slope * x),
        "rrelu": lambda x: np.where(x > 0, x, mean_slope * x),
        "elu": lambda x: np.where(x > 0, x, slope * np.expm1(x)),
        "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
        "gelu": lambda x: x * special.ndtr(x),
    }
    act_type = attrs.get("act_type", "leaky")
    faults = {"rrelu": "MXNet ends the process", "selu": "MXNet's gradient is wrong below 0"}
    unlike = faults.get(act_type, "")
    return Case("LeakyReLU", [shape], references[act_type], attrs, unlike_mxnet=unlike)


def prelu(shape, gamma, **attrs):
    def reference(x, slopes):
        if slopes.ndim == 1:
            slopes = slopes.reshape(-1, *[1] * (x.ndim - 1 - attrs.get("axis", 1)))
        return np.where(x > 0, x, slopes * x)

    return Case(
        "LeakyReLU",
        [shape, gamma],
        reference,
        {"act_type": "prelu", **attrs},
        empty=[0],
        covers=["_aligned_slopes"],
        unlike_mxnet="Plait's own" if attrs else "",
    )


CASES = [
    leaky_relu(IMAGES),
    leaky_relu((130, 131), slope=-2),
    leaky_relu(IMAGES, act_type="elu", slope=1.5),
    leaky_relu(IMAGES, act_type="selu"),
    leaky_relu(IMAGES, act_type="gelu"),
    leaky_relu(IMAGES, act_type="rrelu", lower_bound=0.25, upper_bound=0.75),
    prelu(IMAGES, (3,)),
    prelu(IMAGES, (1,)),
    dataclasses.replace(prelu(IMAGES, (1, 3, 1, 1)), unlike_mxnet="MXNet refuses these slopes"),
    prelu(IMAGES, (4,), axis=3),
    prelu((5, 7), (7,)),
]


def vary(rng):
    shape = tuple(rng.integers(1, 7, rng.integers(2, 5)).tolist())
    for act_type in ["leaky", "elu", "gelu"]:
        yield leaky_relu(shape, act_type=act_type, slope=round(float(rng.uniform(0, 2)), 2))
    selu = leaky_relu(shape, act_type="selu")
    yield dataclasses.replace(selu, differentiable=False, unlike_mxnet="")
    yield prelu(shape, shape[1:2])
