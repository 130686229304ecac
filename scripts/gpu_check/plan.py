"""The stages of a check and of a benchmark run."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from . import ROOT, judges
from .stages import Command, Stage

# Everything that a run makes, but its results. A later run builds only what has changed.
WORK = ROOT / "build" / "gpu-check"
PREFIX = WORK / "prefix"
PACKAGE = WORK / "python" / "plait"
TIMINGS = WORK / "timings"
_BUILD = WORK / "cmake"

_CORES = len(os.sched_getaffinity(0))
_WORKERS = min(_CORES, 8)
_ON_GPU = ("build", "GPU")

_STRESS, _MEMORY = "tests/gpu/test_streams.py", "tests/gpu/test_arrays.py"
_GPU_FOLDER, _OPERATORS = "tests/gpu", "tests/operator"

# The cases of the gpu suite, each with its share of the time.
BENCHMARK_CASES = {
    "overlap": 15,
    "inception-streams": 30,
    "resnet-50-inference-tf32": 30,
    "resnet-50-inference-float16": 30,
    "resnet-50-training-tf32": 55,
    "resnet-50-training-float16": 55,
    "resnet-50-training-float16-compiled": 25,
}

# It runs no kernel, so that a faulty one does not keep the tests from running.
_PROBE = """
import subprocess
import plait as mx
_, total = mx.context.gpu_memory_info()
card = subprocess.getoutput("nvidia-smi -i 0 --query-gpu=name --format=csv,noheader 2>/dev/null")
print(f"{mx.context.num_gpus()} found; the first is {card or 'unnamed'}, {total / 2**30:.0f} GiB")
"""


def check() -> list[Stage]:
    """The longest stage comes last, where it gets all the time that the others leave."""
    demo = [sys.executable, "-m", "plait", "demo", "--gpu", "--epochs=1", "--output", WORK / "demo"]
    demo += ["--data", PREFIX / "usr/share/datasets/fashion-mnist"]
    backend = _cpp_tests("tests/gpu/plait_backend_tests")
    engine = _cpp_tests("tests/plait_tests")

    # Each folder leaves out only what other stages take, so a new test cannot be missed.
    stress = _pytest(_STRESS)
    memory = _pytest(_MEMORY, workers=1)  # It fills the GPU, so no other process may be using that.
    paths = _pytest(_GPU_FOLDER, without=[_STRESS, _MEMORY], workers=_WORKERS)
    rest = [*_pytest("tests", without=[_GPU_FOLDER, _OPERATORS], workers=_WORKERS), "-m", "gpu"]
    table = _pytest(_OPERATORS, workers=_WORKERS)
    return [
        *_preparation(),
        Stage("back end", backend, "cpp-tests.log", 30, judges.google_test, _ON_GPU),
        Stage("demo", [demo], "demo.log", 40, judges.demo, _ON_GPU),
        Stage("stream stress", [stress], "streams.log", 30, judges.pytest, _ON_GPU),
        Stage("arrays and memory", [memory], "gpu-tests.log", 40, judges.pytest, _ON_GPU),
        Stage("GPU tests", [paths], "gpu-tests.log", 60, judges.pytest, _ON_GPU),
        Stage("other layers", [rest], "gpu-tests.log", 60, judges.pytest, _ON_GPU),
        _under_sanitizer([*stress, "--timeout=0"]),
        Stage("C++ tests", engine, "cpp-tests.log", 40, judges.google_test, ["build"]),
        Stage("operator table", [table], "operators.log", 60, judges.pytest, _ON_GPU),
    ]


def bench() -> list[Stage]:
    def stage(case: str, share: float) -> Stage:
        command = [sys.executable, "-m", "benchmark", "gpu", "--case", case]
        command += ["--json", TIMINGS / f"{case}.json"]
        return Stage(case, [command], "bench.log", share, judges.benchmark, _ON_GPU)

    return [*_preparation(), *(stage(*row) for row in BENCHMARK_CASES.items())]


def _preparation() -> list[Stage]:
    configure = ["cmake", "-S", ROOT, "-B", _BUILD, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release"]
    configure += ["-DPLAIT_CUDA=ON", "-DPLAIT_TESTS=ON", "-DPLAIT_CUDA_TESTS=ON"]
    configure += [f"-DPython_EXECUTABLE={sys.executable}"]
    build = [
        configure,
        ["cmake", "--build", _BUILD, "--target", "_core", "--", "-k", "0"],
        ["cmake", "--install", _BUILD, "--component", "python", "--prefix", PACKAGE],
    ]
    probe = [sys.executable, "-c", _PROBE]
    # The rest needs these two, so each may take much of the time. On a fresh host the probe is the
    # first to read NVIDIA's libraries from disk.
    return [
        Stage("build", build, "build.log", 1500, judges.build),
        Stage("GPU", [probe], "build.log", 200, judges.by_status, ["build"]),
    ]


def _pytest(path: str, without: Sequence[str] = (), workers: int = 0) -> list[str]:
    """Workers share the cores and the cost of cuDNN's plans, and one that crashes is replaced."""
    command = ["env", f"PLAIT_NUM_THREADS={max(_CORES // workers, 2)}"] if workers > 1 else []
    command += [sys.executable, "-m", "pytest", "--device=gpu", "-v", "-rfEs", "--tb=short"]
    command += ["--timeout=60", "--maxfail=200", "--continue-on-collection-errors"]
    command += ["-p", "no:cacheprovider", "-p", f"{__package__}.early_failures"]
    return [*command, f"--numprocesses={workers}", *(f"--ignore={each}" for each in without), path]


def _cpp_tests(program: str) -> list[Command]:
    path = _BUILD / program
    return [["cmake", "--build", _BUILD, "--target", path.name], [path]]


def _under_sanitizer(command: list[str]) -> Stage:
    name = "stream stress, sanitized"
    beside_nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent
    tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=beside_nvcc)
    if tool is None:
        return Stage(name, [], "streams.log", 1, judges.missing_sanitizer)
    # Plait checks every call itself, and NVIDIA's libraries make some that are meant to fail.
    options = ["--tool=memcheck", "--report-api-errors=no", "--target-processes=all"]
    return Stage(name, [[tool, *options, *command]], "streams.log", 60, judges.sanitizer, _ON_GPU)
