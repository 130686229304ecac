"""Folding BatchNorm into a layer, fusing a convolution's ending, and packing its weight once."""

import collections
import json

import numpy as np
import pytest

import plait as mx
from plait import nd, sym
from support import windows
from support.child import run_child

DEVICES = pytest.mark.parametrize(
    "ctx", [mx.cpu(), pytest.param(mx.gpu(), marks=pytest.mark.gpu)], ids=str
)
PADDED = {"kernel": (3, 3), "pad": (1, 1)}
LAYERS = {  # The data's shape, and the attributes.
    "direct": ((2, 3, 9, 8), {"kernel": (3, 2), "stride": (2, 1), "num_filter": 21}),
    "deep": ((1, 700, 3, 5), {"kernel": (1, 1), "num_filter": 35}),
    "large tiles": ((2, 33, 15, 18), {**PADDED, "num_filter": 43}),
    "small tiles": ((1, 70, 7, 5), {**PADDED, "num_filter": 75}),
    "strided tiles": ((1, 53, 33, 28), {**PADDED, "num_filter": 75, "stride": (2, 2)}),
    "depthwise": ((2, 21, 9, 12), {**PADDED, "num_filter": 21, "num_group": 21}),
    "strided": ((2, 75, 9, 12), {**PADDED, "num_filter": 75, "num_group": 75, "stride": (2, 2)}),
    "multiplier": ((2, 11, 6, 7), {**PADDED, "num_filter": 33, "num_group": 11}),
    "groups": ((2, 20, 6, 7), {**PADDED, "num_filter": 20, "num_group": 5}),
    "line": ((2, 6, 11), {"kernel": (3,), "num_filter": 4, "num_group": 2}),
}
EACH_LAYER = pytest.mark.parametrize("shape, attrs", LAYERS.values(), ids=LAYERS)


def bind(net, ctx, grad_req="null", **shapes):
    """An executor with random arrays."""
    rng = np.random.default_rng(0)
    executor = net.simple_bind(ctx, grad_req=grad_req, **shapes)
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        array[:] = rng.uniform(0.5 if name.endswith("_var") else -1, 1, array.shape)
    return executor


def arrays_of(executor):
    arrays = executor.arg_dict | executor.aux_dict
    return {name: array.asnumpy().astype(np.float64) for name, array in arrays.items()}


def normalize(x, a, axis=1, fix_gamma=False, eps=1e-3):
    def along(name):
        return np.expand_dims(a[name], [i for i in range(x.ndim) if i != axis % x.ndim])

    scaled = (x - along("bn_moving_mean")) / np.sqrt(along("bn_moving_var") + eps)
    return scaled * (1 if fix_gamma else along("bn_gamma")) + along("bn_beta")


def assert_close(actual, expected):
    allowed = 5e-5 * max(np.nanmax(np.abs(expected)), 1)
    np.testing.assert_allclose(actual.asnumpy(), expected, rtol=0, atol=allowed)


@pytest.fixture
def operators_run(tmp_path):
    """Counts the operators that a function runs."""

    def count(function):
        nd.waitall()
        mx.profiler.set_config(filename=str(tmp_path / "profile.json"))
        mx.profiler.set_state("run")
        function()
        nd.waitall()
        mx.profiler.set_state("stop")
        mx.profiler.dump()
        events = json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
        return collections.Counter(e["name"] for e in events if "node" in e.get("args", {}))

    return count


def block(attrs):
    y = sym.BatchNorm(sym.Convolution(sym.var("x"), name="c", **attrs), name="bn", fix_gamma=False)
    return sym.clip(y + sym.sign(sym.var("r")), -1.5, 2.5)


def convolve(a, attrs):
    return windows.convolve(a["x"], a["c_weight"], a.get("c_bias", 0), **attrs)


@DEVICES
@EACH_LAYER
@pytest.mark.parametrize("no_bias", [False, True])
def test_inference_matches_numpy_and_sees_every_change(shape, attrs, no_bias, ctx):
    executor = bind(block(attrs | {"no_bias": no_bias}), ctx, x=shape)
    arrays = executor.arg_dict | executor.aux_dict
    for name in ["x", *arrays]:
        arrays[name] *= 0.75
        a = arrays_of(executor)
        expected = np.clip(normalize(convolve(a, attrs), a) + np.sign(a["r"]), -1.5, 2.5)
        assert_close(executor.forward()[0], expected)


@EACH_LAYER
def test_a_block_is_one_step_once_its_weight_is_packed(shape, attrs, operators_run):
    executor = bind(block(attrs), mx.cpu(), x=shape)
    first = operators_run(executor.forward)
    assert (first["_pack_convolution_weight"], first["broadcast_mul"]) == (1, 0)
    later = operators_run(executor.forward)
    assert set(later) - {"transpose", "Reshape", "sign", "arena"} == {"_fused_convolution"}


@pytest.mark.parametrize("layer, points", [("strided tiles", 49), ("large tiles", 36)])
def test_a_weight_for_tiles_has_a_matrix_for_each_point(layer, points):
    shape, attrs = LAYERS[layer]
    data = np.take(shape, [0, 2, 3, 1])
    settings = {"layout": "NHWC", "is_packed": True, "no_bias": True}
    layer = sym._internal._fused_convolution(sym.var("x"), sym.var("w"), **attrs, **settings)
    (_, (size,)), _, _ = layer.infer_shape(x=tuple(data.tolist()))
    padded_filters = -(-attrs["num_filter"] // 32) * 32
    assert size // (shape[1] * padded_filters) == points


@pytest.mark.parametrize(
    "batch, size, pad",
    [(1, (33, 28), (1, 1)), (2, (31, 33), (0, 0)), (3, (29, 28), (2, 0)), (2, (36, 31), (1, 2))],
)
def test_strided_tiles_keep_the_precision_of_float64(batch, size, pad):
    attrs = {**LAYERS["strided tiles"][1], "pad": pad}
    net = sym.Convolution(sym.var("x", dtype="float64"), name="c", **attrs)
    executor = bind(net, mx.cpu(), x=(batch, 53, *size))
    expected = convolve(arrays_of(executor), attrs)
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), expected, rtol=0, atol=1e-11)


def test_the_bits_of_tiles_do_not_depend_on_the_threads():
    code = """
        import hashlib
        y = mx.sym.var("x")
        for stride in (2, 2, 1):  # Many tiles, and then few.
            y = mx.sym.Convolution(y, kernel=(3, 3), stride=(stride, stride), num_filter=99)
        executor = y.simple_bind(mx.cpu(), grad_req="null", x=(1, 51, 63, 51))
        mx.random.seed(0)
        for array in executor.arg_arrays:
            mx.random.uniform(-1, 1, out=array)
        print(hashlib.sha256(executor.forward()[0].asnumpy()).hexdigest())
    """
    assert len({run_child(code, PLAIT_NUM_THREADS=n) for n in (1, 2, 7)}) == 1


@EACH_LAYER
def test_relu_passes_nan_on(shape, attrs):
    net = sym.relu(sym.Convolution(sym.var("x"), name="c", **attrs))
    executor = bind(net, mx.cpu(), x=shape)
    executor.arg_dict["c_bias"][1] = np.nan
    assert_close(executor.forward()[0], np.maximum(convolve(arrays_of(executor), attrs), 0))


@DEVICES
@EACH_LAYER
def test_training_through_a_fork_matches_numpy(shape, attrs, ctx, operators_run):
    x = sym.negative(sym.var("x"))
    first, second = (sym.Convolution(x, name=name, no_bias=True, **attrs) for name in "cd")
    executor = bind(first + second, ctx, grad_req="write", x=shape)
    a = arrays_of(executor)
    weight = a["c_weight"] + a["d_weight"]
    y = windows.convolve(-a["x"], weight, **attrs)
    dy = np.random.default_rng(1).uniform(-1, 1, y.shape)
    dx, dw = windows.convolve_grads(dy, -a["x"], weight, **attrs)

    def step():
        executor.forward(is_train=True)
        executor.backward(nd.array(dy, ctx))

    ran = operators_run(step)
    assert_close(executor.outputs[0], y)
    for name, expected in {"x": -dx, "c_weight": dw, "d_weight": dw}.items():
        assert_close(executor.grad_dict[name], expected)
    if ctx == mx.cpu():
        assert (ran["_fused_convolution"], ran["_fused_convolution_data_grad"]) == (1, 1)
        assert ran["_pack_convolution_weight"] == 0


@DEVICES
@pytest.mark.parametrize("fix_gamma", [False, True])
@pytest.mark.parametrize("axis, folds", [(-1, True), (1, False)])
def test_only_the_axis_of_a_dense_layers_features_folds(axis, folds, fix_gamma, ctx, operators_run):
    dense = sym.FullyConnected(sym.var("x"), num_hidden=4, flatten=False, name="fc")
    settings = {"axis": axis, "fix_gamma": fix_gamma, "eps": 0.25}
    executor = bind(sym.BatchNorm(dense, name="bn", **settings), ctx, x=(3, 4, 5))
    ran = operators_run(executor.forward)
    a = arrays_of(executor)
    expected = normalize(a["x"] @ a["fc_weight"].T + a["fc_bias"], a, **settings)
    assert_close(executor.outputs[0], expected)
    assert ctx != mx.cpu() or ran["BatchNorm"] == (not folds)


def test_a_result_that_has_another_use_is_kept_as_it_is():
    shape, attrs = LAYERS["direct"]
    y = sym.Convolution(sym.var("x"), name="c", **attrs)
    normalized = sym.BatchNorm(y, name="bn", fix_gamma=False)
    executor = bind(sym.Group([normalized, sym.relu(y)]), mx.cpu(), x=shape)
    a = arrays_of(executor)
    assert_close(executor.forward()[0], normalize(convolve(a, attrs), a))
    assert_close(executor.outputs[1], np.maximum(convolve(a, attrs), 0))


@DEVICES
def test_an_output_of_one_pixel_may_take_the_memory_of_its_bias(ctx):
    attrs = {"kernel": (1,), "num_filter": 19}
    y = sym.Convolution(sym.var("x"), bias=-sym.var("c_bias"), layout="NWC", name="c", **attrs)
    executor = bind(-sym.relu(y), ctx, x=(1, 1, 700))
    a = arrays_of(executor)
    expected = -np.maximum(a["x"] @ a["c_weight"][:, 0].T - a["c_bias"], 0)
    assert_close(executor.forward()[0], expected)


def test_a_batch_norm_that_uses_the_batch_is_not_folded():
    shape, attrs = LAYERS["direct"]
    y = sym.Convolution(sym.var("x"), name="c", **attrs)
    executor = bind(sym.BatchNorm(y, name="bn", batch_stats_at_test=True), mx.cpu(), x=shape)
    a = arrays_of(executor)
    y = convolve(a, attrs)
    a |= {"bn_moving_mean": y.mean((0, 2, 3)), "bn_moving_var": y.var((0, 2, 3))}
    assert_close(executor.forward()[0], normalize(y, a, fix_gamma=True))


@pytest.mark.parametrize(
    "op, inputs, attrs, message",
    [
        ("_fused_convolution", [(1, 3, 5), (4, 3, 2)], {}, "must have the channels last"),
        (
            "_fused_convolution",
            [(1, 5, 3), (7,)],
            {"layout": "NWC", "is_packed": True},
            "weight",
        ),
        ("_pack_convolution_weight", [(4, 3, 5)], {"is_packed": True}, "kernel's shape"),
        ("_pack_convolution_weight", [(4, 3, 2)], {"is_packed": True, "tile_side": 4}, "tile_side"),
    ],
)
def test_the_internal_forms_check_their_inputs(op, inputs, attrs, message):
    function = getattr(nd._internal, op)
    with pytest.raises(mx.MXNetError, match=message):
        function(*map(nd.ones, inputs), kernel=(2,), num_filter=4, no_bias=True, **attrs)


@DEVICES
def test_reshaped_executors_pack_a_changed_weight_once_between_them(ctx, operators_run):
    net = sym.Convolution(sym.var("x"), kernel=(1, 1), num_filter=3, no_bias=True, name="c")
    first = bind(sym.BatchNorm(net, fix_gamma=False, name="bn"), ctx, x=(2, 5, 4, 4))
    second = first.reshape(x=(1, 5, 2, 3))
    for _ in range(2):
        first.arg_dict["c_weight"][:] *= -2
        ran = operators_run(lambda: (first.forward(), second.forward()))
        assert ran["_pack_convolution_weight"] == 1
        for executor in (first, second):
            a = arrays_of(executor)
            y = windows.convolve(a["x"], a["c_weight"], kernel=(1, 1))
            assert_close(executor.outputs[0], normalize(y, a))
