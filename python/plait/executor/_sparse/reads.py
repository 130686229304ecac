"""Which rows of its tables a pass will read, where its arguments tell that."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from ..._attributes import flag
from ..._nodes import Entry, Node, Nodes
from ...ndarray import NDArray
from ...ndarray.sparse import CSRNDArray
from ...ndarray.sparse._parts import Integers


class Read(NamedTuple):
    argument: str
    #: Gives the rows from that argument and the table's length; None for all. -1 is no row.
    rows: Callable[[NDArray, int], Integers | None]


def find_reads(nodes: Nodes, tables: Collection[str]) -> dict[str, list[Read] | None]:
    """None for a table of which any row may be read."""
    reads: dict[str, list[Read]] = {name: [] for name in tables}
    unknown = {head.variable for head in nodes.heads}
    for name, node, place in nodes.uses():
        if name in reads:
            sources = _sources(node, place)
            known = [Read(entry.variable, rows) for entry, rows in sources if entry.variable]
            reads[name] += known
            if not known or len(known) < len(sources):
                unknown.add(name)
    return {name: None if name in unknown else found for name, found in reads.items()}


def _sources(node: Node, place: int) -> list[tuple[Entry, Callable[..., Integers | None]]]:
    inputs, attrs = node.inputs, node.attrs
    is_weight_or_bias = place == 2 or (place == 3 and not flag(attrs, "no_bias"))
    match node.op:
        case "Embedding" if place == 1:
            return [(inputs[0], _clipped)]
        case "dot" if place == 1 and not any(flag(attrs, f"transpose_{side}") for side in "ab"):
            return [(inputs[0], _columns)]
        case "nce_loss" if is_weight_or_bias:
            return [(inputs[1], _classes), (inputs[-1], _ids)]
        case "selective_fully_connected" if is_weight_or_bias:
            return [(inputs[1], _ids)]
        case "hierarchical_sigmoid_loss" if is_weight_or_bias:
            return [(inputs[1], _ancestors)]
    return []


def _ids(x: NDArray, length: int) -> Integers:
    return x.astype("int64", copy=False).asnumpy().ravel()


def _clipped(x: NDArray, length: int) -> Integers:
    return _ids(x, length).clip(0, length - 1)


def _columns(x: NDArray, length: int) -> Integers | None:
    return x._parts.indices.asnumpy() if isinstance(x, CSRNDArray) else None


def _classes(label: NDArray, length: int) -> Integers | None:
    return _columns(label, length) if label.ndim == 2 else _ids(label, length)


def _ancestors(label: NDArray, length: int) -> Integers:
    """The inner nodes above some leaves of a tree that has `length` of them."""
    leaves = _ids(label, length) + length + 1
    rows: Integers = (leaves[:, None] >> np.arange(1, (2 * length + 1).bit_length())).ravel() - 1
    return rows


def rows_read(reads: list[Read] | None, arguments: dict[str, NDArray], length: int) -> Integers:
    """Ascending, and each once."""
    found = [rows(arguments[name], length) for name, rows in reads or ()]
    known = [rows for rows in found if rows is not None]
    if reads is None or len(known) < len(found):
        return np.arange(length)
    ids = np.concatenate([np.empty(0, np.int64), *known])
    return np.asarray(np.setdiff1d(ids, [-1]), np.int64)
