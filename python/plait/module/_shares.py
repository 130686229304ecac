"""Cuts a batch into a share for each context, and joins the results."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

from .. import ndarray as nd
from ..base import MXNetError
from ..io import DataDesc
from ..ndarray import NDArray
from ..symbol import Symbol

#: The batch axis of an array that has none, and that every context gets whole.
WHOLE = -1


def share_sizes(size: int, loads: Sequence[float]) -> list[int]:
    """How many of `size` examples each context gets. Those that would get none are left off."""
    loads = loads[: max(size, 1)]
    total, stops = sum(loads), [0]
    for later, load in zip(reversed(range(len(loads))), itertools.accumulate(loads), strict=True):
        stops.append(min(max(round(size * load / total), stops[-1] + 1), size - later))
    return [stop - start for start, stop in itertools.pairwise(stops)]


def batch_axis(desc: DataDesc) -> int:
    """The axis that counts an input's examples, or `WHOLE`."""
    return DataDesc.get_batch_axis(desc.layout) if desc.shape else WHOLE


def common_size(inputs: Sequence[DataDesc]) -> int:
    """The number of examples, on which all inputs with a batch axis must agree."""
    sizes = {d.name: d.shape[axis] for d in inputs if (axis := batch_axis(d)) != WHOLE}
    if len(set(sizes.values())) != 1:
        raise ValueError(
            f"to share a batch among contexts, its inputs need one size along the N of their"
            f" layouts, but have {sizes}; an input whose layout has no N goes whole to each"
        )
    return next(iter(sizes.values()))


def with_shape(desc: DataDesc, shape: tuple[int, ...]) -> DataDesc:
    return DataDesc(desc.name, shape, desc.dtype, desc.layout)


def with_size(desc: DataDesc, size: int) -> DataDesc:
    """The same input for another number of examples."""
    axis = batch_axis(desc)
    if axis == WHOLE:
        return desc
    return with_shape(desc, (*desc.shape[:axis], size, *desc.shape[axis + 1 :]))


def cut(array: Any, axis: int, sizes: Sequence[int]) -> list[Any]:
    """Consecutive parts of these sizes along `axis`."""
    if axis == WHOLE or len(sizes) == 1:
        return [array] * len(sizes)
    if array.shape[axis] != sum(sizes):
        raise ValueError(f"expected {sum(sizes)} along axis {axis}, got shape {array.shape}")
    parts = itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0)))
    return [array[(*[slice(None)] * axis, part) if axis else part] for part in parts]


def join(parts: Sequence[NDArray], axis: int) -> NDArray:
    """The parts end to end, on the context of the first. Single numbers become a vector."""
    if len(parts) == 1:
        return parts[0]
    moved = [part.as_in_context(parts[0].context) for part in parts]
    return nd.concat(*moved, dim=axis) if parts[0].ndim else nd.stack(*moved)


def add_up(parts: Sequence[NDArray]) -> NDArray:
    """The sum, on the context of the first."""
    if len(parts) == 1:
        return parts[0]
    return nd.add_n(*(part.as_in_context(parts[0].context) for part in parts))


def declared_axis(layout: str | None) -> int:
    """The batch axis of an output or a state, from its `__layout__` attribute."""
    return max(DataDesc.get_batch_axis(layout), 0)


def output_axes(symbol: Symbol, inputs: Sequence[DataDesc]) -> list[int]:
    """For each output: as its layout says, else the axis that grows with the batch, else 0."""
    grown = [0] * len(symbol)
    if any(batch_axis(desc) > 0 for desc in inputs):
        with contextlib.suppress(MXNetError):  # The graph may spell out its batch size.
            small, large = (
                symbol.infer_shape_partial(**{d.name: with_size(d, size).shape for d in inputs})[1]
                for size in (2, 3)
            )
            grown = list(map(_first_difference, small, large))
    layouts = [symbol[i].attr("__layout__") for i in range(len(symbol))]
    return [declared_axis(x) if x else axis for x, axis in zip(layouts, grown, strict=True)]


def _first_difference(a: Sequence[int], b: Sequence[int]) -> int:
    return next((axis for axis, (m, n) in enumerate(zip(a, b, strict=False)) if m != n), 0)
