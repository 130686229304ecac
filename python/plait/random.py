"""Seeding, and random arrays."""

import operator

from . import _core
from ._alias_sampler import AliasSampler
from .context import Context
from .ndarray.random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)

__all__ = [
    "AliasSampler",
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
]


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Makes the random numbers that follow repeatable, whatever the number of threads.

    All devices draw from one sequence, so `ctx` makes no difference. NumPy is not seeded.
    """
    _core.seed(operator.index(seed_state) % 2**64)
