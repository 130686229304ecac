"""A graph placed on several devices gives what it gives on one."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest

import plait as mx
from plait import nd, sym
from support import random_graphs

CPU = mx.cpu()
PAIRS = [
    pytest.param({"a": mx.cpu(1), "b": mx.cpu(2)}, id="cpus"),
    pytest.param({"a": mx.gpu(0), "b": CPU}, id="gpu-cpu", marks=pytest.mark.gpu),
    pytest.param({"a": mx.gpu(0), "b": mx.gpu(1)}, id="gpus", marks=pytest.mark.gpu),
]


@pytest.fixture(params=PAIRS)
def groups(request):
    if mx.gpu(1) in request.param.values() and mx.context.num_gpus() < 2:
        pytest.skip("needs two GPUs")
    return request.param


def group(name):
    return mx.AttrScope(ctx_group=name)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_with_their_nodes_scattered(seed, groups):
    with mx.name.NameManager():
        net = random_graphs.build(seed, random_graphs.draw_recipe(seed), "float64")
    rng = np.random.default_rng(seed)
    for node in net.get_internals():
        node._set_attr(ctx_group=str(rng.choice(["a", "a", "b", "unplaced"])))
    placed = SimpleNamespace(
        list_arguments=net.list_arguments,
        simple_bind=functools.partial(net.simple_bind, group2ctx=groups),
    )
    for trains in (False, True):
        runs = (list(random_graphs.run(x, seed, CPU, trains, 0)) for x in (placed, net))
        for (what, actual), (_, expected) in zip(*runs, strict=True):
            random_graphs.assert_near(actual, expected, 1e-9, what)


def test_arrays_are_made_where_their_groups_are(groups):
    with group("a"):
        first = sym.FullyConnected(sym.var("x"), num_hidden=2)
    with group("b"):
        second = sym.BatchNorm(first)
    y = sym.var("y")
    net = sym.Group([first, second, sym.ones((2, 2)) + second, y + second, y])
    a, b, home = groups["a"], groups["b"], mx.cpu(3)
    executor = net.simple_bind(home, x=(2, 2), group2ctx=groups)
    for bound in (executor, executor.reshape(x=(2, 1), partial_shaping=True)):
        for arrays in (bound.arg_arrays, bound.grad_arrays):
            assert [x.context for x in arrays] == [a, a, a, b, b, home]
        assert [x.context for x in bound.aux_arrays] == [b, b]
        assert [x.context for x in bound.forward()] == [a, b, b, home, home]
    assert "BatchNorm" in executor.debug_str()


def test_a_blocked_gradient_does_not_cross(groups):
    x = sym.var("x")
    with group("a"):
        loss = sym.SoftmaxOutput(x, sym.zeros((1,)))
    with group("b"):
        net = sym.BlockGrad(loss) + x
    executor = net.simple_bind(CPU, x=(1, 2), group2ctx=groups)
    executor.forward(is_train=True)
    executor.backward()
    assert executor.grad_dict["x"].asnumpy().tolist() == [[1, 1]]


def test_only_a_known_shape_crosses(groups):
    x = sym.var("x")
    with group("a"):
        kept = sym.contrib.boolean_mask(x, x > 0)
        total = sym.sum(kept, axis=0, keepdims=True)
    with group("b"):
        with pytest.raises(mx.MXNetError, match=r"\[exp\].*shape depends on values"):
            sym.exp(kept).simple_bind(CPU, x=(3,), group2ctx=groups)
        net = total + sym.ones((1,))
    executor = net.simple_bind(CPU, x=(3,), group2ctx=groups)
    for values, expected in [([1, -1, 2], 4), ([5, 5, 5], 16)]:
        assert executor.forward(x=np.array(values))[0].asscalar() == expected


def test_mistakes_are_named(groups):
    with group("a"):
        net = sym.exp(sym.var("x"))
    with pytest.raises(mx.MXNetError, match=r"the gradient of 'x' must be \(2,\)"):
        net.bind(CPU, [nd.ones(2)], [nd.ones(3)], group2ctx=groups)
    executor = net.bind(CPU, [nd.ones(2)], [nd.ones(2)], group2ctx=groups)
    with pytest.raises(mx.MXNetError, match="needs a forward pass"):
        executor.backward()
    executor.forward()
    with pytest.raises(mx.MXNetError, match="has 1 output"):
        executor.backward([nd.ones(2)] * 2)


def test_a_module_trains_across_devices(groups, rng):
    with group("a"):
        hidden = sym.tanh(sym.FullyConnected(sym.var("data"), num_hidden=4, name="first"))
    with group("b"):
        net = sym.SoftmaxOutput(sym.FullyConnected(hidden, num_hidden=2), name="softmax")
    x = rng.normal(size=(8, 3))

    def train(**placement):
        mx.random.seed(0)
        module = mx.mod.Module(net, **placement)
        module.fit(mx.io.NDArrayIter(x, x[:, 0] > 0, batch_size=4), num_epoch=2)
        return module.get_params()[0]["first_weight"].asnumpy(), module.get_outputs()[0].context

    weight, context = train(group2ctxs=[groups])
    np.testing.assert_allclose(weight, train()[0], rtol=1e-4)
    assert context == groups["b"]
