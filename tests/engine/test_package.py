"""The engine as a C++ library: installed, found by CMake and used from outside the tree."""

import re

import pytest

from support.toolchain import ROOT, build, run

BUILD = ROOT / "build" / "release"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not BUILD.is_dir():
        pytest.skip("needs the build that scripts/setup makes")
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_only_the_public_headers_are_installed(prefix):
    assert {str(path.relative_to(prefix / "include")) for path in prefix.rglob("*.h")} == {
        "mxnet/c_predict_api.h",
        "plait/c_predict_api.h",
        "plait/base/device.h",
        "plait/base/error.h",
        "plait/base/function_ref.h",
        "plait/base/span.h",
        "plait/engine/engine.h",
        "plait/engine/task_fn.h",
    }


def test_the_library_needs_only_tbb(prefix):
    (library,) = prefix.rglob("libplait_engine.so")
    needed = set(re.findall(r"NEEDED.*\[lib(.+)\.so", run("readelf", "--dynamic", library)))
    assert needed - {"c", "m", "pthread", "gcc_s", "stdc++"} == {"tbb"}


def test_the_cholesky_example_builds_and_is_right(prefix, tmp_path):
    build("examples/cholesky", prefix, tmp_path)
    assert "Factored" in run(tmp_path / "cholesky")


def test_a_program_that_exits_with_work_pending_ends_promptly(prefix, tmp_path):
    build("tests/engine/installed", prefix, tmp_path)
    run(tmp_path / "early_exit", timeout=10)


def test_the_same_package_has_the_predict_api(prefix, tmp_path):
    build("examples/classify", prefix, tmp_path)
    (tmp_path / "picture").write_bytes(b"P5 28 28 255\n" + bytes(784))
    with pytest.raises(AssertionError, match="MXPredCreate: cannot load the graph"):
        run(tmp_path / "classify", *[tmp_path / "picture"] * 3)
