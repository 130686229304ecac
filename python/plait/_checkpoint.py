"""The names and contents of a checkpoint's files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypeAlias

from . import ndarray as nd
from ._files import FilePath
from .ndarray import NDArray

Params: TypeAlias = dict[str, NDArray]


def symbol_path(prefix: FilePath) -> str:
    return f"{os.fspath(prefix)}-symbol.json"


def params_path(prefix: FilePath, epoch: int) -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.params"


def write_params(
    path: FilePath, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]
) -> None:
    """Saves weights and auxiliary states in one file, marked apart by their names."""
    marked = {f"arg:{name}": array for name, array in arg_params.items()}
    marked |= {f"aux:{name}": array for name, array in aux_params.items()}
    nd.save(path, marked)


def read_params(path: FilePath) -> tuple[Params, Params]:
    """Loads the weights and auxiliary states that `write_params` saved."""
    arrays = nd.load(path) or {}  # An empty file loads as a list.
    if not isinstance(arrays, dict):
        raise ValueError(f"{path} is not a parameter file: its arrays have no names")
    params: dict[str, Params] = {"arg": {}, "aux": {}}
    for marked, array in arrays.items():
        kind, colon, name = marked.partition(":")
        if not colon:
            raise ValueError(f"{path} is not a parameter file: {marked!r} lacks 'arg:' or 'aux:'")
        if kind in params:
            params[kind][name] = array
    return params["arg"], params["aux"]
