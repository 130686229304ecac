"""Inputs and plain definitions that the rows of the vision operators share."""

from dataclasses import dataclass, replace

import numpy as np

from support.operator_cases import Uniform, Whole


class Boxes(Uniform):
    """Rows that end in the corners of a box, whose sides are from `low` to `high`."""

    def draw(self, rng):
        rows = rng.uniform(0, 1, self.shape)
        rows[..., -4:-2] *= 1 - self.high
        rows[..., -2:] = rows[..., -4:-2] + self.low + rows[..., -2:] * (self.high - self.low)
        return rows


@dataclass(frozen=True)
class Regions(Whole):
    """Rows of (image, left, top, right, bottom) from `low` to `high`, or with six columns, of
    (image, x, y, width, height, degrees). They are in eighths, which every dtype holds exactly."""

    images: int = 1

    def draw(self, rng):
        count, columns = self.shape
        rows = rng.integers(8 * self.low, 8 * self.high, self.shape) / 8
        rows[:, 0] = rng.integers(self.images, size=count)
        if columns == 5:
            rows[:, 1:] = np.sort(rows[:, 1:].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
            rows[:, 3:] += 1 / 8
        else:
            rows[:, 5] = rng.integers(-180, 180, count)
        return rows


def interpolate(image, y, x):
    """The values of `image` (..., H, W) at points, as a sum of tents. Zeros surround it."""

    def tents(points, extent):
        return np.maximum(0, 1 - np.abs(points.reshape(-1, 1) - np.arange(extent)))

    y, x = np.broadcast_arrays(y, x)
    along_rows = image @ tents(x, image.shape[-1]).T
    values = np.sum(along_rows * tents(y, image.shape[-2]).T, axis=-2)
    return values.reshape(image.shape[:-2] + y.shape)


def forward_only(case):
    return replace(case, differentiable=False)


def unlike(why, case):
    return replace(case, unlike_mxnet=why)


def between(rng, low, high, count=None):
    """A random int from `low` to `high` inclusive, or a tuple of `count` of them."""
    values = rng.integers(low, high + 1, count)
    return int(values) if count is None else tuple(values.tolist())


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]
