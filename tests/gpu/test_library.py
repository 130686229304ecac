"""The GPU back end as a library: what it holds, and how Plait does without it. No GPU is needed."""

import ctypes
import subprocess

import pytest

import plait as mx
from support.child import run_child
from support.gpus import IS_EMULATED, LIBRARY, needs_emulator

#: These may run on the host. Only LAPACK routines, box matching and proposals may join them.
HOST_OPERATORS = {"Custom"}
# These have no kernel of their own, and run those of their steps on any device.
HOST_OPERATORS |= {"_recurrent_group", "_recurrent_group_grad", "_generate"}
HOST_OPERATORS |= {f"_linalg_{name}" for name in ["potrf", "potri", "gelqf", "syevd", "trsm"]}
HOST_OPERATORS |= {"_linalg_inverse", "_linalg_det", "_linalg_slogdet", "_cofactors"}
HOST_OPERATORS |= {"_contrib_box_nms", "_box_nms_grad", "_contrib_bipartite_matching"}
HOST_OPERATORS |= {"_contrib_MultiBoxTarget", "_contrib_MultiBoxDetection"}
HOST_OPERATORS |= {"_contrib_Proposal", "_contrib_MultiProposal"}
# `AliasSampler` builds its table once, in main memory, whichever device draws from it.
HOST_OPERATORS |= {"_alias_table"}

needs_library = pytest.mark.skipif(not LIBRARY.exists(), reason=f"there is no {LIBRARY}")


@needs_library
def test_every_operator_has_a_gpu_kernel():
    mx._core.load_gpu_library()
    operators = map(mx._core.describe_operator, mx._core.operator_names())
    assert {op.name for op in operators if not op.has_gpu_kernel} == HOST_OPERATORS


def complaint(**environment):
    """What using a GPU says, in a process that has none and works on the CPU before and after."""
    code = """
        ones = mx.nd.ones(3)
        assert mx.context.num_gpus() == 0
        try:
            mx.nd.ones(3, ctx=mx.gpu())
        except mx.MXNetError as error:
            print(error)
        assert (ones + ones).asnumpy().tolist() == [2, 2, 2]
    """
    return run_child(code, **environment)


def test_without_the_library(tmp_path):
    said = complaint(PLAIT_CUDA_LIBRARY=tmp_path / "libplait_cuda.so")
    assert "built without its GPU back end" in said
    assert "PLAIT_CUDA=ON" in said


def test_without_a_library_that_it_needs(tmp_path):
    def link(name, *options):
        command = ["c++", "-shared", "-o", name, "-xc++", "/dev/null", "-xnone", *options]
        subprocess.run(command, cwd=tmp_path, check=True)

    link("libabsent.so.9")
    link("libplait_cuda.so", "-Wl,--no-as-needed", "-L.", "-l:libabsent.so.9")
    (tmp_path / "libabsent.so.9").unlink()
    said = complaint(PLAIT_CUDA_LIBRARY=tmp_path / "libplait_cuda.so")
    assert "cuDNN 9" in said
    assert "libabsent.so.9" in said


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@needs_library
def test_without_a_driver():
    if not IS_EMULATED and has_driver():
        pytest.skip("this machine has a driver")
    assert "no NVIDIA driver is installed" in complaint(PLAIT_EMULATOR_DRIVER=0)


@needs_emulator
def test_with_an_old_driver():
    said = complaint(PLAIT_EMULATOR_DRIVER=12040)
    assert "too old: it runs CUDA 12.4, and Plait needs CUDA 13" in said


@pytest.mark.gpu
def test_with_every_gpu_hidden():
    assert "finds no GPU" in complaint(CUDA_VISIBLE_DEVICES="", PLAIT_EMULATOR_GPUS=0)
