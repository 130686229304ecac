"""Runs clang-tidy on each file of a compilation database that has changed since it last passed.

Arguments after the database limit it to those files.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PASSED = ROOT / ".cache" / "tidy"

#: Earlier versions also run the checks on system headers, which takes most of their time.
TIDY = shutil.which("clang-tidy-22") or shutil.which("clang-tidy")
#: A precompiled header repays its cost once this many files use it.
FEWEST_TO_SHARE = 3

Flags = tuple[str, ...]


class Source(NamedTuple):
    path: Path
    flags: Flags
    #: Itself, and the headers of ours that it may include.
    inputs: list[Path]
    system_headers: set[str]

    @property
    def mark(self) -> Path:
        """A file that exists if clang-tidy has passed these inputs with these flags and checks."""
        digest = hashlib.sha256(" ".join([TIDY, *self.flags]).replace(str(ROOT), "").encode())
        for path in (*self.inputs, ROOT / ".clang-tidy"):
            digest.update(path.read_bytes())
        return PASSED / digest.hexdigest()


def flags_for_clang(command: str) -> Flags:
    """The flags that say what the code means. GCC's precompiled headers and tuning are left out."""
    words = iter(shlex.split(command))
    flags = []
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(("-D", "-I", "-std=")):
            flags.append(word)
    return tuple(flags)


@functools.cache
def includes(path: Path) -> list[str]:
    """Whatever the conditions around them. Asking the preprocessor takes a minute for the tree."""
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE)


def read_source(entry: dict[str, str]) -> Source:
    flags = flags_for_clang(entry["command"])
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    inputs, system_headers = [Path(entry["file"])], set()
    for path in inputs:  # It grows.
        for name in includes(path):
            places = (folder / name for folder in (path.parent, *folders))
            if (ours := next(filter(Path.is_file, places), None)) is None:
                system_headers.add(name)
            elif ours not in inputs:
                inputs.append(ours)
    return Source(inputs[0], flags, inputs, system_headers)


def precompile(flags: Flags, sources: list[Source], header: Path) -> list[str]:
    """Parses once the system headers that files with `flags` share. Returns how to use that."""
    clang = Path(TIDY).resolve().with_name("clang++")
    sharing = [source for source in sources if source.flags == flags]
    if len(sharing) < FEWEST_TO_SHARE or not clang.exists():
        return []
    uses = Counter(name for source in sharing for name in source.system_headers)
    # Highway's headers are read once for each target.
    common = [n for n in sorted(uses) if 4 * uses[n] > len(sharing) and not n.startswith("hwy/")]
    header.write_text(
        "".join(f"#if __has_include(<{n}>)\n#include <{n}>\n#endif\n" for n in common)
    )
    command = [clang, *flags, "-w", "-fpch-instantiate-templates", "-xc++-header", header]
    subprocess.run([*command, "-o", f"{header}.pch"], check=True)
    return ["-include-pch", f"{header}.pch"]


def check(source: Source, precompiled: list[str]) -> bool:
    mark = source.mark  # Of the text that is checked, even if it is edited meanwhile.
    command = [TIDY, "--quiet", source.path, "--", *source.flags, *precompiled]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        mark.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def count_failures(sources: list[Source]) -> int:
    cores = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        headers = {
            flags: pool.submit(precompile, flags, sources, Path(folder, f"{i}.h"))
            for i, flags in enumerate({s.flags for s in sources if s.path.suffix == ".cc"})
        }
        precompiled = {flags: header.result() for flags, header in headers.items()}
        passed = pool.map(lambda s: check(s, precompiled.get(s.flags, [])), sources)
        return list(passed).count(False)


def main() -> int:
    if TIDY is None:
        sys.exit("clang-tidy is not installed")
    PASSED.mkdir(parents=True, exist_ok=True)
    database = json.loads(Path(sys.argv[1]).read_text())
    entries = {entry["file"]: entry for entry in database if entry["file"].endswith((".cc", ".c"))}
    if chosen := {str(Path(name).resolve()) for name in sys.argv[2:]}:
        entries = {name: entry for name, entry in entries.items() if name in chosen}
    sources = map(read_source, entries.values())
    failed = count_failures([source for source in sources if not source.mark.exists()])
    print(f"clang-tidy: {failed} of {len(entries)} files have findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
