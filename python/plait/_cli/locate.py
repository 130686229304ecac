"""Finds a model's two files from whatever the user called it."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from .._checkpoint import params_path, symbol_path
from .report import CommandError, listing

_ARRAY_FILE_MAGIC = (0x112).to_bytes(8, "little")


class ModelFiles(NamedTuple):
    """One of them may be absent."""

    graph: str | None
    weights: str | None


def locate(names: Sequence[str], epoch: int | None) -> ModelFiles:
    if len(names) > 2:
        raise CommandError(f"a model is one name or two files, got {listing(names)}")
    files = [name for name in names if len(names) == 2 or _is_file(name)]
    graphs = [name for name in files if not _holds_weights(name)]
    weights = [name for name in files if name not in graphs]
    if weights and epoch is not None:
        raise CommandError(f"give either {weights[0]} or --epoch, and not both")

    if len(files) == 2:
        if len(graphs) != 1:
            raise CommandError(f"{listing(names)} are not one graph and one .params file")
        return ModelFiles(graphs[0], weights[0])
    if weights:
        return _beside_weights(weights[0])
    if graphs:
        return _beside_graph(graphs[0], epoch)
    return _from_prefix(names[0], epoch)


def is_model_file(name: str) -> bool:
    return name.endswith(".json") or (os.path.isfile(name) and _holds_weights(name))


def _is_file(name: str) -> bool:
    """A prefix wins over a file that happens to have the same name."""
    return os.path.isfile(name) and not os.path.isfile(symbol_path(name))


def _holds_weights(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(len(_ARRAY_FILE_MAGIC))
    # The name decides for a damaged file, so that the right reader says what is wrong with it.
    return start == _ARRAY_FILE_MAGIC or path.endswith(".params")


def _from_prefix(name: str, epoch: int | None) -> ModelFiles:
    if graph := _graph_of(name) or _graph_of(name.removesuffix("-")):  # Tab stops at the dash.
        return _beside_graph(graph, epoch)
    if os.path.isfile(f"{name}.params"):
        return locate([f"{name}.params"], epoch)
    if os.path.isdir(name):
        return _beside_graph(_graph_in(name), epoch)
    if weights := _weights_of(name, epoch):
        return ModelFiles(None, weights)
    if name.endswith((".json", ".params")):
        raise CommandError(f"there is no file {name}")
    raise CommandError(f"there is no model {name}: no such file, and no {symbol_path(name)}")


def _beside_graph(graph: str, epoch: int | None) -> ModelFiles:
    return ModelFiles(graph, _weights_of(re.sub(r"(-symbol)?\.json$", "", graph), epoch))


def _beside_weights(weights: str) -> ModelFiles:
    stem = weights.removesuffix(".params")
    return ModelFiles(_graph_of(stem) or _graph_of(re.sub(r"-\d+$", "", stem)), weights)


def _graph_of(prefix: str) -> str | None:
    return next(filter(os.path.isfile, [symbol_path(prefix), f"{prefix}.json"]), None)


def _graph_in(folder: str) -> str:
    names = sorted(name for name in os.listdir(folder) if name.endswith(".json"))
    graphs = [name for name in names if name.endswith("-symbol.json")] or names
    if not graphs:
        raise CommandError(f"the folder {folder} holds no -symbol.json")
    if len(graphs) > 1:
        raise CommandError(f"the folder {folder} holds several models; name one: {listing(graphs)}")
    return os.path.join(folder, graphs[0])


def _weights_of(prefix: str, epoch: int | None) -> str | None:
    folder, stem = os.path.split(prefix)
    names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    matches = (re.fullmatch(re.escape(stem) + r"-(\d{4,})\.params", name) for name in names)
    paths = {int(match[1]): os.path.join(folder, match[0]) for match in matches if match}
    if epoch is None:
        unnumbered = f"{prefix}.params"
        return paths[max(paths)] if paths else unnumbered if os.path.isfile(unnumbered) else None
    if epoch not in paths:
        others = f"; the epochs are {listing(list(map(str, sorted(paths))))}" if paths else ""
        raise CommandError(f"there is no file {params_path(prefix, epoch)}{others}")
    return paths[epoch]
