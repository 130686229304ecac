import logging
from types import SimpleNamespace

import numpy as np
import pytest

import plait as mx
from plait import sym
from plait.executor._access import watch
from support import random_graphs


def network():
    scores = sym.FullyConnected(sym.var("data"), num_hidden=3, name="fc")
    return sym.SoftmaxOutput(sym.relu(scores - 1, name="act"), name="softmax")


@pytest.fixture
def executor():
    with mx.name.NameManager():
        bound = network().simple_bind(mx.cpu(), data=(2, 2))
    for array in bound.arg_arrays:
        array[:] = 2
    return bound


def test_the_callback_sees_nodes_that_would_be_fused(executor):
    seen = {}
    output = executor.outputs[0]
    executor.set_monitor_callback(lambda name, x: seen.update({name: x.asnumpy()[0, 0]}))
    executor.forward()
    assert seen == pytest.approx(
        {"fc_output": 10, "_minusscalar0_output": 9, "act_output": 9, "softmax_output": 1 / 3}
    )
    assert output.asnumpy()[0, 0] == pytest.approx(1 / 3)
    seen.clear()
    executor.set_monitor_callback(None)
    executor.forward()
    assert not seen


@pytest.mark.parametrize("groups", [None, {"late": mx.cpu(1)}])
def test_inputs_too_under_mxnets_names(groups):
    first = sym.exp(sym.var("x"), name="e")
    net = sym.elemwise_add(first, sym.var("y"), name="add", ctx_group="late")
    executor = net.simple_bind(mx.cpu(), x=(1,), group2ctx=groups)
    seen = []
    executor.set_monitor_callback(lambda name, x: seen.append((name, x.asscalar())), True)
    executor.forward(y=np.array([5]))
    assert seen == [
        *[("x", 0), ("e_data", 0), ("e_output", 1)],
        *[("add_lhs", 1), ("y", 5), ("add_rhs", 5), ("add_output", 6)],
    ]


@pytest.mark.parametrize("ctx", [mx.cpu(), pytest.param(mx.gpu(), marks=pytest.mark.gpu)], ids=str)
@pytest.mark.parametrize("seed", range(8))
def test_watching_some_passes_changes_no_result(seed, ctx):
    with mx.name.NameManager():
        net = random_graphs.build(seed, random_graphs.draw_recipe(seed), "float64")

    def bind_watched(*args, **kwargs):
        executor = net.simple_bind(*args, **kwargs)
        watch(executor, lambda name, x: None, True, when=iter([True, False, True, True]).__next__)
        return executor

    watched = SimpleNamespace(list_arguments=net.list_arguments, simple_bind=bind_watched)
    for trains in (False, True):
        runs = (list(random_graphs.run(x, seed, ctx, trains, 0)) for x in (watched, net))
        for (what, actual), (_, expected) in zip(*runs, strict=True):
            random_graphs.assert_near(actual, expected, 1e-9, what)


def batches(monitor, executor, count):
    monitor.install(executor)
    for _ in range(count):
        monitor.tic()
        executor.forward()
        yield monitor.toc()


def test_a_monitor_reports_one_batch_in_each_interval(executor):
    first, second, third = batches(mx.mon.Monitor(2, pattern="fc|act"), executor, 3)
    expected = [("fc_output", "10.0\t"), ("act_output", "9.0\t")]
    expected += [("fc_weight", "2.0\t"), ("fc_bias", "2.0\t")]
    assert first == [(1, *result) for result in expected]
    assert second == []
    assert third == [(3, *result) for result in expected]


def test_a_monitor_sorts_and_takes_several_statistics(executor):
    monitor = mx.mon.Monitor(1, lambda x: [x.max(), x[0]], pattern="fc_[owd]|act_o", sort=True)
    assert next(batches(monitor, executor, 1)) == [
        (1, "act_output", "9.0\t[9. 9. 9.]\t"),
        (1, "fc_output", "10.0\t[10. 10. 10.]\t"),
        (1, "fc_weight", "2.0\t[2. 2.]\t"),
    ]


def test_fit_logs_what_a_monitor_finds_and_it_follows_a_new_shape(caplog):
    monitor = mx.mon.Monitor(2, lambda x: mx.nd.array([len(x)]), pattern="act_output|data")
    module = mx.mod.Module(network())
    with caplog.at_level(logging.INFO):
        data = mx.io.NDArrayIter(np.ones((8, 2)), np.ones(8), batch_size=2)
        module.fit(data, num_epoch=1, monitor=monitor)
    lines = [line.split() for line in caplog.messages if line.startswith("Batch")]
    assert lines == [["Batch:", n, name, "2.0"] for n in "13" for name in ("act_output", "data")]

    monitor.tic()
    module.forward(mx.io.DataBatch([mx.nd.ones((5, 2))]))
    assert monitor.toc() == [(5, "act_output", "5.0\t"), (5, "data", "5.0\t")]
