"""Starting and stopping the profiler, and getting its results."""

import atexit
import os
import warnings
from typing import Any

from .._files import write_atomically
from . import _chrome
from ._recording import recording
from ._summary import COLUMNS, Summary

_HINTS = ("profile_symbolic", "profile_imperative", "profile_api", "aggregate_stats", "dump_period")
_config: dict[str, Any] = {
    "filename": "profile.json",
    "profile_all": False,
    "profile_memory": True,
    "continuous_dump": False,
    "profile_process": "worker",
    **dict.fromkeys(_HINTS),
}
_summary = Summary()
_summarised = 0  # How many of the recording's spans the summary has had.
_running = False


def set_config(**kwargs: Any) -> None:
    """Sets options, which last until they are set again.

    `filename` is where `dump` writes. `profile_memory=False` leaves out the memory counters.
    `continuous_dump=True` writes the file at every stop, and at exit. Operators are always
    recorded and summarised, so MXNet's other options are accepted and change nothing.
    """
    if unknown := kwargs.keys() - _config.keys():
        raise ValueError(f"there is no option {min(unknown)!r}; there are {', '.join(_config)}")
    _config.update(kwargs)


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Starts ("run") or ends ("stop") recording, after waiting for pending work."""
    global _running
    if state not in ("run", "stop"):
        raise ValueError(f"the state must be 'run' or 'stop', got {state!r}")
    was_running, _running = _running, state == "run"
    recording.switch(_running)
    if was_running and not _running and _config["continuous_dump"]:
        dump(finished=False)


def pause(profile_process: str = "worker") -> None:
    """Leaves what follows out of the recording."""
    recording.switch(False)


def resume(profile_process: str = "worker") -> None:
    """Undoes `pause`."""
    recording.switch(_running)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Writes the trace. With `finished`, also stops, and starts the next trace afresh."""
    global _running, _summarised
    _collect()
    if not (_running or recording.spans or recording.readings) and os.path.exists(
        _config["filename"]
    ):
        return  # A second call must not replace the trace with nothing.
    write_atomically(_config["filename"], _chrome.to_json(recording).encode())
    if recording.dropped:
        warnings.warn(f"the trace was full, and lacks {recording.dropped} events", stacklevel=2)
    if finished:
        _running, _summarised = False, 0
        recording.switch(False)
        recording.clear()


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """The time taken by each operator since the last `reset`, as a "table" or as "json"."""
    if format not in ("table", "json"):
        raise ValueError(f"the format must be 'table' or 'json', got {format!r}")
    if sort_by not in COLUMNS:
        raise ValueError(f"sort_by must be one of {', '.join(COLUMNS)}, got {sort_by!r}")
    _collect()
    text = (_summary.to_table if format == "table" else _summary.to_json)(sort_by, ascending)
    if reset:
        _summary.clear()
    return text


def _collect() -> None:
    global _summarised
    recording.collect(memory=_config["profile_memory"] or _config["profile_all"])
    _summary.add(recording.spans[_summarised:])
    _summarised = len(recording.spans)


@atexit.register
def _dump_at_exit(owner: int = os.getpid()) -> None:
    if _running and _config["continuous_dump"] and os.getpid() == owner:
        dump()


if os.environ.get("MXNET_PROFILER_AUTOSTART") == "1":
    set_config(continuous_dump=True)
    set_state("run")
