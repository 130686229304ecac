"""The recording in Chrome's trace event format."""

import json
import os
from collections.abc import Iterator
from typing import Any

from ._recording import Recording, Span

Event = dict[str, Any]

_BEYOND_THREAD_IDS = 2**22
# Tasks that run on service threads.
_BLOCKING = ("Custom", "python", "all-reduce", "all-gather", "broadcast", "barrier")


def to_json(recording: Recording) -> str:
    times = [span.start for span in recording.spans] + [r.time for r in recording.readings]
    origin, pid = min(times, default=0), os.getpid()
    streams = sorted({span.lane for span in recording.spans if isinstance(span.lane, str)})
    stream_ids = {name: _BEYOND_THREAD_IDS + i for i, name in enumerate(streams)}
    events = [*_lanes(recording), *_spans(recording), *_arrows(recording), *_counters(recording)]
    for event in events:
        event["pid"] = pid
        if event.get("tid") in stream_ids:
            event["tid"] = stream_ids[event["tid"]]
        if "ts" in event:
            event["ts"] = (event["ts"] - origin) / 1000
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


def _lanes(recording: Recording) -> Iterator[Event]:
    yield {"ph": "M", "name": "process_name", "args": {"name": "Plait"}}
    blocking = {span.lane for span in recording.spans if span.name in _BLOCKING}
    counts = {"worker": 0, "service": 0}
    for lane in sorted({span.lane for span in recording.spans}, key=lambda x: f"{x:>20}"):
        name = lane if isinstance(lane, str) else recording.thread_names.get(lane, "Dummy")
        if name.startswith("Dummy"):  # Python's name for a thread that it did not start.
            kind = "service" if lane in blocking else "worker"
            counts[kind] += 1
            name = f"{kind} {counts[kind]}"
        yield {"ph": "M", "name": "thread_name", "tid": lane, "args": {"name": name}}


def _spans(recording: Recording) -> Iterator[Event]:
    for span in recording.spans:
        event: Event = {"name": span.name, "cat": span.category, **_at(span, span.start)}
        if span.task:
            event["args"] = {"node": span.node, "task": span.task}
        length = (span.end - span.start) / 1000
        yield event | ({"ph": "X", "dur": length} if length else {"ph": "i"})


def _arrows(recording: Recording) -> Iterator[Event]:
    tasks = {span.task: span for span in recording.spans}
    pairs = ((tasks[p], span) for span in recording.spans for p in span.predecessors if p in tasks)
    for number, (before, after) in enumerate(pairs):
        # An end of an arrow belongs to the span that is around it.
        arrow = {"name": "dependency", "cat": "dependency", "id": number}
        yield arrow | _at(before, before.end - 1) | {"ph": "s"}
        yield arrow | _at(after, after.start + 1) | {"ph": "f", "bp": "e"}


def _counters(recording: Recording) -> Iterator[Event]:
    for counter, time, value in recording.readings:
        yield {"ph": "C", "name": counter, "ts": time, "args": {"value": value}}


def _at(span: Span, time: int) -> Event:
    return {"tid": span.lane, "ts": time}
