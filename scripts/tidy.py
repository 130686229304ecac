"""Runs clang-tidy on each file of a compilation database that has changed since it last passed.

Arguments after the database limit it to those files.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = ROOT / ".cache" / "tidy"


def flags_for_clang(command: str) -> list[str]:
    """The flags that say what the code means. GCC's precompiled headers and tuning are left out."""
    words = iter(shlex.split(command))
    flags = []
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(("-D", "-I", "-std=")):
            flags.append(word)
    return flags


def fingerprint(source: str, flags: list[str]) -> str:
    """Changes with the source, any header of ours that it includes, the flags or the checks."""
    rule = subprocess.check_output(["cc", "-MM", *flags, source], text=True)
    inputs = shlex.split(rule.replace("\\\n", " "))[1:]
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for path in (*inputs, ROOT / ".clang-tidy"):
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()


def check(entry: dict[str, str]) -> bool:
    flags = flags_for_clang(entry["command"])
    mark = PASSED / fingerprint(entry["file"], flags)
    if mark.exists():
        return True
    command = ["clang-tidy", "--quiet", entry["file"], "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        mark.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    database = json.loads(Path(sys.argv[1]).read_text())
    entries = {entry["file"]: entry for entry in database if entry["file"].endswith((".cc", ".c"))}
    if chosen := {str(Path(name).resolve()) for name in sys.argv[2:]}:
        entries = {name: entry for name, entry in entries.items() if name in chosen}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(check, entries.values())).count(False)
    print(f"clang-tidy: {failed} of {len(entries)} files have findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
