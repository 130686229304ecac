"""Sorts a network's arguments into data, labels, states and weights."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..io import DataDesc
from ..symbol import Symbol
from ._steps import GradReq, Shapes


class Roles:
    """The names of a network's data, labels, states and weights, and of the weights held fixed."""

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None,
        label_names: Sequence[str] | None,
        fixed_param_names: Sequence[str] | None,
        state_names: Sequence[str] | None,
    ) -> None:
        self._arguments = symbol.list_arguments()
        self.data = name_list("data_names", data_names)
        self.labels = name_list("label_names", label_names)
        self.states = name_list("state_names", state_names)
        self._fixed = name_list("fixed_param_names", fixed_param_names)
        for argument, names in (
            ("data_names", self.data),
            ("state_names", self.states),
            ("fixed_param_names", self._fixed),
        ):
            if fault := self._unknown(argument, names):
                raise ValueError(fault)
        if fault := self._unknown("label_names", self.labels):
            warnings.warn(fault, stacklevel=3)  # A metric may still have a use for them.

        # Programs that only predict name no labels, though their loss layer still takes one.
        labels = self.labels or [name for name in self._arguments if name.endswith("_label")]
        inputs = {*self.data, *labels, *self.states}
        self.weights = [name for name in self._arguments if name not in inputs]

    def describe(
        self, data_shapes: Shapes, label_shapes: Shapes | None
    ) -> tuple[list[DataDesc], list[DataDesc]]:
        """Checks that these are the shapes of the data and labels, and returns descriptions."""
        data = describe("data", data_shapes, self.data)
        labels = (
            describe("label", label_shapes, self.labels) if label_shapes and self.labels else []
        )
        return data, labels

    def grad_req(self, asked: GradReq, inputs_need_grad: bool) -> dict[str, str]:
        """A request for every argument: as asked for those that need gradients, else "null"."""
        if isinstance(asked, str):
            asked = dict.fromkeys(self._arguments, asked)
        elif not isinstance(asked, Mapping):
            if len(asked) != len(self._arguments):
                raise ValueError(f"grad_req has {len(asked)} entries for {self._arguments}")
            asked = dict(zip(self._arguments, asked, strict=True))
        if fault := self._unknown("grad_req", list(asked)):
            raise ValueError(fault)
        wanted = set(self.weights).difference(self._fixed)
        if inputs_need_grad:
            wanted.update(self.data)
        return {
            name: asked.get(name, "write") if name in wanted else "null" for name in self._arguments
        }

    def _unknown(self, argument: str, names: list[str]) -> str | None:
        """A message about any of `names` that the network lacks."""
        if unknown := sorted(set(names).difference(self._arguments)):
            return f"{argument} has {unknown}, but the network's arguments are {self._arguments}"
        return None


def name_list(argument: str, names: Sequence[str] | None) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{argument} must be a list of names; did you mean [{names!r}]?")
    return list(names or ())


def describe(role: str, shapes: Shapes, names: list[str]) -> list[DataDesc]:
    """Checks that `shapes` has the inputs `names`, in any order."""
    descs = [_to_desc(role, item) for item in shapes]
    given = [desc.name for desc in descs]
    if sorted(given) != sorted(names):
        raise ValueError(f"{role}_shapes describes {given}, but {role}_names is {names}")
    return descs


def _to_desc(role: str, item: Any) -> DataDesc:
    if isinstance(item, DataDesc):
        item = (*item, item.dtype, item.layout)
    try:
        name, shape, *dtype_and_layout = item
        return DataDesc(name, tuple(map(operator.index, shape)), *dtype_and_layout)
    except (TypeError, ValueError):
        raise TypeError(f"{role}_shapes must hold (name, shape) pairs, got {item!r}") from None
