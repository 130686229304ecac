"""Saves a run now and then, and puts it back."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import autograd
from .._files import FilePath
from . import _generators as generators
from ._folder import Folder
from ._parts import parts_of
from ._protocol import Identity, Part

#: Workers ask rank 0 for the time at least this often, in batches.
_LONGEST_WAIT = 1000


class Checkpointer:
    """Keeps the latest state of a run in a folder. Call `resume` first, and then `save` or `step`.

    The random generators of Plait, NumPy and Python are always kept. If a part is a store of
    several workers or a module that uses one, every worker must make the same calls.

    Args:
        folder: It is made if need be. Each run needs its own.
        parts: What else to keep, by name: modules, executors, updaters, stores, metrics, arrays,
            random generators, anything that has `get_state` and `set_state`, such as an iterator,
            and lists and dicts of these. `fit` adds its module, training data and metric.
        batches: `step` saves once this many batches have passed since the last save,
        seconds: or this much time. None turns either off.
    """

    def __init__(
        self,
        folder: FilePath,
        parts: Mapping[str, object] | None = None,
        *,
        batches: int | None = None,
        seconds: float | None = 600,
    ) -> None:
        if not isinstance(parts, Mapping | None):
            raise TypeError(f"parts must be a dict by name, got {type(parts).__name__}")
        for name, period in ("batches", batches), ("seconds", seconds):
            if period is not None and not period > 0:
                raise ValueError(f"{name} must be positive or None, got {period}")
        self._path = Path(folder).absolute()
        self._parts = {} if parts is None else parts
        self._batches = batches
        self._seconds = seconds
        self._opened: Folder | None = None
        self._first_identities: dict[str, Identity] = {}
        self._start_lap()

    def resume(self, default: Any = None) -> Any:
        """Restores the parts in place, and returns the `notes` that were saved with them.

        If nothing has been saved yet, it returns `default`. A checkpoint of another network,
        optimizer or data set raises ValueError.
        """
        self._opened = None
        parts = parts_of(self._parts)
        folder = Folder(self._path, next(filter(None, (p.workers for p in parts.values())), None))
        self._first_identities = {name: part.identity() for name, part in parts.items()}
        saved = folder.read()
        if saved is None:
            for part in parts.values():  # One that cannot be saved fails before work is at stake.
                part.capture()
        else:
            self._restore(folder, parts, saved)
            logging.info("Resuming from %s", folder.file)
        folder.prune()
        self._opened = folder
        self._start_lap()
        return default if saved is None else saved["notes"]

    def save(self, notes: object = None) -> None:
        """Saves now, between two batches. The save before stays whole until this one is.

        `notes` is for the loop's own variables, such as the epoch: numbers, strings and arrays,
        and lists, tuples and dicts of them.
        """
        self._save(notes, generators.capture())

    def step(self, notes: object = None) -> bool:
        """Counts a batch, calls `save` if that is due, and tells whether it did."""
        is_due = self._count_batch()
        if is_due:
            self.save(notes)
        return is_due

    def _with_parts(self, parts: Mapping[str, object]) -> Checkpointer:
        if clashes := sorted(parts.keys() & self._parts.keys()):
            raise ValueError(f"fit adds the parts {clashes} itself; leave them out")
        joined = {**parts, **self._parts}
        return Checkpointer(self._path, joined, batches=self._batches, seconds=self._seconds)

    @property
    def _folder(self) -> Folder:
        if self._opened is None:
            raise RuntimeError("call resume first, so that saving overwrites no earlier run")
        return self._opened

    def _save(self, notes: object, random: generators.States) -> None:
        folder = self._folder
        parts = {
            name: {
                "kind": part.kind,
                "identity": (identity := part.identity()),
                "first_identity": _changes(identity, self._first_identities.get(name, {})),
                "state": part.capture(),
            }
            for name, part in parts_of(self._parts).items()
        }
        folder.write({"notes": notes, "random": random, "parts": parts})
        self._start_lap()

    def _restore(self, folder: Folder, parts: Mapping[str, Part], saved: Any) -> None:
        with folder.together():
            try:
                _check(parts, saved["parts"])
                for name, part in parts.items():
                    if part.may_refuse:
                        part.restore(saved["parts"][name]["state"])
            except ValueError as error:
                raise ValueError(
                    f"cannot resume from '{folder.file}': {error}. A new run needs a new folder"
                ) from None
        with autograd.pause():
            for name, part in parts.items():
                if not part.may_refuse:
                    part.restore(saved["parts"][name]["state"])
        generators.restore(saved["random"])
        for name, part in saved["parts"].items():
            self._first_identities[name] = part["identity"] | part["first_identity"]

    def _start_lap(self) -> None:
        self._lap_start = time.monotonic()
        self._lap_batches = 0
        self._next_look = 1

    def _count_batch(self) -> bool:
        """Whether a save is due, on which all workers agree."""
        folder = self._folder
        self._lap_batches += 1
        if self._batches is not None and self._lap_batches >= self._batches:
            return True
        if self._seconds is None or self._lap_batches < self._next_look:
            return False
        elapsed = time.monotonic() - self._lap_start
        if folder.is_alone:
            return elapsed >= self._seconds
        # Asking rank 0 makes every worker wait, so the next look is halfway to the save. The first
        # batches tell little of the pace, as they return before their work is done.
        halfway = self._lap_batches * (self._seconds - elapsed) / max(2 * elapsed, 1e-9)
        wait = 1 + int(min(halfway, self._lap_batches, _LONGEST_WAIT)) if halfway > 0 else 0
        self._next_look = self._lap_batches + folder.told_by(0, wait)
        return self._next_look == self._lap_batches


def _changes(old: Identity, new: Identity) -> Identity:
    return {key: value for key, value in new.items() if old.get(key) != value}


def _check(parts: Mapping[str, Part], saved: Mapping[str, Any]) -> None:
    if lacking := [name for name in parts if name not in saved]:
        raise ValueError(f"it lacks the parts {lacking}")
    if extra := [name for name in saved if name not in parts]:
        raise ValueError(f"it has the parts {extra}, which this run lacks")
    for name, part in parts.items():
        # A run may change a setting as it goes, and a program that starts again has the first.
        last = {"kind": saved[name]["kind"]} | saved[name]["identity"]
        first = last | saved[name]["first_identity"]
        for key, value in ({"kind": part.kind} | part.identity()).items():
            if key in last and value not in (first[key], last[key]):
                raise ValueError(
                    f"the {key} of {name!r} is {first[key]} in the checkpoint, but {value} here"
                )
