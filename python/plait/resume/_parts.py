"""The kinds of thing that a checkpoint keeps, apart from modules."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._state_file import set_attributes, storable_attributes
from ..executor import Executor
from ..executor._access import stream_of
from ..kvstore import KVStore
from ..kvstore._access import updater_of, values_of
from ..metric import CompositeEvalMetric, EvalMetric
from ..module import BaseModule
from ..module._access import Workers, holders_of
from ..ndarray import NDArray
from ..optimizer import Updater, _saving
from ._modules import ModulePart
from ._protocol import Identity, Part, form_of, optimizer_identity


def parts_of(things: Mapping[str, object]) -> dict[str, Part]:
    """By name. The items of a list or a dict get names such as "weights/0"."""
    return dict(pair for name, thing in things.items() for pair in _named(str(name), thing))


def _named(name: str, thing: object) -> Iterator[tuple[str, Part]]:
    match thing:
        case Mapping() | list() | tuple():
            for key, item in thing.items() if isinstance(thing, Mapping) else enumerate(thing):
                yield from _named(f"{name}/{key}", item)
        case BaseModule():
            holders = holders_of(thing)
            if not holders:
                raise TypeError(f"{name!r} is a {type(thing).__name__} that holds no bound Module")
            for i, holder in enumerate(holders):
                yield name if len(holders) == 1 else f"{name}/{i}", ModulePart(holder)
        case Executor():
            yield from _named(name, thing.arg_dict | thing.aux_dict)
            if stream_of(thing) is not None:
                yield name, _Stateful(thing)
        case CompositeEvalMetric():
            yield from _named(name, thing.metrics)
        case KVStore():
            yield name, _Store(thing)
            if isinstance(updater := updater_of(thing), Updater):
                yield f"{name}/updater", _Updater(updater)
        case _:
            yield name, _single(name, thing)


def _single(name: str, thing: Any) -> Part:
    match thing:
        case NDArray() | np.ndarray():
            return _Array(thing)
        case Updater():
            return _Updater(thing)
        case np.random.Generator() | random.Random():
            return _Generator(thing)
        case _ if hasattr(thing, "get_state") and hasattr(thing, "set_state"):
            return _Stateful(thing)
        case EvalMetric():
            return _Metric(thing)
    raise TypeError(
        f"the part {name!r} is a {type(thing).__name__}, which cannot be restored in place; give it"
        " get_state and set_state, or pass a plain value to save as notes"
    )


@dataclass
class _Array(Part):
    kind = "array"
    array: Any

    def identity(self) -> Identity:
        return {"form": form_of(self.array)}

    def capture(self) -> Any:
        return self.array

    def restore(self, state: Any) -> None:
        self.array[...] = state


@dataclass
class _Updater(Part):
    kind = "updater"
    updater: Updater

    def identity(self) -> Identity:
        return optimizer_identity(self.updater.optimizer)

    def capture(self) -> Any:
        return _saving.capture(self.updater, with_settings=True)

    def restore(self, state: Any) -> None:
        _saving.restore(self.updater, state, {})


@dataclass
class _Store(Part):
    kind = "store"
    store: KVStore

    @property
    def workers(self) -> Workers | None:
        return Workers(self.store) if self.store.num_workers > 1 else None

    def identity(self) -> Identity:
        return {f"key {key!r}": form_of(value) for key, value in values_of(self.store).items()}

    def capture(self) -> Any:
        return dict(values_of(self.store))

    def restore(self, state: Any) -> None:
        for key, value in state.items():
            if key in values_of(self.store):
                values_of(self.store)[key][:] = value
            else:
                self.store.init(key, value)


@dataclass
class _Metric(Part):
    """Its totals are whichever attributes a state file can hold, so any subclass works."""

    kind = "metric"
    metric: EvalMetric

    def identity(self) -> Identity:
        return {"class": type(self.metric).__name__, "name": self.metric.name}

    def capture(self) -> Any:
        return storable_attributes(self.metric)

    def restore(self, state: Any) -> None:
        self.metric.reset()
        set_attributes(self.metric, state)


@dataclass
class _Generator(Part):
    kind = "generator"
    may_refuse = True
    generator: np.random.Generator | random.Random

    def identity(self) -> Identity:
        return {"class": type(self.generator).__name__}

    def capture(self) -> Any:
        if isinstance(self.generator, random.Random):
            return self.generator.getstate()
        return self.generator.bit_generator.state

    def restore(self, state: Any) -> None:
        if isinstance(self.generator, random.Random):
            self.generator.setstate(state)
        else:
            self.generator.bit_generator.state = state


@dataclass
class _Stateful(Part):
    kind = "object"
    may_refuse = True
    thing: Any

    def capture(self) -> Any:
        return self.thing.get_state()

    def restore(self, state: Any) -> None:
        self.thing.set_state(state)
