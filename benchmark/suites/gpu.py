"""Training and inference on a GPU beside PyTorch, many streams beside one, and overlap."""

import dataclasses
import functools
import importlib.util
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import plait as mx

from .. import overlap
from ..contest import System, contest, plait, pytorch
from ..harness import PLAIT, ROOT, BenchmarkError, Comparison, UnavailableError
from ..remote import peer_python
from ..runners.base import Workload

TRACE = ROOT / "build" / "gpu-trace.json"


def _training(case: str, precision: str, compiled: bool = False) -> Comparison:
    work = Workload("resnet-50", 128, training=True, on_gpu=True, precision=precision)
    peer = "PyTorch compiled" if compiled else "PyTorch eager"
    systems = {PLAIT: _plait(work), peer: _pytorch(compiled)}
    comparison = contest(case, work, systems, steps=8, rounds=7)
    return dataclasses.replace(comparison, target=None if compiled else 1.1)


def _inference(case: str, precision: str) -> Comparison:
    work = Workload("resnet-50", 1, training=False, on_gpu=True, precision=precision)
    systems = {PLAIT: _plait(work), "PyTorch CUDA graph": _pytorch(compiled=False)}
    return dataclasses.replace(contest(case, work, systems, steps=200, rounds=7), target=1.0)


def _streams(case: str) -> Comparison:
    work = Workload("inception-bn", 1, training=False, on_gpu=True, precision="tf32")
    systems = {PLAIT: _plait(work), "Plait on one stream": _plait(work, PLAIT_GPU_STREAMS="1")}
    return dataclasses.replace(contest(case, work, systems, steps=200, rounds=7), target=1.2)


def _overlap(case: str) -> Comparison:
    TRACE.parent.mkdir(exist_ok=True)
    overlap.record(TRACE)
    print(f"Saved the trace as {TRACE}", flush=True)
    milliseconds = overlap.milliseconds(json.loads(TRACE.read_text()))
    if milliseconds == 0:
        raise BenchmarkError(f"{case}: a copy, a kernel and a CPU task never run at once")
    return Comparison(case, "ms", {PLAIT: [milliseconds]})


CASES: dict[str, Callable[[str], Comparison]] = {
    "overlap": _overlap,
    "inception-streams": _streams,
    "resnet-50-inference-tf32": functools.partial(_inference, precision="tf32"),
    "resnet-50-inference-float16": functools.partial(_inference, precision="float16"),
    "resnet-50-training-tf32": functools.partial(_training, precision="tf32"),
    "resnet-50-training-float16": functools.partial(_training, precision="float16"),
    "resnet-50-training-float16-compiled": functools.partial(
        _training, precision="float16", compiled=True
    ),
}


def run(*cases: str) -> Iterator[Comparison]:
    try:
        mx.nd.zeros(1, mx.gpu()).wait_to_read()
    except mx.MXNetError as error:
        raise UnavailableError(str(error)) from None
    for case in cases or CASES:
        yield CASES[case](case)


def _plait(work: Workload, **env: str) -> System:
    tf32 = "1" if work.precision == "tf32" else "0"
    return plait(PLAIT_TF32=tf32, MXNET_CUDNN_AUTOTUNE_DEFAULT="1", **env)


def _pytorch(compiled: bool) -> System:
    """This interpreter's own PyTorch if it has one, as a GPU host may have no network."""
    python = (
        Path(sys.executable) if importlib.util.find_spec("torch") else peer_python("torch-cuda")
    )
    return pytorch(python, channels_last=True, compiled=compiled)
