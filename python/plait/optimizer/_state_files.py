"""Files of optimizer states, as the records of `_saving`. MXNet's can be read too."""

from __future__ import annotations

import contextlib
import io
import math
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

from .. import _state_file
from .._files import FilePath
from .._pickles import Instance, Pickle, what_is
from ..base import MXNetError
from ..lr_scheduler import _Staircase
from ..ndarray import NDArray
from ._base import Index, Optimizer
from ._saving import KIND, Record, capture, describe, restore

if TYPE_CHECKING:
    from ._updater import Updater

#: How a pickled dict or tuple starts, in each protocol.
_PICKLE_STARTS = (b"\x80", b"(", b"}")


def save(updater: Updater, path: FilePath, with_settings: bool) -> None:
    _state_file.save(path, KIND, capture(updater, with_settings))


def load(updater: Updater, source: FilePath | bytes, weights: Mapping[Index, NDArray]) -> None:
    """Restores the record in a file or in bytes."""
    with opened(source, updater.optimizer) as record:
        restore(updater, record, weights)


@contextlib.contextmanager
def opened(source: FilePath | bytes, optimizer: Optimizer) -> Iterator[Record]:
    """Gives the record in a file or in bytes, and adds the file's name to a ValueError over it."""
    name = "the states" if isinstance(source, bytes) else f"'{os.fsdecode(source)}'"
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        record = _read(file, name, optimizer)
    try:
        yield record
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from None


def _read(file: BinaryIO, name: str, optimizer: Optimizer) -> Any:
    is_pickle = file.read(1) in _PICKLE_STARTS
    file.seek(0)
    if not is_pickle:
        return _state_file.read(file, KIND, name)
    try:
        return _from_mxnet(Pickle(file.read()), optimizer)
    except (MXNetError, ValueError) as error:
        raise MXNetError(f"cannot load {name} as MXNet's optimizer states: {error}") from None


def _from_mxnet(pickle: Pickle, optimizer: Optimizer) -> Record:
    record: Record
    match pickle.root:
        case dict() as states:
            record = {"optimizer": None, "schedule": None, "applies_settings": False}
            record |= {"counts": {}, "names": {}}
        case (dict() as states, Instance(state=dict()) as dumped):
            record = _from_dumped(pickle, dumped, optimizer)
        case other:
            raise ValueError(f"it holds {what_is(other)}, and not a dict of states")
    return record | {"states": pickle.build(states)}


def _from_dumped(pickle: Pickle, dumped: Instance, optimizer: Optimizer) -> Record:
    def field(name: str, kind: type, is_by_index: bool = False) -> Any:
        value = pickle.build(dumped.state.get(name))
        items = value.values() if isinstance(value, dict) else [value]
        if isinstance(value, dict) != is_by_index or not all(isinstance(x, kind) for x in items):
            raise ValueError(f"its optimizer's {name} is missing or malformed")
        return value

    record: Record = {
        "optimizer": _attributes(pickle, dumped, optimizer),
        "schedule": _attributes(pickle, dumped.state.get("lr_scheduler"), optimizer.lr_scheduler),
        "applies_settings": True,
        "begin_num_update": field("begin_num_update", int),
        "num_update": field("num_update", int),
        "counts": field("_index_update_count", int, is_by_index=True),
        "names": field("idx2name", str, is_by_index=True),
    }
    if record["schedule"] and isinstance(optimizer.lr_scheduler, _Staircase):
        record["schedule"]["progress"]["_drops_taken"] = _drops(dumped.state["lr_scheduler"].state)
    return record


def _attributes(pickle: Pickle, dumped: Any, rule: object) -> Record | None:
    """Like `describe`. Of the dumped object, only attributes that `rule` has too are built."""
    if dumped is None:
        return None
    if not isinstance(dumped, Instance) or not isinstance(dumped.state, dict):
        raise ValueError(f"it holds {what_is(dumped)} where a schedule should be")
    own = describe(rule) or {"progress": {}, "settings": {}}
    return {"class": dumped.class_name} | {
        field: {
            name: pickle.build(dumped.state[name]) for name in own[field] if name in dumped.state
        }
        for field in ("progress", "settings")
    }


def _drops(schedule: dict[str, Any]) -> int:
    """How often a `MultiFactorScheduler` or a `FactorScheduler` of MXNet has lowered its rate."""
    match schedule:
        case {"cur_step_ind": int(passed)}:
            return passed
        case {"count": int() | float() as last, "step": int() | float() as step}:
            return round(last / step) if step >= 1 and math.isfinite(last) else 0
    return 0
