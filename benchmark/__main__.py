"""The command line: runs suites, prints their tables and writes their rows as JSON."""

import argparse
import fnmatch
import importlib
import json
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

from . import suites
from .harness import THREADS, BenchmarkError, Comparison, UnavailableError

_SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


class _Report:
    def __init__(self, json_file: Path | None) -> None:
        self._json_file = json_file
        self._rows: list[dict[str, object]] = []
        self._verdicts: list[str] = []

    def add(self, suite: str, comparison: Comparison) -> None:
        print(f"\n{comparison.table()}\n", flush=True)
        if comparison.target or comparison.limit or comparison.limits:
            self._verdicts.append(f"  {suite}, {comparison.case}: {comparison.verdict()}")
        self._rows += comparison.rows(suite)
        if self._json_file:  # After each case, so that an interruption loses nothing.
            self._json_file.write_text(json.dumps(self._rows, indent=2) + "\n")

    def summarize(self) -> None:
        if len(self._verdicts) > 1:
            print("Targets", *self._verdicts, sep="\n", flush=True)


def main() -> None:
    options = _parse_options()
    report, failures = _Report(options.json), []
    for name in options.suites or _SUITES:
        cases = [case for case in _cases(name) if _matches(case, options.case)]
        if options.case and not cases:
            continue
        print(f"Suite {name}, on {THREADS} threads", flush=True)
        try:
            for comparison in _suite(name).run(*cases):
                report.add(name, comparison)
        except BenchmarkError as error:  # A run is long, so the other suites go on.
            if isinstance(error, UnavailableError) and not options.suites:
                print(f"Suite {name} is left out: {error}\n", flush=True)
            else:
                failures.append(error)
    report.summarize()
    if failures:
        sys.exit("\n".join(f"scripts/bench: {error}" for error in failures))


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description="Times Plait beside its peers.")
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(_SUITES)} (default: all)"
    )
    parser.add_argument(
        "--case",
        action="append",
        default=[],
        metavar="NAME",
        help="run only this case; it may hold * and ?, and be given again",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the medians here")
    options = parser.parse_args()

    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    for name in options.suites:
        if name not in _SUITES:
            parser.error(f"choose a suite from {', '.join(_SUITES)}, got {name!r}")
    for pattern in options.case:
        known = [case for name in options.suites or _SUITES for case in _cases(name)]
        if not known:
            parser.error("--case needs a suite whose cases can run alone, such as train")
        if not fnmatch.filter(known, pattern):
            parser.error(f"--case: choose from {', '.join(known)}, got {pattern!r}")
    return options


def _suite(name: str) -> ModuleType:
    return importlib.import_module(f"{suites.__name__}.{name}")


def _cases(suite: str) -> list[str]:
    return list(getattr(_suite(suite), "CASES", ()))


def _matches(case: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(case, pattern) for pattern in patterns)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
