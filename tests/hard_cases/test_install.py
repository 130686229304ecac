"""What Plait shares a process with. tests/package has NumPy 1.26, and tests/gpu missing CUDA."""

import sys
from pathlib import Path

import pytest

import plait as mx
from support.child import run_child
from support.neighbours import BESIDE_TORCH, check_beside_torch
from support.toolchain import run


@pytest.mark.peers
@pytest.mark.parametrize("order", BESIDE_TORCH)
def test_it_works_beside_pytorch(order):
    check_beside_torch(order, Path(mx.__file__).parents[1])


def test_another_blas_in_the_process_takes_no_call(tmp_path):
    folder = run("pkg-config", "--variable=libdir", "openblas").strip()
    options = run("pkg-config", "--variable=openblas_config", "openblas")
    if not Path(folder, "libopenblas.a").exists() or "USE_OPENMP=1" in options:
        pytest.skip("this machine's OpenBLAS cannot be linked in")
    names = ["cblas_sgemm", "cblas_sgemv", "sgemm_", "sgeqrf_", "slarfg_"]
    (tmp_path / "blas.c").write_text("".join(f"void {n}() {{ __builtin_trap(); }}" for n in names))
    run("cc", "-shared", "-fPIC", tmp_path / "blas.c", "-o", tmp_path / "blas.so")
    code = f"""if True:
        import ctypes, numpy
        ctypes.CDLL("{tmp_path}/blas.so", ctypes.RTLD_GLOBAL)
        import plait as mx
        a = mx.nd.eye(700)
        print(mx.nd.dot(a, a).sum().asscalar(), abs(mx.nd.linalg.gelqf(a)[1]).sum().asscalar())
    """
    assert run(sys.executable, "-c", code) == "700.0 700.0\n"


def test_importing_loads_no_optional_library():
    loaded = run_child("print(*sys.modules, open('/proc/self/maps').read())")
    assert "libplait.so" in loaded
    for name in ["libplait_cuda", "libcud", "libmpi", "scipy.", "tqdm", "graphviz", "tensorboardX"]:
        assert name not in loaded
