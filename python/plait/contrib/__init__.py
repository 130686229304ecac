"""What MXNet keeps apart as contributions."""

from ..ndarray import contrib as nd
from ..ndarray import contrib as ndarray
from ..symbol import contrib as sym
from ..symbol import contrib as symbol
from . import tensorboard

__all__ = ["nd", "ndarray", "sym", "symbol", "tensorboard"]
