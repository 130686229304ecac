"""A build that lacks something says what to install."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.toolchain import ROOT

LIBRARIES = {  # Debian's name, and conda-forge's.
    "libtbb-dev": "tbb-devel",
    "libopenblas-dev": "openblas",
    "libhwy-dev": "libhwy",
    "libjpeg-dev": "libjpeg-turbo",
    "libpng-dev": "libpng",
    "nlohmann-json3-dev": "nlohmann_json",
    "libdmlc-dev": "dmlc",
    "libdlpack-dev": "dlpack",
    "libgtest-dev": "gtest",
    "libgmock-dev": "gmock",
}


def advice(folder, *options, **environment):
    """The packages of Debian and of conda-forge that a failed configuration asks for."""
    command = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder, "-DPLAIT_TESTS=ON"]
    command += [f"-DPython_EXECUTABLE={sys.executable}", *options]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode != 0
    assert process.stderr.count("CMake Error") == 1, process.stderr
    lines = (re.search(rf"{tool} install (.*)", process.stderr)[1] for tool in ("apt", "conda"))
    return [set(line.split()) for line in lines]


def test_every_missing_library_is_named_at_once(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "PACKAGE")]
    hidden += [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}"]
    knows_nothing = tmp_path / "pkg-config"
    knows_nothing.write_text('#!/bin/sh\n[ "$1" = --version ] && echo 1.0\n')
    knows_nothing.chmod(0o755)

    debian, conda = advice(tmp_path / "build", *hidden, PKG_CONFIG=str(knows_nothing))
    assert debian == {*LIBRARIES, "python3-dev"}
    assert conda == {*LIBRARIES.values(), "zlib", "python", "pybind11"}
    assert debian <= set(re.findall(r"[\w+-]+", (ROOT / "scripts/setup").read_text()))
    listed = re.findall(r"^  - ([\w-]+)", (ROOT / "environment.yml").read_text(), re.MULTILINE)
    assert conda - set(listed) == {"pybind11"}  # pip brings it.


def test_missing_tools_are_named_with_only_the_libraries_that_are_missing_too(tmp_path):
    options = ["-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON", "-DDMLC_INCLUDE_DIR="]
    debian, conda = advice(tmp_path, *options, CXX="no-such-compiler -pthread")
    assert debian == {"g++", "pkg-config", "libdmlc-dev"}
    assert conda == {"cxx-compiler", "pkg-config", "dmlc"}


@pytest.mark.parametrize("was_conda", [False, True])
def test_setup_does_not_mix_condas_libraries_with_the_systems(was_conda, tmp_path):
    for folder in ("scripts", ".venv", "conda/bin"):
        (tmp_path / folder).mkdir(parents=True)
    setup = shutil.copy(ROOT / "scripts/setup", tmp_path / "scripts")
    (tmp_path / "conda/bin/c++").touch(0o755)
    environment = {"PATH": "/usr/bin:/bin"}
    if was_conda:
        (tmp_path / ".venv/conda-prefix").write_text(f"{tmp_path}/conda")
    else:
        environment = {"PATH": f"{tmp_path}/conda/bin:/usr/bin:/bin"}
        environment["CONDA_PREFIX"] = f"{tmp_path}/conda"
    process = subprocess.run([setup], env=environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert (f"{tmp_path}/conda." if was_conda else "outside conda.") in process.stderr
