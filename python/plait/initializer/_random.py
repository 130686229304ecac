"""Initializers that draw weights at random, from the generator that `mx.random.seed` sets."""

import math

import numpy as np

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Initializer, register


@register
class Uniform(Initializer):
    """Draws weights uniformly between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw(arr, "uniform", self.scale)


@register
class Normal(Initializer):
    """Draws weights from a normal distribution with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw(arr, "normal", self.sigma)


@register
class Xavier(Initializer):
    """Scales weights to their layer's width, after Glorot and Bengio (2010).

    `sqrt(magnitude / fan)` is the bound of a "uniform" draw or the standard deviation of a
    "gaussian" one. `factor_type` chooses the fan: "in", "out", or "avg" for their mean.
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        _check_choice("rnd_type", rnd_type, ("uniform", "gaussian"))
        _check_choice("factor_type", factor_type, ("avg", "in", "out"))
        if magnitude < 0:
            raise ValueError(f"magnitude must not be negative, got {magnitude}")
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = rnd_type
        self.factor_type = factor_type
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if len(arr.shape) < 2:
            raise ValueError(
                f"{type(self).__name__} needs two or more axes, but {name!r} has shape {arr.shape}"
            )
        outputs, inputs, *window = arr.shape
        channels = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type]
        _draw(arr, self.rnd_type, math.sqrt(self.magnitude / (channels * math.prod(window))))


@register
class MSRAPrelu(Xavier):
    """Scales weights for rectifiers with the given negative `slope`, after He et al. (2015)."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, magnitude=2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Orthogonal(Initializer):
    """Draws an orthogonal matrix times `scale`, with a row for each index of the first axis."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        _check_choice("rand_type", rand_type, ("uniform", "normal"))
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale = scale
        self.rand_type = rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw(arr, self.rand_type, 1.0)
        matrix = arr.asnumpy().astype(np.float64).reshape(arr.shape[0], -1)
        # Setting the singular values to 1 gives the nearest orthogonal matrix.
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
        arr[:] = (self.scale * left @ right).reshape(arr.shape)


def _draw(arr: NDArray, distribution: str, scale: float) -> None:
    if distribution == "uniform":
        nd.random.uniform(-scale, scale, out=arr)
    else:
        nd.random.normal(0, scale, out=arr)


def _check_choice(argument: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{argument} must be one of {choices}, got {value!r}")
