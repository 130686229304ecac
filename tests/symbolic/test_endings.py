"""Layers that take in the next steps, or change places with them, give the same results."""

import numpy as np
import pytest

import plait as mx
from plait import nd, sym

CONTEXTS = [mx.cpu(), pytest.param(mx.gpu(), marks=pytest.mark.gpu)]


def norm(x, **attrs):
    return sym.BatchNorm(x, fix_gamma=False, axis=-1, **attrs)


def dense(x):
    return sym.FullyConnected(x, num_hidden=x.infer_shape()[1][0][-1], flatten=False)


def pool(x, **attrs):
    return sym.Pooling(x, **{"kernel": (2,), "stride": (2,), **attrs})


def two_blocks(x, y):
    middle = sym.relu(norm(x) + y)
    return sym.relu(norm(sym.tanh(middle)) + middle)


def shared_statistics(x, y):
    states = {"moving_mean": sym.var("mean"), "moving_var": sym.var("var")}
    return sym.relu(norm(x, **states) + sym.tanh(norm(y, **states)))


def mean_read_early(x, y):
    normalized, mean, _ = norm(x, output_mean_var=True)
    return normalized + sym.broadcast_mul(y, mean)


def shape_read_early(x, y):
    normalized = norm(x)
    return sym.relu(normalized + sym.reshape_like(y, normalized))


def shape_read_before_pooling(x, y):
    squashed = sym.tanh(sym.relu(x * y))
    return sym.Group([pool(squashed), sym.reshape_like(y, squashed)])


def label_before(ending, label, y):
    """The loss takes only the label's shape, but its gradient reads the values."""
    return sym.Group([ending(label), sym.LinearRegressionOutput(y, label)])


def result_read_twice(x, y):
    normalized = norm(x)
    return sym.Group([sym.relu(normalized), normalized * y])


GRAPHS = {
    "relu": lambda x, y: sym.Activation(norm(x), "relu"),
    "clip": lambda x, y: sym.clip(norm(x), -0.2, 0.3),
    "channels first": lambda x, y: sym.relu(y + sym.BatchNorm(x)),
    "global statistics": lambda x, y: sym.relu(norm(x, use_global_stats=True)),
    "sum": lambda x, y: sym.add_n(norm(x), y),
    "sum with the input": lambda x, y: sym.relu(norm(x) + x),
    "sum of two layers": lambda x, y: sym.relu(norm(x) + norm(y)),
    "clipped sum": lambda x, y: sym.clip(norm(x) + y, 0, 0.5),
    "broadcast sum": lambda x, y: sym.relu(sym.broadcast_add(norm(x), y.mean(axis=0))),
    "dense": lambda x, y: sym.relu(dense(x)),
    "dense and clip": lambda x, y: sym.clip(dense(x) + y, 0, 1),
    "two dense": lambda x, y: sym.relu(sym.broadcast_add(dense(x), dense(y))),
    "pooled tanh": lambda x, y: pool(sym.Activation(x * y, "tanh")),
    "pooled relu": lambda x, y: pool(sym.relu(x * y), kernel=(3,), pad=(1,)),
    "pooled twice": lambda x, y: pool(pool(sym.tanh(sym.relu(x * y)))),
    "pooled padding": lambda x, y: pool(sym.tanh(x * y), kernel=(1,), pad=(2,), stride=(3,)),
    "averaged tanh": lambda x, y: pool(sym.tanh(x * y), pool_type="avg"),
    "two blocks": two_blocks,
    "shared statistics": shared_statistics,
    "mean read early": mean_read_early,
    "shape read early": shape_read_early,
    "shape read before pooling": shape_read_before_pooling,
    "label before relu": lambda x, y: label_before(sym.relu, norm(x), y),
    "label before a sum": lambda x, y: label_before(lambda z: z + x, norm(x), y),
    "label before pooling": lambda x, y: label_before(pool, sym.tanh(x * y), y),
    "dense label": lambda x, y: label_before(sym.relu, dense(x), y),
    "result read twice": result_read_twice,
}


def run(net, ctx, is_train, spoil=False):
    """The outputs, gradients and states after one pass over random arrays."""
    rng = np.random.default_rng(0)
    executor = net.simple_bind(ctx)
    for array in executor.arg_arrays:
        values = rng.uniform(-1, 1, array.shape)
        if spoil and values.ndim > 1:
            values.flat[::17] = np.nan
        array[:] = values
    for array in executor.aux_arrays:
        array[:] = rng.uniform(0.5, 1, array.shape)
    outputs = executor.forward(is_train=is_train)
    heads = [nd.array(rng.normal(size=y.shape), ctx, y.dtype) for y in outputs]
    for _ in range(2):  # The first must leave the second all that it reads.
        executor.backward(heads, is_train=is_train)
    return [x.asnumpy() for x in [*outputs, *executor.grad_arrays, *executor.aux_arrays]]


def assert_agrees(graph, shape, monkeypatch, *settings):
    net = graph(*(sym.var(name, shape=shape, dtype="float64") for name in "xy"))
    fused = run(net, *settings)
    monkeypatch.setenv("PLAIT_OPTIMIZE", "0")
    for actual, expected in zip(fused, run(net, *settings), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("ctx", CONTEXTS, ids=str)
class TestAgreement:
    @pytest.mark.parametrize("is_train", [False, True])
    @pytest.mark.parametrize("name", GRAPHS)
    def test_graphs(self, name, is_train, ctx, monkeypatch):
        assert_agrees(GRAPHS[name], (3, 5, 6), monkeypatch, ctx, is_train)

    @pytest.mark.parametrize("shape", [(1, 1, 1), (70, 50, 37), (3, 11, 2100)], ids=str)
    @pytest.mark.parametrize("name", ["clip", "channels first", "two blocks"])
    def test_shapes(self, name, shape, ctx, monkeypatch):
        assert_agrees(GRAPHS[name], shape, monkeypatch, ctx, True)

    @pytest.mark.parametrize("name", ["relu", "clip", "sum with the input", "dense", "pooled relu"])
    def test_nan(self, name, ctx, monkeypatch):
        assert_agrees(GRAPHS[name], (3, 5, 6), monkeypatch, ctx, False, True)


@pytest.mark.parametrize(
    "name, operators",
    [
        ("clip", ["_fused_batch_norm"]),
        ("sum of two layers", ["BatchNorm", "_fused_batch_norm"]),
        ("clipped sum", ["_fused_batch_norm", "clip"]),
        ("result read twice", ["BatchNorm", "relu", "elemwise_mul"]),
        ("two dense", ["FullyConnected", "_fused_fully_connected"]),
        ("pooled tanh", ["elemwise_mul", "Pooling", "Activation"]),
    ],
)
def test_the_forward_steps_that_remain(name, operators):
    net = GRAPHS[name](*(sym.var(name, shape=(3, 5, 6)) for name in "xy"))
    steps = net.simple_bind(mx.cpu()).plan().steps
    assert [step.operator for step in steps if step.kind == "forward"] == operators


def test_a_forks_gradients_are_added_by_the_layer_before_it():
    net = two_blocks(*(sym.var(name, shape=(3, 5, 6)) for name in "xy"))
    steps = net.simple_bind(mx.cpu()).plan().steps
    gradients = [step for step in steps if step.operator == "_fused_batch_norm_grad"]
    assert [len(step.fused) for step in gradients] == [0, 1]


@pytest.mark.parametrize("ctx", CONTEXTS, ids=str)
@pytest.mark.parametrize("rows", [3000, 140_001], ids=["in cache", "past the cache"])
def test_statistics_stay_accurate_about_a_large_mean(rows, ctx):
    x = np.random.default_rng(0).normal(1e4, 1, (rows, 32)).astype(np.float32)
    net = sym.relu(sym.BatchNorm(sym.var("x"), eps=0))
    (y,) = net.simple_bind(ctx, x=x.shape).forward(is_train=True, x=nd.array(x))
    exact = x.astype(np.float64)
    expected = np.maximum((exact - exact.mean(0)) / exact.std(0), 0)
    np.testing.assert_allclose(y.asnumpy(), expected, atol=1e-3)
