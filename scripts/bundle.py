"""Copies into a wheel the libraries that it links, with their licences: bundle.py WHEEL FOLDER."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# MPI must match the machine's `mpirun`, and CUDA is shared with any PyTorch in the process.
_LEFT_TO_THE_MACHINE = ("libmpi.so*", "libcudart.so*", "libnvrtc.so*", "libcublas*", "libcudnn*")
_COMPILED_IN = ("libdlpack-dev", "libdmlc-dev", "libopenblas-dev", "nlohmann-json3-dev")


def bundle(wheel: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        left_out = [f"--exclude={pattern}" for pattern in _LEFT_TO_THE_MACHINE]
        _run_module("auditwheel", "repair", *left_out, "-z0", "--wheel-dir", work, wheel)
        _run_module("wheel", "unpack", "--dest", work / "unpacked", *work.glob("*.whl"))
        (root,) = (work / "unpacked").iterdir()
        _write_licences(root)
        folder.mkdir(parents=True, exist_ok=True)
        _run_module("wheel", "pack", "--dest-dir", folder, root)


def _write_licences(root: Path) -> None:
    (info,) = root.glob("*.dist-info")
    folder = info / "licenses" / "bundled"
    folder.mkdir(parents=True)
    index = ["What this wheel holds of other projects, and the file here that has the terms.", ""]
    for part, source, terms in _parts(root):
        shutil.copyfile(terms, folder / source.split()[0])
        index.append(f"{part}: {source}")
        # Debian's files refer to the common licences, and do not repeat them.
        for path in re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", terms.read_text("utf-8")):
            if Path(path).exists():
                shutil.copy(path, folder)
    (folder / "README").write_text("\n".join(index) + "\n")


def _parts(root: Path) -> Iterator[tuple[str, str, Path]]:
    """Each foreign part, the name and version of its source package, and its licence file."""
    for library in sorted((root / "plait.libs").iterdir()):
        original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)  # auditwheel adds a digest.
        owner = _run("dpkg-query", "--search", f"/*lib/*/{original}").partition(": ")[0]
        yield library.name, *_describe(owner)
    for package in _COMPILED_IN:
        yield "Compiled in", *_describe(package)
    pybind11 = importlib.metadata.distribution("pybind11")
    terms = next(file for file in pybind11.files if file.name == "LICENSE")
    yield "Compiled in", f"pybind11 {pybind11.version}", Path(terms.locate())


def _describe(package: str) -> tuple[str, Path]:
    source = _run("dpkg-query", "--show", "-f", "${source:Package} ${source:Version}", package)
    return source, Path("/usr/share/doc", package.partition(":")[0], "copyright")


def _run_module(*command: str | Path) -> None:
    _run(sys.executable, "-m", *command)


def _run(*command: str | Path) -> str:
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    return process.stdout


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    bundle(Path(sys.argv[1]), Path(sys.argv[2]))
