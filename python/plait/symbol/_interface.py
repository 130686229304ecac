"""The members of a symbol that tell what it takes and gives: names, shapes and dtypes."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from operator import index
from typing import Any, TypeVar

from .. import _core
from .._dtype import NUMPY_TYPES, DTypeLike, dtype_name
from .._methods import OperatorMethods
from ..base import MXNetError

T = TypeVar("T")
Shape = tuple[int, ...]
# For the arguments, the outputs and the auxiliary states.
Facts = tuple[list[T], list[T], list[T]]
NO_FACTS = (None, None, None)


class Interface(OperatorMethods):
    __slots__ = ("_graph",)

    _graph: _core.Symbol

    def list_arguments(self) -> list[str]:
        """The names of the variables that callers supply: data, labels and weights."""
        return [name for name, is_state in self._graph.variables() if not is_state]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators update, such as moving averages."""
        return [name for name, is_state in self._graph.variables() if is_state]

    def list_inputs(self) -> list[str]:
        """The names of all variables."""
        return [name for name, _ in self._graph.variables()]

    def list_outputs(self) -> list[str]:
        return self._graph.output_names()

    def infer_shape(self, *args: Any, **kwargs: Any) -> Any:
        """The shapes of the arguments, outputs and auxiliary states, from those of some arguments.

        If any stays unknown, warns and returns three Nones.
        """
        facts = self._infer_shapes(self._by_name(args, kwargs))
        if unknown := self._unknown_shapes(facts):
            warnings.warn(f"cannot infer the shapes of {', '.join(unknown)}", stacklevel=2)
            return NO_FACTS
        return tuple([_zero_for_unknown(shape) for shape in group] for group in facts)

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Any:
        """As `infer_shape`, but an unknown extent is 0 and an unknown shape is ()."""
        facts = self._infer_shapes(self._by_name(args, kwargs))
        return tuple([_zero_for_unknown(shape) for shape in group] for group in facts)

    def infer_type(self, *args: DTypeLike, **kwargs: DTypeLike) -> Any:
        """The dtypes of the arguments, outputs and auxiliary states, from those of some arguments.

        Variables that nothing decides are float32.
        """
        facts = self._infer_types(self._by_name(args, kwargs))
        return tuple([NUMPY_TYPES.get(name or "") for name in group] for group in facts)

    def infer_type_partial(self, *args: DTypeLike, **kwargs: DTypeLike) -> Any:
        """As `infer_type`, but a dtype that nothing decides is None."""
        given = {name: dtype_name(dtype) for name, dtype in self._by_name(args, kwargs).items()}
        facts = self._grouped(*self._graph.infer_types(given))
        return tuple([NUMPY_TYPES.get(name or "") for name in group] for group in facts)

    def _forms(
        self, shapes: Mapping[str, Sequence[int]], dtypes: Mapping[str, DTypeLike]
    ) -> dict[str, tuple[Shape, str | None]]:
        """The shape and dtype of each argument and state. Fails if a shape stays unknown."""
        found, types = self._infer_shapes(shapes), self._infer_types(dtypes)
        if unknown := self._unknown_shapes(found):
            raise MXNetError(f"cannot infer the shapes of {', '.join(unknown)} from {shapes}")
        names = self.list_arguments() + self.list_auxiliary_states()
        facts = zip(names, found[0] + found[2], types[0] + types[2], strict=True)
        return {name: (shape or (), dtype) for name, shape, dtype in facts}

    def _infer_shapes(self, given: Mapping[str, Sequence[int]]) -> Facts[Shape | None]:
        known = {name: [index(n) or -1 for n in shape] for name, shape in given.items() if shape}
        return self._grouped(*self._graph.infer_shapes(known))

    def _infer_types(self, given: Mapping[str, DTypeLike]) -> Facts[str | None]:
        found, _ = self._graph.infer_types({k: dtype_name(v) for k, v in given.items()})
        complete = {k: v or "float32" for k, v in zip(self.list_inputs(), found, strict=True)}
        return self._grouped(*self._graph.infer_types(complete))

    def _grouped(self, of_variables: list[T], of_outputs: list[T]) -> Facts[T]:
        pairs = list(zip(of_variables, self._graph.variables(), strict=True))
        arguments = [fact for fact, (_, is_state) in pairs if not is_state]
        return arguments, of_outputs, [fact for fact, (_, is_state) in pairs if is_state]

    def _unknown_shapes(self, facts: Facts[Shape | None]) -> list[str]:
        names = self.list_arguments() + self.list_auxiliary_states()
        shapes = zip(names, facts[0] + facts[2], strict=True)
        return [name for name, shape in shapes if shape is None or -1 in shape]

    def _by_name(self, args: Sequence[T | None], kwargs: Mapping[str, T | None]) -> dict[str, T]:
        if unknown := kwargs.keys() - self.list_inputs():
            known = ", ".join(self.list_inputs())
            raise MXNetError(f"there is no variable {min(unknown)!r}; the symbol has {known}")
        names = self.list_arguments() if args else []
        if len(args) > len(names):
            raise ValueError(f"the symbol has the arguments {names}, got {len(args)} values")
        given = dict(zip(names, args, strict=False)) | dict(kwargs)
        return {name: value for name, value in given.items() if value is not None}


def _zero_for_unknown(shape: Shape | None) -> Shape:
    return tuple(max(extent, 0) for extent in shape or ())
