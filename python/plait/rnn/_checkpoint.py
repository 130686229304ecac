"""Checkpoints that hold an array for each gate, which fused and plain cells both load."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from .. import callback, model
from .._checkpoint import Params
from .._files import FilePath
from ..ndarray import NDArray
from ..symbol import Symbol
from ._base import BaseRNNCell
from ._containers import Container

_Cells: TypeAlias = BaseRNNCell | Sequence[BaseRNNCell]


def save_rnn_checkpoint(
    cells: _Cells,
    prefix: FilePath,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
) -> None:
    """`model.save_checkpoint`, with the weights of one cell or several unpacked."""
    unpacked = _as_one(cells).unpack_weights(arg_params)
    model.save_checkpoint(prefix, epoch, symbol, unpacked, aux_params)


def load_rnn_checkpoint(
    cells: _Cells, prefix: FilePath, epoch: int
) -> tuple[Symbol, Params, Params]:
    """`model.load_checkpoint`, with the weights packed for one cell or several."""
    symbol, arg_params, aux_params = model.load_checkpoint(prefix, epoch)
    return symbol, _as_one(cells).pack_weights(arg_params), aux_params


def do_rnn_checkpoint(
    cells: _Cells, prefix: FilePath, period: int = 1
) -> Callable[[int, Symbol, Params, Params], None]:
    """An epoch callback that saves such a checkpoint every `period` epochs."""
    save = callback.do_checkpoint(prefix, period)

    def save_unpacked(epoch: int, symbol: Symbol, arg_params: Params, aux_params: Params) -> None:
        save(epoch, symbol, _as_one(cells).unpack_weights(arg_params), aux_params)

    return save_unpacked


def _as_one(cells: _Cells) -> BaseRNNCell:
    return cells if isinstance(cells, BaseRNNCell) else Container(cells)
