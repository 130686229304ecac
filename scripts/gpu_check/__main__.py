"""The command line."""

import argparse
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from . import ROOT, CheckError, archive, plan
from .stages import FAILED, NOT_RUN, Outcome, Report, choose, run_stages

_ARCHIVE = ROOT / "build" / "gpu-check.tar.xz"
_TRACE = ROOT / "build" / "gpu-trace.json"


def main() -> int:
    options = _parse()
    if options.pack:
        archive.pack(_ARCHIVE)
        print(f"Packed {_ARCHIVE}: {_ARCHIVE.stat().st_size / 2**20:.1f} MiB")
        return 0

    deadline = time.monotonic() + options.minutes * 60
    options.results.mkdir(parents=True, exist_ok=True)
    stages = plan.bench() if options.bench else plan.check()
    chosen = choose(stages, options.only)
    title = "GPU benchmarks" if options.bench else "GPU check"
    if stand_in := os.environ.get("PLAIT_CUDA_LIBRARY"):
        title = f"REHEARSAL on {stand_in}: this says nothing about a GPU"
    report = Report(options.results, title, stages)
    for stage in stages:
        if stage not in chosen:
            report.record(stage.name, Outcome(NOT_RUN, "not chosen"), 0)
    env = _prepare()
    try:
        run_stages(chosen, env, deadline, report)
    finally:
        if options.bench:
            _collect_timings(options.results)
        print(f"\nThe logs are in {options.results}\n\n{report.table()}")
    failed = any(outcome.status == FAILED for outcome in report.outcomes.values())
    return 1 if failed or stand_in else 0


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/gpu-check",
        description="Builds and tests the GPU back end on a host that has no network.",
    )
    parser.add_argument(
        "results",
        nargs="?",
        type=Path,
        default=ROOT / "build" / "gpu-results",
        help="folder for the logs and the summary (default: build/gpu-results)",
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--pack",
        action="store_true",
        help=f"gather what the host lacks into {_ARCHIVE.relative_to(ROOT)}; needs a network",
    )
    modes.add_argument("--bench", action="store_true", help="time it, in place of testing it")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="STAGE",
        help="give all the time to this stage and those that it needs; it may be given again",
    )
    parser.add_argument(
        "--minutes", type=float, default=8.8, help="time for the whole call (default: %(default)s)"
    )
    options = parser.parse_args()
    if not 0 < options.minutes < float("inf"):
        parser.error(f"--minutes must be positive, got {options.minutes}")
    return options


def _prepare() -> dict[str, str]:
    """Lays out the work folder, and returns the environment of the stages."""
    env = archive.unpack(_ARCHIVE, plan.PREFIX)
    for folder in (plan.PACKAGE, plan.TIMINGS):
        shutil.rmtree(folder, ignore_errors=True)
    _TRACE.unlink(missing_ok=True)
    plan.TIMINGS.mkdir()
    # A copy, so that the build from scripts/setup is neither used nor replaced.
    sources_only = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python" / "plait", plan.PACKAGE, ignore=sources_only)
    path = os.pathsep.join([str(plan.PACKAGE.parent), env["PYTHONPATH"]])
    return env | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}


def _collect_timings(results: Path) -> None:
    rows = [row for path in sorted(plan.TIMINGS.iterdir()) for row in json.loads(path.read_text())]
    (results / "bench.json").write_text(json.dumps(rows, indent=2) + "\n")
    (results / _TRACE.name).unlink(missing_ok=True)
    if _TRACE.exists():
        shutil.copy(_TRACE, results)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stages must not outlive this.
    try:
        sys.exit(main())
    except (CheckError, OSError) as error:
        sys.exit(f"scripts/gpu-check: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
