"""Values for the inputs that say where sequences lie, for which random ones would not do."""

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .._network import Network, Node, Role, Value


def sequence_inputs(network: Network) -> dict[str, NumpyArray[np.int64]]:
    """By name: lengths that leave no padding, and offsets that share the rows out evenly."""
    values: dict[str, NumpyArray[np.int64]] = {}
    cuts: set[tuple[int, int, str]] = set()
    for node in network.nodes:
        for port, value in zip(node.ports, node.inputs, strict=True):
            if value.node.role not in (Role.INPUT, Role.LABEL) or not value.shape:
                continue
            if port in ("sequence_length", "data_lengths") and (shape := node.inputs[0].shape):
                values[value.name] = np.full(value.shape, shape[int(node.attrs.get("axis", 0))])
            elif port.endswith("offsets") and (shape := _shape_cut_by(node, port)):
                cuts.add((shape[0], value.shape[0], value.name))

    # Of two over the same rows, the shorter picks from the longer, so that they can be nested.
    finer: dict[int, NumpyArray[np.int64]] = {}
    for rows, size, name in sorted(cuts, reverse=True):
        bounds = finer.get(rows, np.arange(rows + 1))
        values[name] = finer[rows] = bounds[np.arange(size) * (len(bounds) - 1) // max(size - 1, 1)]
    return values


def _shape_cut_by(node: Node, port: str) -> tuple[int, ...] | None:
    """That of the packed rows to which the offsets at `port` belong."""
    inputs: dict[str, Value] = dict(zip(node.ports, node.inputs, strict=True))
    stem = port.removesuffix("_offsets").removesuffix("_sub")
    names = (name for name in (stem, "like", *node.ports) if not name.endswith("offsets"))
    return next((inputs[name].shape for name in names if name in inputs), None)
