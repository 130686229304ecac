"""What every cell has: named variables, states and a way to unroll."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from .. import ndarray as nd
from .. import symbol as sym
from .._checkpoint import Params
from ..ndarray import NDArray
from ..symbol import Symbol
from ._steps import Steps, apart, in_form

#: An `act_type` of `Activation`, or a function of a symbol that takes a `name` too.
Activation: TypeAlias = str | Callable[..., Symbol]
StateInfo: TypeAlias = list[dict[str, Any]]
#: The outputs and the last states.
Unrolled: TypeAlias = tuple[Steps, list[Any]]


class RNNParams:
    """Variables by name. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable called `prefix + name`, which is made from `kwargs` the first time."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = sym.var(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """One step of a recurrence. A subclass overrides `__call__` and `state_info`.

    `prefix` starts the names of its nodes, and of its variables unless `params` is given.
    """

    _num_hidden: int

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix = prefix
        self._params = RNNParams(prefix) if params is None else params
        self.reset()

    def reset(self) -> None:
        """Numbers steps and first states from 0 again, for another graph."""
        self._init_counter = self._counter = -1

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> tuple[Symbol, list[Symbol]]:
        """Takes one step, and returns its output and the next states."""
        raise NotImplementedError(f"{type(self).__name__} cannot take one step; use unroll")

    @property
    def params(self) -> RNNParams:
        return self._params

    @property
    def state_info(self) -> StateInfo:
        """The `shape` and `__layout__` of each state. An extent of 0 is the batch's."""
        raise NotImplementedError(f"{type(self).__name__} must override state_info")

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        """The first states. Each is `func` of a name, its `state_info` and `kwargs`."""
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(func(name=name, **(kwargs | (info or {}))))
        return states

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Params:
        """A copy of `args` that has an array for each gate in place of this cell's own."""
        unpacked = dict(args)
        for whole, parts in self._names_by_gate():
            array, rows = unpacked.pop(whole), self._num_hidden
            for i, part in enumerate(parts):
                unpacked[part] = array[i * rows : (i + 1) * rows].copy()
        return unpacked

    def pack_weights(self, args: Mapping[str, NDArray]) -> Params:
        """The inverse of `unpack_weights`."""
        packed = dict(args)
        for whole, parts in self._names_by_gate():
            packed[whole] = nd.concat(*map(packed.pop, parts), dim=0)
        return packed

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        """Takes `length` steps, and returns the outputs and the last states.

        `inputs` is one symbol in `layout`, or a list with one for each step. `merge_outputs` asks
        for the first form or the second; None leaves the outputs as they come.
        """
        self.reset()
        steps = apart(inputs, length, layout)
        states = list(self.begin_state() if begin_state is None else begin_state)
        outputs = []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
        return in_form(outputs, length, layout, merge_outputs), states

    def _get_activation(self, inputs: Symbol, activation: Activation, **kwargs: Any) -> Symbol:
        """Cells that were written for MXNet call this."""
        return activate(inputs, activation, **kwargs)

    def _next_step(self) -> str:
        """How the names of the next step's nodes start."""
        self._counter += 1
        return f"{self._prefix}t{self._counter}_"

    def _names_by_gate(self) -> Iterator[tuple[str, list[str]]]:
        for source in ("i2h", "h2h") if self._gate_names else ():
            start = self._params._prefix + source
            for kind in "weight", "bias":
                yield f"{start}_{kind}", [f"{start}{gate}_{kind}" for gate in self._gate_names]


def activate(x: Symbol, activation: Activation, **kwargs: Any) -> Symbol:
    if callable(activation):
        return activation(x, **kwargs)
    result: Symbol = x._apply("Activation", act_type=activation, **kwargs)
    return result
