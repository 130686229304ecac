"""The sdist and the wheel that scripts/wheel makes, as someone who installs them meets them."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support.demo_data import write_data_set
from support.neighbours import BESIDE_TORCH, check_beside_torch
from support.toolchain import ROOT, build, run

#: What the manylinux policy expects of every machine, as far as Plait or Python may load it.
ON_EVERY_MACHINE = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|util|z))\.so")


@pytest.fixture(scope="module")
def dist(request):
    if not (folder := request.config.getoption("--dist-folder")):
        pytest.skip("scripts/wheel runs this")
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def home(dist, tmp_path_factory):
    """An environment with only the wheel and the oldest NumPy that this Python can have."""
    folder = tmp_path_factory.mktemp("environment")
    (wheel,) = dist.glob("plait-*manylinux*.whl")
    numpy = "numpy==1.26.*" if sys.version_info < (3, 13) else "numpy"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--no-compile", wheel, numpy)
    return folder


@pytest.fixture(scope="module")
def site(home):
    (folder,) = home.glob("lib/python*/site-packages")
    return folder


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def libraries_of(path):
    """Where the loader finds each library that a file needs."""
    return dict(re.findall(r"(\S+) => (.*?)(?: \(0x|$)", run("ldd", path), re.MULTILINE))


def test_the_sdist_holds_the_sources_and_nothing_that_is_built(dist):
    (sdist,) = dist.glob("plait-*.tar.gz")
    with tarfile.open(sdist) as tar:
        names = {name.partition("/")[2] for name in tar.getnames()}
    sources = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    assert names == {"PKG-INFO", *(name for name in sources.splitlines() if (ROOT / name).exists())}
    assert sdist.stat().st_size < 3 << 20


def test_the_demo_runs_with_its_c_program(home, tmp_path):
    log = run(home / "bin/plait", "demo", "--data", write_data_set(tmp_path / "data"))
    assert float(re.search(r"Test accuracy: ([\d.]+)%", log)[1]) > 90
    assert "from a C program: " in log


def test_its_libraries_come_from_the_wheel(site):
    for path in [*site.glob("plait/_core*.so"), site / "plait/libplait.so"]:
        libraries = libraries_of(path)
        foreign = [name for name, found in libraries.items() if not found.startswith(str(site))]
        assert [name for name in foreign if not ON_EVERY_MACHINE.match(name)] == []


def test_mpi_cuda_and_openmp_are_left_to_the_machine(site):
    bundled = os.listdir(site / "plait.libs")
    assert [name for name in bundled if re.search("mpi|open-|hwloc|libcu|nvrtc|omp", name)] == []
    assert "libmpi.so.40" in libraries_of(site / "plait/libplait_mpi.so")


def test_each_bundled_library_has_its_licence(site):
    (folder,) = site.glob("plait-*.dist-info/licenses/bundled")
    sources = dict(re.findall(r"^(.*): (\S+)", (folder / "README").read_text(), re.MULTILINE))
    for library in os.listdir(site / "plait.libs"):
        assert "Copyright" in (folder / sources[library]).read_text("utf-8")


def test_a_c_program_builds_against_it(site, tmp_path):
    build("examples/classify", site / "plait", tmp_path)
    program = tmp_path / "classify"
    assert libraries_of(program)["libplait_predict.so"].startswith(str(site))
    assert "Usage" in subprocess.run(program, capture_output=True, text=True).stderr


def test_it_has_the_type_stubs(site):
    assert (site / "plait/py.typed").exists()
    assert "def relu(" in (site / "plait/_stubs/ndarray_op.pyi").read_text("utf-8")


@pytest.mark.peers
@pytest.mark.parametrize("order", BESIDE_TORCH)
def test_it_works_beside_pytorch(order, site, tmp_path):
    for name in ("plait", "plait.libs"):
        shutil.copytree(site / name, tmp_path / name, copy_function=os.link)
    check_beside_torch(order, tmp_path)
