"""An executor on packed sequences follows the size of each batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import plait as mx
from plait import nd, sym

WEIGHT = np.random.default_rng(0).normal(size=(4, 3))


class Lengths(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], nd.array(np.diff(in_data[0].asnumpy())))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], 0)


@mx.operator.register("lengths")
class LengthsProp(mx.operator.CustomOpProp):
    def list_arguments(self):
        return ["offsets"]

    def infer_shape(self, shapes):
        return shapes, [[shapes[0][0] - 1]], []

    def create_operator(self, ctx, shapes, dtypes):
        return Lengths()


def tagger():
    scores = sym.FullyConnected(sym.var("data"), num_hidden=4, no_bias=True, name="fc")
    lengths = sym.Custom(sym.var("offsets"), op_type="lengths")
    return sym.Group([sym.SoftmaxOutput(scores, name="softmax"), lengths])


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
