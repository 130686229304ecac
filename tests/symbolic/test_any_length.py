"""An executor on packed sequences follows the size of each batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import plait as mx
from plait import nd, sym
from support.child import run_child
from support.programs import RESIDENT

WEIGHT = np.random.default_rng(0).normal(size=(4, 3))


def tagger():
    data = sym.var("data")
    scores = sym.FullyConnected(data, num_hidden=4, no_bias=True, name="fc")
    lengths = sym.sequence_pool(sym.ones_like(data), sym.var("offsets"), pool_type="sum")
    return sym.Group([sym.SoftmaxOutput(scores, name="softmax"), lengths.max(axis=1)])


def batch_of(lengths, rng):
    rows = sum(lengths)
    return {
        "data": rng.normal(size=(rows, 3)),
        "offsets": np.cumsum([0, *lengths]),
        "softmax_label": rng.integers(4, size=rows),
    }


@pytest.fixture
def executor():
    executor = tagger().simple_bind(mx.cpu(), {"fc_weight": "add"}, data=(5, 3), offsets=(3,))
    executor.arg_dict["fc_weight"][:] = WEIGHT
    return executor


def test_weights_and_their_gradients_outlast_every_size(executor, rng):
    weight, gradient = executor.arg_dict["fc_weight"], executor.grad_dict["fc_weight"]
    expected = 0
    for lengths in [2, 3], [7], [1, 0, 30, 2], [0, 0], [], [2, 3]:
        batch = batch_of(lengths, rng)
        chances, found = executor.forward(is_train=True, **batch)
        executor.backward()
        right = softmax(batch["data"] @ WEIGHT.T, axis=1)
        expected += (right - np.eye(4)[batch["softmax_label"]]).T @ batch["data"]
        assert_allclose(chances.asnumpy(), right, atol=1e-6)
        assert_array_equal(found.asnumpy(), lengths)
    assert executor.arg_dict["fc_weight"] is executor.arg_arrays[1] is weight
    assert_allclose(gradient.asnumpy(), expected, atol=1e-4)


def test_only_inference_may_leave_out_the_labels(executor, rng):
    batch = batch_of([4, 4], rng)
    del batch["softmax_label"]
    with pytest.raises(mx.MXNetError, match=r"(?s)node 'softmax'.*give forward all of those"):
        executor.forward(is_train=True, **batch)
    assert executor.arg_dict["data"].shape == (5, 3)
    assert executor.forward(**batch)[0].shape == (8, 4)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"data": np.ones((7, 2))}, r"'data' is bound with shape \(5, 3\), got \(7, 2\)"),
        ({"data": np.ones(7)}, r"'data' is bound with shape \(5, 3\), got \(7,\)"),
        ({"fc_weight": np.ones((6, 3))}, "node 'fc'"),
    ],
)
def test_other_shapes_are_refused_and_change_nothing(arguments, message, executor):
    with pytest.raises(mx.MXNetError, match=message):
        executor.forward(**arguments)
    (chances, _) = executor.forward(data=np.eye(5, 3))
    assert_allclose(chances.asnumpy(), softmax(np.eye(5, 3) @ WEIGHT.T, axis=1), atol=1e-6)


def test_a_module_keeps_its_momentum(rng):
    module = mx.mod.Module(tagger(), ["data", "offsets"])
    module.bind([("data", (5, 3)), ("offsets", (3,))], [("softmax_label", (5,))])
    module.set_params({"fc_weight": nd.array(WEIGHT)}, {})
    settings = {"learning_rate": 0.1, "momentum": 0.9, "rescale_grad": 1}
    module.init_optimizer(optimizer_params=settings)
    weight, step = WEIGHT, 0
    for lengths in [2, 3], [7], [], [1, 0, 9, 2]:
        data, offsets, label = batch_of(lengths, rng).values()
        module.forward_backward(
            mx.io.DataBatch([nd.array(data), nd.array(offsets)], [nd.array(label)])
        )
        module.update()
        step = 0.9 * step - 0.1 * (softmax(data @ weight.T, axis=1) - np.eye(4)[label]).T @ data
        weight = weight + step
    assert_allclose(module.get_params()[0]["fc_weight"].asnumpy(), weight, atol=1e-5)


@pytest.mark.parametrize("group2ctx", [None, {"other": mx.cpu(1)}], ids=["plain", "placed"])
def test_slices_whose_lengths_depend_on_values(group2ctx, rng):
    with mx.AttrScope(ctx_group="other"):
        hidden = sym.tanh(sym.var("data"))
    rows, offsets = sym.sequence_slice(hidden, *map(sym.var, ["offsets", "begin", "length"]))
    scores = sym.FullyConnected(rows, num_hidden=4, no_bias=True, name="fc")
    net = sym.sequence_pool(scores, offsets, pool_type="sum")
    executor = net.simple_bind(
        mx.cpu(), group2ctx=group2ctx, data=(5, 3), offsets=(3,), begin=(2,), length=(2,)
    )
    executor.arg_dict["fc_weight"][:] = WEIGHT
    for lengths in [2, 3], [6, 0, 4], [6, 0, 4], [0], [9]:
        data, offsets, _ = batch_of(lengths, rng).values()
        begin = rng.integers(np.add(lengths, 1))
        length = rng.integers(lengths - begin + 1)
        (sums,) = executor.forward(True, data=data, offsets=offsets, begin=begin, length=length)
        executor.backward()
        chosen = np.zeros((len(lengths), len(data)))
        for row, first, count in zip(chosen, offsets[:-1] + begin, length, strict=True):
            row[first : first + count] = 1
        hidden, ones = np.tanh(data), np.ones(sums.shape)
        assert_allclose(sums.asnumpy(), chosen @ hidden @ WEIGHT.T, atol=1e-5)
        weight_grad, data_grad = (executor.grad_dict[n].asnumpy() for n in ("fc_weight", "data"))
        assert_allclose(weight_grad, ones.T @ chosen @ hidden, atol=1e-5)
        assert_allclose(data_grad, chosen.T @ ones @ WEIGHT * (1 - hidden**2), atol=1e-5)


def test_memory_stays_flat_over_thousands_of_lengths():
    code = """
        offsets = mx.sym.var("offsets")
        net = mx.sym.sequence_context(mx.sym.var("data"), offsets, length=3)
        net = mx.sym.sequence_pool(mx.sym.FullyConnected(net, num_hidden=8).tanh(), offsets)
        executor = net.simple_bind(mx.cpu(), data=(1, 4), offsets=(2,))
        for step, rows in enumerate(np.random.default_rng(0).permutation(3000), 1):
            cuts = np.linspace(0, rows, 2 + step % 9).astype(int)
            executor.forward(is_train=True, data=np.ones((rows, 4)), offsets=cuts)
            executor.backward()
            executor.grad_dict["data"].wait_to_read()
            if step in (500, 3000):
                print(resident_mb())
    """
    early, late = map(float, run_child(RESIDENT, code).split())
    assert late < early + 5
