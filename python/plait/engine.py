"""Running Python functions as engine tasks."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from . import _core
from .ndarray import NDArray

__all__ = ["bulk", "push", "set_bulk_size"]


def push(
    function: Callable[..., object], reads: Sequence[NDArray] = (), writes: Sequence[NDArray] = ()
) -> None:
    """Queues `function(*reads, *writes)` for when all earlier work on those arrays allows.

    The function runs on a thread of its own, where it may block, compute and wait. It must use its
    arguments, and not the arrays that they stand for, which are held until it returns. It may read
    all of them, and change those in `writes`. If it raises, those are spoiled, and if any array
    is spoiled already it is skipped.
    """
    if not callable(function):
        raise TypeError(f"push takes a function, got {type(function).__name__}")
    for role, arrays in (("reads", reads), ("writes", writes)):
        if isinstance(arrays, NDArray) or not all(isinstance(a, NDArray) for a in arrays):
            raise TypeError(f"{role} must be a list of NDArrays")
    label = getattr(function, "__name__", type(function).__name__)
    _core.push(lambda arrays: function(*arrays), [*reads, *writes], len(reads), label, None)


_bulk_size = 0


def set_bulk_size(size: int) -> int:
    """Returns the last size given. Plait's tasks are cheap enough to need no batching."""
    global _bulk_size
    last, _bulk_size = _bulk_size, size
    return last


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """`set_bulk_size` for a `with` block."""
    last = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(last)
