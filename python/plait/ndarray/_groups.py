"""`recurrent_group` and `generate` on arrays: the symbol is built, and then its calls are made."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import _core
from .._memory import Memory
from ..base import MXNetError
from ..name import NameManager
from .ndarray import NDArray

if TYPE_CHECKING:
    from ..symbol._groups import Step
    from ..symbol._hooks import Observer, Rescore, Restrict, Stop


def recurrent_group(
    step: Step,
    inputs: Any,
    static_inputs: Any = None,
    memories: Any = None,
    reverse: bool = False,
    target_input: int = 0,
    *,
    params: Mapping[str, NDArray] | None = None,
) -> Any:
    """`sym.recurrent_group` on arrays. Gives an array, or a list if there are several.

    `step` still works on symbols. `params` has an array for each variable that it uses, by name.
    """
    values = [inputs, static_inputs, memories]
    return _run("recurrent_group", step, values, params, reverse, target_input)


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
    params: Mapping[str, NDArray] | None = None,
) -> Any:
    """`sym.generate` on arrays. Gives a list that starts with `ids, offsets, scores`.

    `step` still works on symbols. `params` has an array for each variable that it uses, by name.
    """
    return _run(
        "generate",
        step,
        [static_inputs, memories],
        params,
        *(bos_id, eos_id, beam_size, num_results, max_length, select, log_prob),
        restrict=restrict,
        selective=selective,
        stop=stop,
        rescore=rescore,
        observers=observers,
    )


def _run(
    function: str,
    step: Step,
    values: list[Any],
    params: Mapping[str, NDArray] | None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    from .. import symbol  # It builds on this package.

    arrays: dict[str, NDArray] = {}

    def as_symbols(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(as_symbols, value))
        if isinstance(value, Memory):
            return dataclasses.replace(value, bias=as_symbols(value.bias))
        if not isinstance(value, NDArray):
            return value
        name = f"<array {len(arrays)}>"
        arrays[name] = value
        return symbol.var(name)

    build: Callable[..., symbol.Symbol] = getattr(symbol, function)
    # Equal steps get equal names, and so share all that has been worked out about them.
    with NameManager():
        graph = build(step, *as_symbols(values), *args, **kwargs)
    for name in graph.list_inputs():
        array = arrays.get(name, (params or {}).get(name))
        if not isinstance(array, NDArray):
            raise MXNetError(f"[{function}] params must have an NDArray for {name!r}")
        arrays[name] = array if array.stype == "default" else array.tostype("default")
    outputs = _core.evaluate(graph._graph, arrays, next(iter(arrays.values()))._device)
    return outputs[0] if len(outputs) == 1 else outputs
