"""The library as C programs meet it: its files, its symbols, and each way to link it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import plait as mx
from support.c_models import Net, assert_close, file_bytes
from support.toolchain import ROOT, build, run

LIBRARY = Path(mx.libinfo.find_lib_path()[0])
INCLUDE = Path(mx.libinfo.find_include_path())
STRICT_C99 = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
CLIENT = Path(__file__).with_name("client.c")


@pytest.fixture
def check_client(tmp_path):
    """A function that runs the program `client` in the test's folder, and checks its answer."""
    net = Net()
    net.symbol.save(tmp_path / "graph")
    (tmp_path / "params").write_bytes(file_bytes(net.arrays))
    expected = net.values((np.arange(16 * 64 * 64) % 7).reshape(1, 16, 64, 64))["softmax"]

    def check():
        printed = run(*(tmp_path / name for name in ("client", "graph", "params")), timeout=30)
        assert_close(np.float32([printed.split()]), expected)

    return check


def test_it_exports_the_headers_functions_and_nothing_else():
    header = (INCLUDE / "plait" / "c_predict_api.h").read_text()
    declared = set(re.findall(r"^MXNET_DLL .*?(\w+)\(", header, re.MULTILINE))
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY).split()
    assert set(exported) == declared
    assert len([name for name in declared if not name.startswith("MXNDArray")]) == 17


def test_it_needs_no_python():
    assert "libpython" not in run("ldd", LIBRARY, LIBRARY.with_name("libplait.so"))
    assert not re.search(r" _?Py", run("nm", "-D", "-u", LIBRARY, LIBRARY.with_name("libplait.so")))


def test_pkg_config_builds_a_program_that_exits_cleanly_with_work_pending(check_client, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", LIBRARY.parent / "lib/pkgconfig/plait.pc")
    run(*STRICT_C99, CLIENT, *flags.split(), "-o", tmp_path / "client")
    for _ in range(200):
        check_client()


def test_cmake_finds_it_in_the_package(tmp_path):
    build("examples/classify", LIBRARY.parent, tmp_path)
    assert "Usage" in subprocess.run(tmp_path / "classify", capture_output=True, text=True).stderr


def test_a_link_named_libmxnet_works_from_any_folder(check_client, tmp_path, monkeypatch):
    (tmp_path / "libmxnet.so").symlink_to(LIBRARY)
    run("cc", CLIENT, f"-I{INCLUDE}", f"-L{tmp_path}", "-lmxnet", "-o", tmp_path / "client")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    check_client()


def test_a_lone_copy_says_what_it_lacks(check_client, tmp_path, monkeypatch):
    shutil.copy(LIBRARY, tmp_path / "libmxnet.so")
    run("cc", CLIENT, f"-I{INCLUDE}", f"-L{tmp_path}", "-lmxnet", "-o", tmp_path / "client")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with pytest.raises(AssertionError, match=r"cannot load Plait's core library: .*libplait\.so"):
        check_client()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(LIBRARY.parent), prepend=os.pathsep)
    check_client()


@pytest.mark.peers
def test_a_program_built_with_mxnet_runs_unchanged(check_client, tmp_path, monkeypatch):
    (theirs,) = ROOT.glob(".peers/mxnet/lib/python*/site-packages/mxnet")
    run(
        "cc",
        CLIENT,
        f"-I{theirs}/include",
        f"-L{theirs}",
        "-lmxnet",
        "-o",
        tmp_path / "client",
    )
    (tmp_path / "libmxnet.so").symlink_to(LIBRARY)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    check_client()
