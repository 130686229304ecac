"""Each folder includes only from the layers beneath it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

MAY_USE = {
    "base": set(),
    "engine": {"base"},
    "storage": {"base"},
    "operator": {"base"},
    "ndarray": {"base", "engine", "storage", "operator"},
    "symbolic": {"base", "engine", "storage", "operator", "ndarray"},
    "io": {"base", "engine", "ndarray"},
    "kvstore": {"base", "engine", "ndarray"},
    "predict": {"base", "ndarray", "symbolic"},
}


def includes(folder):
    for path in (ROOT / folder).rglob("*"):
        if path.suffix in (".h", ".cc", ".cuh", ".cu"):
            for header in re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE):
                yield path.relative_to(ROOT), header


@pytest.mark.parametrize("folder", MAY_USE)
def test_includes_stay_within_the_allowed_layers(folder):
    ours = [(path, header) for path, header in includes(folder) if (ROOT / header).is_file()]
    allowed = MAY_USE[folder] | {folder}
    assert ours
    assert [(path, header) for path, header in ours if header.split("/")[0] not in allowed] == []


def test_the_build_declares_the_same_layers():
    calls = re.findall(
        r"plait_layer\((\w+)(?: USES((?: [a-z]+)+))?", (ROOT / "CMakeLists.txt").read_text()
    )
    assert {folder: set(uses.split()) for folder, uses in calls} == MAY_USE


def test_only_the_thread_pool_includes_tbb():
    users = {
        str(path) for f in MAY_USE for path, header in includes(f) if header.startswith("tbb/")
    }
    assert users == {"base/tbb_pool.cc"}


def test_only_its_own_library_includes_mpi():
    users = {path for f in MAY_USE for path, header in includes(f) if header == "mpi.h"}
    assert {str(path.parent) for path in users} == {"kvstore/mpi"}


def test_only_the_gpu_library_includes_cuda():
    """Everything else must build where there is no toolkit."""

    def is_for_gpu(path):
        return path.suffix in (".cuh", ".cu") or path.parent.name == "cuda"

    def needs_cuda(header):
        return is_for_gpu(Path(header)) or re.match(r"cu(b/|da|dnn|blas)|thrust/|nv|nccl", header)

    found = [pair for folder in [*MAY_USE, "python"] for pair in includes(folder)]
    users = {path for path, header in found if needs_cuda(header)}
    assert users
    # These switch on PLAIT_GPU_SIDE.
    names = ["for_each.h", "registry.h", "random/sample.h", "sum_each_row.h"]
    switches = {Path("operator", name) for name in names}
    assert {path for path in users if not is_for_gpu(path)} == switches
