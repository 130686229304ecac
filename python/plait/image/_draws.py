"""Where augmentations get their random numbers."""

import contextlib
import random
from collections.abc import Iterator
from contextvars import ContextVar
from typing import cast

import numpy as np

_own: ContextVar[random.Random | None] = ContextVar("own", default=None)


@contextlib.contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Makes this thread's draws a function of `key` alone."""
    token = _own.set(random.Random(repr(key)))
    try:
        yield
    finally:
        _own.reset(token)


def generator() -> random.Random:
    """Outside `seeded` it is Python's own, so that `random.seed` works as with MXNet."""
    return _own.get() or cast(random.Random, random)


def array_generator() -> np.random.RandomState:
    """Outside `seeded` it is NumPy's own, likewise."""
    if (own := _own.get()) is None:
        return cast(np.random.RandomState, np.random)
    return np.random.RandomState(np.random.PCG64(own.getrandbits(64)))
