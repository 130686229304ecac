"""Plait: a fast deep-learning runtime with the API and file formats of MXNet 1.x."""

from . import (
    attribute,
    base,
    context,
    executor,
    initializer,
    io,
    lr_scheduler,
    metric,
    name,
    ndarray,
    optimizer,
    random,
    storage,
    symbol,
)
from . import initializer as init
from . import ndarray as nd
from . import random as rnd
from . import symbol as sym
from ._core import __version__
from .attribute import AttrScope
from .base import MXNetError
from .context import Context, cpu, cpu_pinned, current_context, gpu

__all__ = [
    "AttrScope",
    "Context",
    "MXNetError",
    "__version__",
    "attribute",
    "base",
    "context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "executor",
    "gpu",
    "init",
    "initializer",
    "io",
    "lr_scheduler",
    "metric",
    "name",
    "nd",
    "ndarray",
    "optimizer",
    "random",
    "rnd",
    "storage",
    "sym",
    "symbol",
]
