"""The engine as a C++ library: installed, found by CMake and used from outside the tree."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "release"


def run(*command, timeout=240):
    process = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def build(project, prefix, folder):
    run("cmake", "-G", "Ninja", "-S", ROOT / project, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not BUILD.is_dir():
        pytest.skip("needs the build that scripts/setup makes")
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_only_the_public_headers_are_installed(prefix):
    headers = prefix / "include" / "plait"
    assert {str(path.relative_to(headers)) for path in prefix.rglob("*.h")} == {
        "base/device.h",
        "base/error.h",
        "base/function_ref.h",
        "base/span.h",
        "engine/engine.h",
        "engine/task_fn.h",
    }


def test_the_library_needs_only_tbb(prefix):
    (library,) = prefix.rglob("*.so")
    needed = set(re.findall(r"NEEDED.*\[lib(.+)\.so", run("readelf", "--dynamic", library)))
    assert needed - {"c", "m", "pthread", "gcc_s", "stdc++"} == {"tbb"}


def test_the_cholesky_example_builds_and_is_right(prefix, tmp_path):
    build("examples/cholesky", prefix, tmp_path)
    assert "Factored" in run(tmp_path / "cholesky")


def test_a_program_that_exits_with_work_pending_ends_promptly(prefix, tmp_path):
    build("tests/engine/installed", prefix, tmp_path)
    run(tmp_path / "early_exit", timeout=10)
