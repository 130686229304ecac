"""What `mixed` does alike on arrays and on symbols."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

if TYPE_CHECKING:
    from .ndarray import NDArray
    from .symbol import Symbol

Value: TypeAlias = "NDArray | Symbol"
#: A value; or among symbols, a variable's name, or None for a new variable.
Parameter: TypeAlias = "Value | str | None"
_Kind = TypeVar("_Kind", "NDArray", "Symbol")

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "linear": lambda x: x,
    "sigmoid": lambda x: x.sigmoid(),
    "tanh": lambda x: x.tanh(),
    "relu": lambda x: x.relu(),
    "softmax": lambda x: x.softmax(axis=1),
    "abs": lambda x: x.abs(),
    "square": lambda x: x.square(),
    "exp": lambda x: x.exp(),
    "log": lambda x: x.log(),
    "softrelu": lambda x: x._apply("Activation", "softrelu"),
    "brelu": lambda x: x.clip(0, 24),
    "stanh": lambda x: (x * (2 / 3)).tanh() * 1.7159,
}


@dataclass(frozen=True)
class Term:
    """One summand, which waits for a layer to give it a size and a name."""

    inputs: Sequence[Value]
    build: Callable[[Site], Value]


@dataclass(frozen=True)
class Site:
    """A term's place in a layer."""

    layer: Layer[Any]
    name: str

    @property
    def size(self) -> int:
        return self.layer.size

    def apply(self, operator: str, x: Value, *args: Any, **attrs: Any) -> Value:
        result: Value = x._apply(operator, *args, name=self.name, **attrs)
        return result

    def parameter(
        self, given: Parameter, shape: tuple[int, ...] | None = None, role: str = "weight"
    ) -> Value:
        """`shape` is what a new variable must state, as its operator would not deduce it."""
        result: Value = self.layer.parameter(given, f"{self.name}_{role}", shape)
        return result


class Layer(Generic[_Kind]):
    """The sum of some terms. A subclass supplies what differs between arrays and symbols."""

    kind: type[_Kind]

    def __init__(self, terms: Iterable[Term | _Kind], size: int, name: str) -> None:
        if isinstance(terms, Term | self.kind):
            raise TypeError("[mixed] terms must be a list, even of one")
        self.size, self.name = size, name
        self.terms: list[Term] = [self._as_term(term, i) for i, term in enumerate(terms)]
        if not self.terms:
            raise ValueError("[mixed] needs at least one term")
        if size < 1:
            raise ValueError(f"[mixed] size must be at least 1, got {size}")

    def output(self, bias: bool | Parameter, act: str | Callable[[_Kind], _Kind]) -> _Kind:
        if not callable(act) and act not in _ACTIVATIONS:
            raise ValueError(
                f"[mixed] act must be a function or one of {', '.join(_ACTIVATIONS)}, got {act!r}"
            )
        sites = (Site(self, f"{self.name}_{i}") for i in range(len(self.terms)))
        total = self.add([term.build(at) for term, at in zip(self.terms, sites, strict=True)])
        if bias is not None and bias is not False:
            given = None if bias is True else bias
            total = self.add_bias(total, self.parameter(given, f"{self.name}_bias", (self.size,)))
        result: _Kind = (act if callable(act) else _ACTIVATIONS[act])(total)
        return result

    def parameter(self, given: Parameter, name: str, shape: tuple[int, ...] | None) -> _Kind:
        raise NotImplementedError

    def add(self, values: list[Any]) -> _Kind:
        """Fails unless all have one shape, with `size` along axis 1."""
        raise NotImplementedError

    def add_bias(self, total: _Kind, bias: _Kind) -> _Kind:
        """Along axis 1."""
        raise NotImplementedError

    def _as_term(self, given: Any, place: int) -> Term:
        term = given if isinstance(given, Term) else Term([given], lambda at: given)
        for x in term.inputs:
            if not isinstance(x, self.kind):
                raise TypeError(
                    f"[mixed] the inputs of term {place} must be of type {self.kind.__name__},"
                    f" got {type(x).__name__}"
                )
        return term
