"""What an updater has learned, as a record that a state file can hold.

docs/formats.md describes the record, which every later release must be able to restore.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from .._state_file import set_attributes, storable_attributes
from ..context import Context
from ..ndarray import NDArray
from ._base import Index, Optimizer

if TYPE_CHECKING:
    from ._updater import Updater

KIND = "optimizer states"
Record: TypeAlias = dict[str, Any]

#: Attributes that have places of their own in a record, or that make no difference to results.
_NOT_SETTINGS = frozenset(
    {"num_update", "begin_num_update", "idx2name", "lr_scheduler", "param_dict", "aggregate_num"}
)


def capture(updater: Updater, with_settings: bool) -> Record:
    """The record shares the updater's arrays. `with_settings` has `restore` apply those too."""
    optimizer = updater.optimizer
    return {
        "optimizer": describe(optimizer),
        "schedule": describe(optimizer.lr_scheduler),
        "applies_settings": with_settings,
        "begin_num_update": optimizer.begin_num_update,
        "num_update": optimizer.num_update,
        "counts": update_counts(optimizer),
        "names": dict(optimizer.idx2name),
        "states": dict(updater.states),
    }


def update_counts(optimizer: Optimizer) -> dict[Index, int]:
    return dict(optimizer._index_update_count)


def describe(rule: object) -> Record | None:
    """Of an optimizer or a schedule: its class, the attributes that it changes, and the others."""
    if rule is None:
        return None
    changing = [name for cls in type(rule).__mro__ for name in vars(cls).get("_progress", ())]
    settings = {
        name: value
        for name, value in storable_attributes(rule).items()
        if name[0] != "_" and name not in _NOT_SETTINGS and name not in changing
    }
    progress = {name: getattr(rule, name) for name in changing}
    return {"class": type(rule).__name__, "progress": progress, "settings": settings}


def restore(updater: Updater, record: Record, weights: Mapping[Index, NDArray]) -> None:
    """Raises ValueError, having changed nothing, if the record is of another optimizer or weights.

    A state whose weight is not among `weights` is checked, and moved to it, at its next update.
    """
    optimizer, saved, schedule = updater.optimizer, record["optimizer"], record["schedule"]
    if saved is not None:
        _check_class("optimizer", saved, optimizer)
    trial = copy.copy(optimizer)
    if record["applies_settings"]:  # They decide the form of the states.
        _check_class("schedule", schedule, optimizer.lr_scheduler)
        _apply(trial, saved, "settings")
    states = {
        index: fitted(state, trial, index, weights[index]) if index in weights else state
        for index, state in record["states"].items()
    }
    updater.states, updater._unfitted = states, states.keys() - weights.keys()
    if saved is None:  # MXNet stores no counts without its optimizer.
        return

    optimizer.begin_num_update = record["begin_num_update"]
    optimizer.num_update = record["num_update"]
    optimizer._index_update_count = dict(record["counts"])
    if record["applies_settings"]:
        optimizer.idx2name = optimizer.idx2name or dict(record["names"])
        _apply(optimizer, saved, "settings")
        _apply(optimizer.lr_scheduler, schedule, "settings")
    _apply(optimizer, saved, "progress")
    if record["applies_settings"] or _is_alike(schedule, describe(optimizer.lr_scheduler)):
        _apply(optimizer.lr_scheduler, schedule, "progress")


def renumbered(record: Record, indexes: Mapping[Index, Index]) -> Record:
    """With each key that is in `indexes` replaced by its value there, and the others dropped."""
    return record | {
        field: {new: record[field][old] for old, new in indexes.items() if old in record[field]}
        for field in ("counts", "names", "states")
    }


def fitted(state: Any, optimizer: Optimizer, index: Index, weight: NDArray) -> Any:
    """A loaded state, on the devices and in the storage types that `optimizer` would choose."""
    fresh = optimizer.create_state_multi_precision(index, weight)
    if _form(state) != _form(fresh):
        raise ValueError(
            f"the state of {optimizer.idx2name.get(index, index)!r} is {_form(state)}, but this"
            f" {type(optimizer).__name__} needs {_form(fresh)}"
        )
    return _filled(fresh, state, weight.context)


def moved(state: Any, context: Context) -> Any:
    match state:
        case NDArray():
            return state.as_in_context(context)
        case list() | tuple():
            return type(state)(moved(item, context) for item in state)
        case dict():
            return {key: moved(item, context) for key, item in state.items()}
    return state


def _form(state: Any) -> str:
    """What every state of one weight shares. A list or a dict may change in any way."""
    match state:
        case NDArray():
            return f"{state._dtype} {state.shape}"
        case tuple():
            return f"[{', '.join(map(_form, state))}]"
    return "None" if state is None else f"a {type(state).__name__}"


def _filled(fresh: Any, state: Any, context: Context) -> Any:
    if isinstance(fresh, NDArray):
        return state.copyto(fresh)
    if isinstance(fresh, tuple):
        return tuple(_filled(*pair, context) for pair in zip(fresh, state, strict=True))
    return moved(state, context)


def _check_class(role: str, saved: Record | None, rule: object) -> None:
    theirs = "None" if saved is None else saved["class"]
    ours = "None" if rule is None else type(rule).__name__
    if theirs != ours:
        raise ValueError(f"the {role} is {theirs} in the saved states, but {ours} here")


def _is_alike(saved: Record | None, own: Record | None) -> bool:
    if saved is None or own is None or saved["class"] != own["class"]:
        return False
    return all(
        repr(own["settings"].get(name, x)) == repr(x) for name, x in saved["settings"].items()
    )


def _apply(rule: object, saved: Record | None, field: str) -> None:
    if saved is not None:
        set_attributes(rule, saved[field])
