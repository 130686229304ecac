"""The names and contents of a checkpoint's files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypeAlias

from . import ndarray as nd
from ._files import FilePath
from .ndarray import NDArray
from .symbol import Symbol

Params: TypeAlias = dict[str, NDArray]

_STATE_ENDINGS = ("moving_mean", "moving_var", "moving_avg", "running_mean", "running_var")


def symbol_path(prefix: FilePath) -> str:
    return f"{os.fspath(prefix)}-symbol.json"


def params_path(prefix: FilePath, epoch: int) -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.params"


def states_path(prefix: FilePath, epoch: int) -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.states"


def write_params(
    path: FilePath, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]
) -> None:
    """Saves weights and auxiliary states in one file, marked apart by their names."""
    marked = {f"arg:{name}": array for name, array in arg_params.items()}
    marked |= {f"aux:{name}": array for name, array in aux_params.items()}
    nd.save(path, marked)


def read_params(path: FilePath, symbol: Symbol | None = None) -> tuple[Params, Params]:
    """Loads weights and auxiliary states.

    Gluon saves names with no mark. `symbol` tells which of those are states; without it, their
    endings do.
    """
    arrays = nd.load(path) or {}  # An empty file loads as a list.
    if not isinstance(arrays, dict):
        raise ValueError(f"{path} is not a parameter file: its arrays have no names")
    params: dict[str, Params] = {"arg": {}, "aux": {}}
    unmarked = {}
    for key, array in arrays.items():
        if array is None:  # The record stands for no array.
            continue
        kind, colon, name = key.partition(":")
        if colon and kind in params:
            params[kind][name] = array
        else:
            unmarked[key] = array
    states = {name for name in unmarked if name.endswith(_STATE_ENDINGS)}
    if unmarked and symbol is not None:
        states = set(symbol.list_auxiliary_states())
    for name, array in unmarked.items():
        params["aux" if name in states else "arg"].setdefault(name, array)
    return params["arg"], params["aux"]
