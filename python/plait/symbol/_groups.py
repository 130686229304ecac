"""`recurrent_group` and `generate`, which call a function once to learn the graph of a step.

Throughout, a tuple is one packed batch, and a list holds several values.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from operator import index
from typing import Any

from .. import _core
from .._memory import Memory
from .._operators import operator_named
from ..attribute import AttrScope
from ..name import NameManager
from . import _notes
from ._functions import Group, var
from ._hooks import Hooks, Observer, Rescore, Restrict, Stop
from .symbol import Symbol

#: Returns `(outputs, next memories)`.
Step = Callable[..., tuple[Any, Any]]

_marks = itertools.count()


def recurrent_group(
    step: Step,
    inputs: Any,
    static_inputs: Any = None,
    memories: Any = None,
    reverse: bool = False,
    target_input: int = 0,
    name: str | None = None,
    attr: Mapping[str, str] | None = None,
) -> Symbol:
    """Runs a step once for each row, or each sub-sequence, of packed sequences.

    Each of the next three is one value or a list of them.

    - `inputs`: `(data, offsets)`, or if nested `(data, offsets, sub_offsets)`.
    - `static_inputs`: an array with a row for each sequence, or `(data, offsets)` with a whole
      sequence for each.
    - `memories`: a boot value of either of those forms, or a `sequence.Memory`.

    `step(*inputs, *static_inputs, *memories)` gets the entries of the sequences that are still
    live, and returns `(outputs, next memories)`. Each output comes back packed like the input
    numbered `target_input`. One that is `(data, offsets)` comes back as `data, offsets,
    sub_offsets`. With `reverse`, each sequence is walked from its end.
    """
    if not _listed(inputs):
        raise ValueError("[recurrent_group] there must be at least one sequence input")
    builder = _Builder("recurrent_group")
    for i, value in enumerate(_listed(inputs)):
        builder.add_input(f"input{i}", value)
    builder.add_statics_and_memories(static_inputs, memories)
    return builder.apply(step, {"reverse": reverse, "target_input": target_input}, name, attr)


def generate(
    step: Step,
    static_inputs: Any = None,
    memories: Any = None,
    bos_id: int | None = None,
    eos_id: int | None = None,
    beam_size: int = 1,
    num_results: int | None = None,
    max_length: int = 500,
    select: str = "max",
    log_prob: bool = True,
    *,
    restrict: Restrict | None = None,
    selective: bool = False,
    stop: Stop | None = None,
    rescore: Rescore | None = None,
    observers: Sequence[Observer] = (),
    name: str | None = None,
    attr: Mapping[str, str] | None = None,
) -> Symbol:
    """Decodes each source: greedily, at random with `select="sample"`, or by beam search.

    `step(tokens, *static_inputs, *memories)` is as in `recurrent_group`, and gets the last token of
    each live hypothesis, `bos_id` at first. Its first output holds each next token's probability,
    or without `log_prob` its score. A hypothesis ends at `eos_id`, or at `max_length` tokens.

    The result is `ids, offsets, scores`, with the `num_results` best of each source in turn. Any
    further outputs follow, along each source's best result, and then their offsets.

    - `restrict(prefixes, step)` gets `(source, tokens)` pairs, and returns the tokens that may
      follow each, or None. A `selective` step gets those after `tokens`, as a matrix padded with
      -1, and gives a value for each.
    - `stop(source, tokens, scores)` discards a candidate and its lower-ranked siblings if true.
    - `rescore(source, tokens, scores)` returns another total score for a candidate, or None.
    - `observer(event, step)` hears of each step's "start" and "end", and cancels if true.
    """
    if bos_id is None or eos_id is None:
        raise TypeError("[generate] bos_id and eos_id are required")
    hooks = Hooks(restrict, stop, rescore, observers)
    builder = _Builder("generate")
    for placeholder in ["input0", "input1"][: 1 + bool(selective)]:
        builder.add_argument("inputs", placeholder, "rows")
    builder.add_statics_and_memories(static_inputs, memories)
    attrs = {
        "bos_id": bos_id,
        "eos_id": eos_id,
        "beam_size": beam_size,
        "num_results": beam_size if num_results is None else num_results,
        "max_length": max_length,
        "select": select,
        "log_prob": log_prob,
    }
    return builder.apply(step, attrs, name, attr, hooks or None)


def _listed(values: Any) -> list[Any]:
    if isinstance(values, list | Symbol):
        return list(values)
    return [] if values is None or (isinstance(values, tuple) and not values) else [values]


class _Builder:
    """Gathers a node's inputs, and the placeholders that stand for them in its step."""

    def __init__(self, function: str) -> None:
        self._function = function
        self._kinds: dict[str, list[str]] = {"inputs": [], "statics": [], "memories": []}
        self._inputs: list[Symbol] = []
        self._placeholders: list[Symbol] = []
        self._arguments: list[Symbol | tuple[Symbol, ...]] = []

    def add_argument(
        self, role: str, name: str, kind: str, shape: Sequence[int] | None = None
    ) -> None:
        self._kinds[role].append(kind)
        parts = [var(name, shape=shape)]
        if kind == "sequences":
            parts.append(var(f"{name}_offsets"))
        self._placeholders += parts
        self._arguments.append(parts[0] if len(parts) == 1 else tuple(parts))

    def add_input(self, name: str, value: Any) -> None:
        parts = self._parts(name, value, (2, 3), "(data, offsets) or (data, offsets, sub_offsets)")
        self._inputs += parts
        self.add_argument("inputs", name, "rows" if len(parts) == 2 else "sequences")

    def add_statics_and_memories(self, statics: Any, memories: Any) -> None:
        for i, value in enumerate(_listed(statics)):
            self.add_argument(
                "statics", f"static{i}", self._take(f"static{i}", value, self._inputs)
            )
        for i, value in enumerate(_listed(memories)):
            name = f"memory{i}"
            if isinstance(value, Memory):
                self._add_memory(name, value)
            else:
                self.add_argument("memories", name, self._take(name, value, self._inputs))

    def apply(
        self,
        step: Step,
        attrs: dict[str, Any],
        name: str | None,
        attr: Mapping[str, str] | None,
        hooks: Hooks | None = None,
    ) -> Symbol:
        mark = str(next(_marks))
        with AttrScope(**{_core.MADE_IN_NOTE: mark}):
            returned = step(*self._arguments)
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise self._fault(f"the step must return (outputs, next memories), got {returned!r}")
        outputs, nexts = map(_listed, returned)
        if not outputs:
            raise self._fault("the step must have at least one output")
        results: list[Symbol] = []
        kinds = [self._take(f"output{i}", value, results) for i, value in enumerate(outputs)]
        self._take_nexts(nexts, results)

        roles = self._kinds | {"outputs": kinds}
        graph = _core.apply_to_step(
            operator_named(f"_{self._function}").op,
            NameManager.current.get(name, self._function),
            attrs | {role: " ".join(words) for role, words in roles.items() if words},
            _notes.gather(attr),
            [symbol._graph for symbol in self._inputs],
            Group(results)._graph,
            _core.Symbol.group([symbol._graph for symbol in self._placeholders]),
            mark,
            hooks,
        )
        return Symbol(graph)

    def _add_memory(self, name: str, memory: Memory) -> None:
        row = [memory.shape] if isinstance(memory.shape, Integral) else memory.shape
        shape = (0, *(row or ()))  # type: ignore[misc]
        if memory.bias is None:
            self.add_argument("memories", name, str(index(memory.id or 0)), shape)
            return
        (bias,) = self._parts(f"the bias of {name}", memory.bias, (1,), "an array")
        self._inputs.append(
            bias if memory.act == "linear" else bias._apply("Activation", memory.act)
        )
        self.add_argument("memories", name, "vector", None if row is None else shape)

    def _take_nexts(self, nexts: list[Any], results: list[Symbol]) -> None:
        kinds = self._kinds["memories"]
        if len(nexts) != len(kinds):
            raise self._fault(
                f"the step must return a list of {len(kinds)} next memories, got {len(nexts)}"
            )
        for i, (kind, value) in enumerate(zip(kinds, nexts, strict=True)):
            size, form = (2, "(data, offsets)") if kind == "sequences" else (1, "one array")
            results += self._parts(f"the next value of memory{i}", value, (size,), form)

    def _take(self, name: str, value: Any, into: list[Symbol]) -> str:
        """Appends the parts of `value`, and returns its kind."""
        parts = self._parts(name, value, (1, 2), "an array or (data, offsets)")
        into += parts
        return "rows" if len(parts) == 1 else "sequences"

    def _parts(self, name: str, value: Any, sizes: Sequence[int], form: str) -> list[Symbol]:
        parts = list(value) if isinstance(value, tuple) else [value]
        if len(parts) not in sizes or not all(isinstance(x, Symbol) and len(x) == 1 for x in parts):
            hint = "" if sizes == (1,) else ". A packed batch is a tuple"
            raise self._fault(f"{name} must be {form}, got {value!r}{hint}")
        return parts

    def _fault(self, message: str) -> TypeError:
        return TypeError(f"[{self._function}] {message}")
