"""A trace of the engine's tasks for Perfetto or Chrome, and a table of time by operator."""

from ._control import dump, dumps, pause, resume, set_config, set_state
from ._marks import Counter, Domain, Event, Frame, Marker, Task

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Task",
    "dump",
    "dumps",
    "pause",
    "resume",
    "set_config",
    "set_state",
]
