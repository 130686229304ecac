"""Depthwise convolutions that run in one step with the pointwise ones around them."""

import numpy as np
import pytest

import plait as mx
from plait import sym
from support import windows
from support.child import run_child

WIDE = 43


def layers(expands, projects, **window):
    pointwise = {"kernel": (1, 1)}
    return {
        **({"expand": pointwise | {"num_filter": WIDE}} if expands else {}),
        "depthwise": {"kernel": (3, 3), "num_filter": WIDE, "num_group": WIDE} | window,
        **({"project": pointwise | {"num_filter": 5}} if projects else {}),
    }


def bind(net, shape, dtype="float32"):
    rng = np.random.default_rng(0)
    executor = net.simple_bind(mx.cpu(), grad_req="null", type_dict={"x": dtype}, x=shape)
    for array in executor.arg_arrays:
        array[:] = rng.uniform(-1, 1, array.shape)
    return executor, {name: x.asnumpy().astype(float) for name, x in executor.arg_dict.items()}


def build(stages):
    y = sym.var("x")
    for name, attrs in stages.items():
        y = sym.clip(sym.Convolution(y, name=name, **attrs), -1, 2, name=f"{name}_clip")
    return y


def reference(stages, arrays):
    y = arrays["x"]
    for name, attrs in stages.items():
        y = windows.convolve(y, arrays[f"{name}_weight"], arrays[f"{name}_bias"], **attrs)
        y = np.clip(y, -1, 2)
    return y


def convolutions(executor):
    steps = executor.plan().steps
    return [s.operator for s in steps if s.kind == "forward" and "convolution" in s.operator]


WINDOWS = {
    "same": {"pad": (1, 1)},
    "valid": {},
    "strided": {"pad": (1, 1), "stride": (2, 2)},
    "skips lines": {"kernel": (2, 3), "stride": (3, 1)},
    "dilated": {"pad": (4, 2), "dilate": (4, 2)},
    "lines of only padding": {"kernel": (5, 1), "pad": (40, 0)},
}


@pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)
@pytest.mark.parametrize("expands, projects", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("batch, side, dtype", [(1, 121, "float32"), (3, 59, "float64")])
def test_a_chain_matches_numpy(window, expands, projects, batch, side, dtype):
    stages = layers(expands, projects, **window)
    shape = (batch, 5 if expands else WIDE, side, side + 2)
    executor, arrays = bind(build(stages), shape, dtype)
    assert convolutions(executor) == ["_convolution_chain"]
    actual = executor.forward()[0].asnumpy()
    np.testing.assert_allclose(actual, reference(stages, arrays), rtol=0, atol=5e-5)


def test_a_chain_over_many_images_matches_numpy():
    stages = layers(True, True, pad=(1, 1))
    executor, arrays = bind(build(stages), (9, 5, 67, 61))
    assert convolutions(executor) == ["_convolution_chain"]
    actual = executor.forward()[0].asnumpy()
    np.testing.assert_allclose(actual, reference(stages, arrays), rtol=0, atol=5e-5)


def test_the_data_may_be_the_residual():
    stages = layers(True, False, pad=(1, 1))
    project = {"kernel": (1, 1), "num_filter": 5}
    x = sym.var("x")
    net = sym.Convolution(build(stages)(x=x), name="p", **project) + x
    executor, a = bind(net, (2, 5, 60, 50))
    assert convolutions(executor) == ["_convolution_chain"]
    expected = windows.convolve(reference(stages, a), a["p_weight"], a["p_bias"], **project)
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), expected + a["x"], 0, 5e-5)


def test_an_image_that_the_caller_sees_ends_a_chain():
    stages = layers(True, True, pad=(1, 1))
    net = build(stages)
    executor, arrays = bind(
        sym.Group([net, net.get_internals()["expand_clip_output"]]), (2, 5, 60, 50)
    )
    assert convolutions(executor) == ["_fused_convolution", "_convolution_chain"]
    for actual, part in zip(
        executor.forward(), [stages, {"expand": stages["expand"]}], strict=True
    ):
        np.testing.assert_allclose(actual.asnumpy(), reference(part, arrays), 0, 5e-5)


def test_small_images_stay_apart():
    executor, _ = bind(build(layers(True, True)), (1, 5, 9, 9))
    assert convolutions(executor) == ["_fused_convolution"] * 3


def test_the_bits_do_not_depend_on_the_threads():
    code = """
        import hashlib
        y = mx.sym.Convolution(mx.sym.var("x"), kernel=(1, 1), num_filter=43)
        y = mx.sym.Convolution(y, kernel=(3, 3), pad=(1, 1), num_filter=43, num_group=43)
        y = mx.sym.Convolution(y, kernel=(1, 1), num_filter=21)
        executor = y.simple_bind(mx.cpu(), grad_req="null", x=(1, 19, 77, 67))
        assert "_convolution_chain" in executor.debug_str()
        mx.random.seed(0)
        for array in executor.arg_arrays:
            mx.random.uniform(-1, 1, out=array)
        print(hashlib.sha256(executor.forward()[0].asnumpy()).hexdigest())
    """
    assert len({run_child(code, PLAIT_NUM_THREADS=n) for n in (1, 2, 7)}) == 1
