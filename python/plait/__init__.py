"""Plait: a fast deep-learning runtime with the API and file formats of MXNet 1.x."""

# NumPy comes before the extension: it loads the environment's own C++ runtime. The extension would
# load the system's, which may be too old for a PyTorch that is imported later.
import numpy as _numpy  # noqa: F401

from . import (
    attribute,
    autograd,
    base,
    callback,
    context,
    contrib,
    engine,
    executor,
    image,
    initializer,
    io,
    kvstore,
    libinfo,
    lr_scheduler,
    metric,
    model,
    module,
    monitor,
    name,
    ndarray,
    operator,
    optimizer,
    profiler,
    random,
    recordio,
    resume,
    rnn,
    sequence,
    storage,
    symbol,
    terms,
    test_utils,
    visualization,
)
from . import image as img
from . import initializer as init
from . import kvstore as kv
from . import module as mod
from . import monitor as mon
from . import ndarray as nd
from . import random as rnd
from . import symbol as sym
from . import visualization as viz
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
    "autograd",
    "base",
    "callback",
    "context",
    "contrib",
    "cpu",
    "cpu_pinned",
    "current_context",
    "engine",
    "executor",
    "gpu",
    "image",
    "img",
    "init",
    "initializer",
    "io",
    "kv",
    "kvstore",
    "libinfo",
    "lr_scheduler",
    "metric",
    "mod",
    "model",
    "module",
    "mon",
    "monitor",
    "name",
    "nd",
    "ndarray",
    "operator",
    "optimizer",
    "profiler",
    "random",
    "recordio",
    "resume",
    "rnd",
    "rnn",
    "sequence",
    "storage",
    "sym",
    "symbol",
    "terms",
    "test_utils",
    "visualization",
    "viz",
]
