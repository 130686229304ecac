"""Executors on a GPU, pass after pass, against the same on the CPU."""

import numpy as np
import pytest

import plait as mx
from support.child import run_child

pytestmark = pytest.mark.gpu

GPU = mx.gpu(0)
PASSES = 4  # The third is the first to replay.


def branching_network():
    def unit(x, name, **window):
        x = mx.sym.Convolution(x, num_filter=4, no_bias=True, name=name, **window)
        return mx.sym.tanh(mx.sym.BatchNorm(x, fix_gamma=False, name=f"{name}_bn"))

    stem = unit(mx.sym.var("data"), "stem", kernel=(3, 3), pad=(1, 1))
    branches = [
        unit(stem, "point", kernel=(1, 1)),
        unit(unit(stem, "narrow", kernel=(1, 1)), "wide", kernel=(3, 3), pad=(1, 1)) + stem,
        mx.sym.Pooling(stem, kernel=(3, 3), pad=(1, 1), pool_type="avg"),
    ]
    features = mx.sym.Dropout(mx.sym.flatten(mx.sym.concat(*branches)), p=0.3)
    return mx.sym.FullyConnected(features, num_hidden=5, name="fc")


def bind(symbol, ctx, **shapes):
    executor = symbol.simple_bind(ctx, **shapes)
    rng = np.random.default_rng(0)
    for array in executor.arg_arrays + executor.aux_arrays:
        array[:] = rng.uniform(0.1, 0.5, array.shape) * rng.choice([-1, 1], array.shape)
    for array in executor.aux_arrays:
        array[:] = array.abs()
    return executor


def history(executor, one_pass):
    """All that the caller can see after each pass."""
    mx.random.seed(7)
    rng = np.random.default_rng(1)
    seen = []
    for index in range(PASSES):
        one_pass(executor, index, rng)
        arrays = executor.outputs + executor.grad_arrays + executor.aux_arrays
        seen += [array.asnumpy() for array in arrays]
    return seen


def compare(symbol, one_pass, **shapes):
    """Returns how many graphs were replayed."""
    before = mx._core.count_replays()
    on_cpu, on_gpu = (history(bind(symbol, ctx, **shapes), one_pass) for ctx in (mx.cpu(), GPU))
    for actual, expected in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(actual, expected, 0, 1e-4 * np.abs(expected).max(initial=1))
    return mx._core.count_replays() - before


def train(executor, index, rng):
    data = rng.normal(size=executor.arg_dict["data"].shape)
    (output,) = executor.forward(is_train=True, data=data)
    executor.backward(mx.nd.array(rng.normal(size=output.shape)) if index % 2 else None)
    for array, gradient in zip(executor.arg_arrays, executor.grad_arrays, strict=True):
        array -= 0.01 * gradient


def test_training_replays_with_new_data_weights_and_random_numbers():
    assert compare(branching_network(), train, data=(3, 2, 5, 6)) == 2 * (PASSES - 2)


def test_inference_sees_a_weight_that_changes_between_replays():
    def predict(executor, index, rng):
        if index == PASSES - 1:
            executor.arg_dict["wide_weight"][1] = 0.25
        executor.forward(data=rng.normal(size=(1, 2, 5, 6)))

    assert compare(branching_network(), predict, data=(1, 2, 5, 6)) == PASSES - 2


def test_each_mode_has_its_own_graph():
    def both(executor, index, rng):
        train(executor, index, rng)
        executor.forward(is_train=False)

    assert compare(branching_network(), both, data=(3, 2, 5, 6)) == 3 * (PASSES - 2)


def test_an_operator_on_the_host_runs_between_replays():
    data = mx.sym.var("data")
    rows = mx.sym.FullyConnected(mx.sym.tanh(data), num_hidden=6, flatten=False, name="fc")
    kept = mx.sym.contrib.box_nms(
        mx.sym.sigmoid(rows), valid_thresh=0.5, in_format="center", out_format="center"
    )
    head = mx.sym.FullyConnected(mx.sym.tanh(kept), num_hidden=3, name="head")
    assert compare(mx.sym.tanh(head), train, data=(2, 20, 4)) > 0


@mx.operator.register("gpu_test_triple")
class TripleProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Triple(ctx)


class Triple(mx.operator.CustomOp):
    def __init__(self, ctx):
        super().__init__()
        self.ctx = ctx

    def forward(self, is_train, req, in_data, out_data, aux):
        assert self.ctx == in_data[0].context == mx.current_context()
        self.assign(out_data[0], req[0], mx.nd.array(in_data[0].asnumpy() * 3))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * 3)


def test_a_python_operator_ends_a_graph():
    x = mx.sym.tanh(mx.sym.var("data") * 2)
    net = mx.sym.sigmoid(mx.sym.Custom(x, op_type="gpu_test_triple")) + x
    assert compare(net, train, data=(3, 4)) == 4 * (PASSES - 2)


def test_shapes_that_depend_on_values_are_left_out_of_graphs():
    x = mx.sym.tanh(mx.sym.var("data"))
    net = mx.sym.contrib.boolean_mask(x, mx.sym.sum(x, axis=1) > 0) * 2
    assert compare(net, train, data=(9, 4)) > 0


def test_a_failed_batch_leaves_the_statistics_and_the_next_pass_sound():
    def fail(_):
        raise ValueError("no such batch")

    executor = bind(branching_network(), GPU, data=(3, 2, 5, 6))
    history(executor, train)
    before = executor.aux_arrays[0].asnumpy()
    mx.engine.push(fail, writes=[executor.arg_dict["data"]])
    with pytest.raises(mx.MXNetError, match="no such batch"):
        executor.forward(is_train=True)[0].asnumpy()
    with pytest.raises(mx.MXNetError, match="no such batch"):
        mx.nd.waitall()
    np.testing.assert_array_equal(executor.aux_arrays[0].asnumpy(), before)
    assert np.isfinite(executor.forward(True, data=np.ones((3, 2, 5, 6)))[0].asnumpy()).all()


def test_arrays_of_another_device_are_refused():
    net = mx.sym.exp(mx.sym.var("x"))
    with pytest.raises(mx.MXNetError, match=r"'x' is on cpu\(0\), but the executor is on gpu\(0\)"):
        net.bind(GPU, [mx.nd.ones(2)])
    with pytest.raises(mx.MXNetError, match=r"the gradient of 'x' is on cpu\(0\)"):
        net.bind(GPU, [mx.nd.ones(2, GPU)], [mx.nd.ones(2)])


FIT = """
    mx.random.seed(1)
    np.random.seed(1)
    x = np.random.normal(size=(120, 6))
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8)
    net = mx.sym.FullyConnected(mx.sym.relu(net), num_hidden=2)
    net = mx.sym.SoftmaxOutput(net, name="softmax")
    batches = mx.io.NDArrayIter(x, x.sum(axis=1) > 0, batch_size=20)
    module = mx.mod.Module(net, context=ctx)
    module.fit(batches, optimizer="adam", optimizer_params={"learning_rate": 0.05}, num_epoch=3)
    assert module.score(batches, "acc")[0][1] > 0.9
    print(mx._core.count_replays(), *module.predict(batches).asnumpy()[:, 0])
"""


@pytest.mark.parametrize(
    "settings, replays",
    [
        ({}, True),
        ({"PLAIT_GPU_STREAMS": 1}, True),
        ({"MXNET_ENGINE_TYPE": "NaiveEngine"}, True),
        ({"PLAIT_GPU_GRAPHS": 0}, False),
    ],
    ids=str,
)
def test_a_module_learns_as_it_does_on_the_cpu(settings, replays):
    _, *expected = map(float, run_child("ctx = mx.cpu()", FIT).split())
    count, *actual = map(float, run_child("ctx = mx.gpu()", FIT, **settings).split())
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert (count > 0) == replays
