"""Seeding, and random arrays."""

import operator

from . import _core
from .context import Context
from .ndarray.random import normal, randint, randn, uniform

__all__ = ["normal", "randint", "randn", "seed", "uniform"]


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Makes the random numbers that follow repeatable, whatever the number of threads.

    All devices draw from one sequence, so `ctx` makes no difference. NumPy is not seeded.
    """
    _core.seed(operator.index(seed_state) % 2**64)
