"""Checkpoints: a graph in `PREFIX-symbol.json`, and parameters in `PREFIX-EPOCH.params`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import symbol as sym
from ._checkpoint import Params, params_path, read_params, symbol_path, write_params
from ._feed_forward import FeedForward
from ._files import FilePath
from .metric import EvalMetric
from .ndarray import NDArray
from .symbol import Symbol

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


class BatchEndParam(NamedTuple):
    """What a callback learns after a batch. `locals` holds the variables of the calling loop."""

    epoch: int
    nbatch: int
    eval_metric: EvalMetric | None
    locals: Mapping[str, Any] | None


def save_checkpoint(
    prefix: FilePath,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Saves the parameters, and the graph unless it is None. Each file is replaced atomically.

    `remove_amp_cast` has no effect, as Plait inserts no casts.
    """
    if symbol is not None:
        symbol.save(symbol_path(prefix))
    path = params_path(prefix, epoch)
    write_params(path, arg_params, aux_params)
    logging.info("Wrote the checkpoint %s", path)


def load_params(prefix: FilePath, epoch: int) -> tuple[Params, Params]:
    """Returns a checkpoint's weights and its auxiliary states."""
    return read_params(params_path(prefix, epoch))


def load_checkpoint(prefix: FilePath, epoch: int) -> tuple[Symbol, Params, Params]:
    """Returns a checkpoint's graph, its weights and its auxiliary states."""
    symbol = sym.load(symbol_path(prefix))
    return symbol, *read_params(params_path(prefix, epoch), symbol)
