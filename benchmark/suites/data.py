"""Batches of images from JPEGs, beside MXNet's ImageRecordIter and a PyTorch DataLoader."""

import contextlib
import functools
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..contest import PEER_ENV, System
from ..data.photographs import make_photographs, write_files, write_records
from ..harness import PLAIT, THREADS, BenchmarkError, Comparison, take_turns
from ..remote import Remote, peer_python, spawn

_IMAGES = 512 * THREADS
_WORKERS = sorted({THREADS, THREADS + 1, 2 * THREADS})
_RECORDS, _LOADER = "benchmark.data.records:RecordPipeline", "benchmark.data.loader:LoaderPipeline"
_TARGETS = {"MXNet": 1.0, "PyTorch": 1.5}
_FIRST_EPOCH = "first epoch"


def _plait(path: Path, training: bool) -> contextlib.AbstractContextManager[Remote]:
    options = {"package": "plait", "path": str(path), "training": training}
    return spawn(Path(sys.executable), _RECORDS, options, {})


def _mxnet_settings(records: Path, training: bool) -> Iterator[tuple[str, System]]:
    """`ctx` chooses between two iterators, of which one takes OpenMP's number of threads."""
    python = peer_python("mxnet")
    for ctx, threads in itertools.product(("cpu", "gpu"), _WORKERS):
        options = {"package": "mxnet", "path": str(records), "training": training}
        options |= {"ctx": ctx, "preprocess_threads": threads}
        env = PEER_ENV | {"OMP_NUM_THREADS": str(threads)}
        yield f"MXNet, {threads} threads, ctx={ctx}", System(python, _RECORDS, options, env)


def _pytorch_settings(files: Path, training: bool) -> Iterator[tuple[str, System]]:
    python = peer_python("torch", "pillow")
    for workers in _WORKERS:
        options = {"folder": str(files), "training": training, "workers": workers}
        yield f"PyTorch, {workers} workers", System(python, _LOADER, options, PEER_ENV)


@contextlib.contextmanager
def _start(system: System) -> Iterator[Remote]:
    with spawn(*system) as pipeline:
        yield pipeline
        pipeline.call("close")


def _trial(setting: tuple[str, System]) -> float:
    with _start(setting[1]) as pipeline:
        _time(pipeline)
        return _time(pipeline)


def _time(pipeline: Remote, reopen: bool = False) -> float:
    if reopen:
        pipeline.call("reopen")
    return pipeline.call("microseconds_per_image")


def _speed(
    case: str, folder: Path, photographs: list[bytes], training: bool
) -> Iterator[Comparison]:
    records, files = folder / "images.rec", folder / "images"
    write_records(records, photographs, _IMAGES)
    write_files(files, photographs, _IMAGES)
    with contextlib.ExitStack() as stack:
        ours, fresh = (stack.enter_context(_plait(records, training)) for _ in range(2))
        expected = ours.call("statistics")
        timers = {PLAIT: functools.partial(_time, ours)}
        timers[_FIRST_EPOCH] = functools.partial(_time, fresh, reopen=True)
        for settings in (_mxnet_settings(records, training), _pytorch_settings(files, training)):
            name, system = min(settings, key=_trial)
            best = stack.enter_context(_start(system))
            if not np.allclose(best.call("statistics"), expected, atol=0.05):
                raise BenchmarkError(f"{case}: the images of {name} are not like those of {PLAIT}")
            timers[name] = functools.partial(_time, best)
        samples = take_turns(timers, rounds=5)

    first = np.median(samples[_FIRST_EPOCH])
    notes = [
        f"The files take {np.mean([len(file) for file in photographs]) / 1e3:.0f} kB on average",
        f"With nothing read ahead and no file yet checked, {PLAIT} takes {first:,.2f}",
    ]
    for peer, target in _TARGETS.items():
        shown = {name: samples[name] for name in samples if name.startswith((PLAIT, peer))}
        yield Comparison(f"{case}, beside {peer}", "µs an image", shown, target, notes=notes)


def _memory(case: str, folder: Path, photographs: list[bytes]) -> Iterator[Comparison]:
    peaks, path = {}, folder / "images.rec"
    for name, count, epochs in (("Plait on a tenth of the data", 512, 10), (PLAIT, 5120, 1)):
        write_records(path, photographs, count)
        with _plait(path, training=True) as pipeline:
            for _ in range(epochs):
                _time(pipeline)
            peaks[name] = [pipeline.call("peak_bytes") / 1e6]
    yield Comparison(case, "MB", peaks, limit=1.05)


CASES = {
    "images-training": functools.partial(_speed, training=True),
    "images-validation": functools.partial(_speed, training=False),
    "images-memory": _memory,
}


def run(*cases: str) -> Iterator[Comparison]:
    photographs = make_photographs()
    for case in cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            yield from CASES[case](case, Path(folder), photographs)
