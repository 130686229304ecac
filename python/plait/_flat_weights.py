"""Where each matrix and bias lies in the flat parameters of `RNN`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ._attributes import flag
from .ndarray import NDArray

#: For each mode, how the names of its gates' blocks end, in their order.
GATE_NAMES = {
    "rnn_relu": ("",),
    "rnn_tanh": ("",),
    "lstm": ("_i", "_f", "_c", "_o"),
    "gru": ("_r", "_z", "_o"),
}


@dataclass(frozen=True)
class FlatWeights:
    """The blocks of a stack of layers. Their names are such as `l0_i2h_f_weight`."""

    mode: str
    hidden: int
    layers: int
    bidirectional: bool
    projection: int | None = None
    input_projected: bool = False

    def __post_init__(self) -> None:
        if self.mode not in GATE_NAMES:
            raise ValueError(f"mode must be one of {list(GATE_NAMES)}, got {self.mode!r}")

    @staticmethod
    def of_node(attrs: Mapping[str, str]) -> FlatWeights:
        """From the attributes of an `RNN` node."""
        projection = attrs.get("projection_size", "None")
        return FlatWeights(
            attrs["mode"],
            int(attrs["state_size"]),
            int(attrs.get("num_layers", 1)),
            flag(attrs, "bidirectional"),
            None if projection == "None" else int(projection),
            flag(attrs, "input_projected"),
        )

    @property
    def directions(self) -> str:
        return "lr" if self.bidirectional else "l"

    def shapes(self, inputs: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each block in turn, where the first layer reads `inputs` features."""
        gates, outputs = GATE_NAMES[self.mode], self.projection or self.hidden
        sources = ["h2h"] if self.input_projected else ["i2h", "h2h"]
        cells = [(f"{way}{i}", i) for i in range(self.layers) for way in self.directions]
        for cell, layer in cells:
            widths = {"i2h": outputs * len(self.directions) if layer else inputs, "h2h": outputs}
            for source in sources:
                for gate in gates:
                    yield f"{cell}_{source}{gate}_weight", (self.hidden, widths[source])
            if self.projection:
                yield f"{cell}_h2r_weight", (self.projection, self.hidden)
        for cell, _ in cells:
            for source in sources:
                for gate in gates:
                    yield f"{cell}_{source}{gate}_bias", (self.hidden,)

    def views(self, name: str, flat: NDArray) -> dict[str, NDArray]:
        """The blocks of the array called `name`, sharing its memory."""
        per_input = self._size(1) - self._size(0)
        inputs = max(flat.size - self._size(0), 0) // per_input if per_input else 0
        if flat.shape != (self._size(inputs),):
            raise ValueError(
                f"{name!r} has shape {flat.shape}, but {self.layers} {self.mode} layer(s) of size"
                f" {self.hidden} take {self._size(0)} numbers, and {per_input} for each input"
            )
        views, start = {}, 0
        for block, shape in self.shapes(inputs):
            end = start + math.prod(shape)
            views[block], start = flat[start:end].reshape(shape), end
        return views

    def _size(self, inputs: int) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes(inputs))
