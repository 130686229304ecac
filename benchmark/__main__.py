"""The command line: runs suites, prints their tables and writes their rows as JSON."""

import argparse
import importlib
import json
import pkgutil
import sys
from pathlib import Path

from . import suites
from .harness import THREADS, BenchmarkError


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser("scripts/bench", description="Times Plait beside its peers.")
    parser.add_argument("suite", nargs="?", choices=names, help="the suite to run (default: all)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the medians here")
    options = parser.parse_args()
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")

    rows = []
    for name in [options.suite] if options.suite else names:
        print(f"Suite {name}, on {THREADS} threads", flush=True)
        for comparison in importlib.import_module(f"{suites.__name__}.{name}").run():
            print(f"\n{comparison.table()}\n", flush=True)
            rows += comparison.rows(name)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"scripts/bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
