"""What a checkpoint needs to know of each thing that it keeps."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ..module._access import Workers
from ..ndarray import NDArray
from ..optimizer import Optimizer, _saving

#: Facts by name, such as `{"momentum": 0.9}`. Those that a save and a run both have must match.
Identity: TypeAlias = dict[str, Any]


class Part:
    """Checkpoints hold `kind`, and the results of `identity` and `capture`, so those must last."""

    kind: ClassVar[str]
    #: Whether only `restore` can tell that a state is wrong. Such parts are restored first.
    may_refuse: ClassVar[bool] = False

    @property
    def workers(self) -> Workers | None:
        """The processes that share this part, if there are several."""
        return None

    def identity(self) -> Identity:
        return {}

    def capture(self) -> Any:
        """The state, for a state file. Its arrays need not be copies."""
        raise NotImplementedError

    def restore(self, state: Any) -> None:
        raise NotImplementedError


def form_of(array: Any) -> str:
    dtype = array._dtype if isinstance(array, NDArray) else array.dtype.name
    return f"{dtype} {array.shape}"


def optimizer_identity(optimizer: Optimizer) -> Identity:
    """The classes of an optimizer and its schedule, and those settings that are not arrays."""
    identity: Identity = {}
    for role, rule in ("optimizer", optimizer), ("schedule", optimizer.lr_scheduler):
        described = _saving.describe(rule) or {"class": None, "settings": {}}
        identity[role] = described["class"]
        for name, value in described["settings"].items():
            if not _holds_array(value):
                identity[f"{role}'s {name}"] = copy.deepcopy(value)
    return identity


def _holds_array(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_array, value.values() if isinstance(value, dict) else value))
    return isinstance(value, NDArray | np.ndarray)
