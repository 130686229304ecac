"""`mixed` on symbols."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from .._mixed import Layer, Parameter, Term
from ..name import NameManager
from . import _notes, op
from ._functions import Group, var
from .symbol import Symbol


def mixed(
    terms: Iterable[Term | Symbol],
    size: int,
    bias: Symbol | str | bool | None = None,
    act: str | Callable[[Symbol], Symbol] = "linear",
    name: str | None = None,
) -> Symbol:
    """`act(sum of terms + bias)`, built from plain operators. `mx.terms` has the terms.

    Each gives (N, size), or images of `size` channels. A `bias` of True makes one. `act` is a
    function, or linear, sigmoid, tanh, relu, softmax, abs, square, exp, log, softrelu, brelu or
    stanh. New variables are called `NAME_bias` and, for term i, `NAME_i_weight`.
    """
    name = NameManager.current.get(name, "mixed")
    return Symbol(_SymbolLayer(terms, size, name).output(bias, act)._graph.renamed(name))


class _SymbolLayer(Layer[Symbol]):
    kind = Symbol

    def __init__(self, terms: Iterable[Term | Symbol], size: int, name: str) -> None:
        super().__init__(terms, size, name)
        self._own: dict[str, Symbol] = {}

    def parameter(self, given: Parameter, name: str, shape: tuple[int, ...] | None) -> Symbol:
        if isinstance(given, str):
            name, given = given, self._own[given] if given in self._own else self._find(given)
        if given is None:
            given = _variable(name, shape, frozenset(_notes.gather(None).items()))
        if not isinstance(given, Symbol):
            raise TypeError(f"[mixed] {name} must be a Symbol or a name, got {given!r}")
        self._own[str(given.name)] = given
        return given

    def add(self, values: list[Symbol]) -> Symbol:
        total = op.add_n(*values, name=f"{self.name}_sum")
        # It changes nothing, and fails on another size.
        return op.Reshape(total, shape=(0, self.size, -2), name=f"{self.name}_size")

    def add_bias(self, total: Symbol, bias: Symbol) -> Symbol:
        # The rank is not known yet. Only the shape of this sum is used, so it is never computed.
        form = op.sum(total, axis=1, exclude=True, keepdims=True, name=f"{self.name}_channels")
        bias = op.reshape_like(bias, form, name=f"{self.name}_bias_view")
        return op.broadcast_add(total, bias, name=f"{self.name}_biased")

    def _find(self, name: str) -> Symbol | None:
        """The variable of this name on which some term's input depends."""
        upstream = Group(x for term in self.terms for x in term.inputs if isinstance(x, Symbol))
        if name not in upstream.list_inputs():
            return None
        internals = upstream.get_internals()
        return internals[internals.list_outputs().index(name)]


# Layers side by side cannot see each other's variables, and a graph takes one node for a name.
@functools.lru_cache(maxsize=1 << 14)
def _variable(
    name: str, shape: tuple[int, ...] | None, notes: frozenset[tuple[str, str]]
) -> Symbol:
    return var(name, dict(notes), shape)
