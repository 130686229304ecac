"""What MXNet calls private in a module, and its programs use all the same."""

import numpy as np
import pytest

import plait as mx


def line_module(**options):
    """It predicts `x @ w`, on a loss whose gradient is `(x @ w - y) @ x`."""
    out = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="line")
    network = mx.sym.LinearRegressionOutput(out, mx.sym.var("y"))
    return mx.mod.Module(network, label_names=["y"], fixed_param_names=["line_bias"], **options)


@pytest.mark.parametrize("count", [1, 2])
def test_gradients_can_be_changed_through_mxnets_executor_group(count):
    x, y = np.arange(8.0).reshape(4, 2), np.arange(4.0)
    contexts = [mx.cpu(i) for i in range(count)]
    module = line_module(context=contexts)
    module.bind([("data", x.shape)], [("y", y.shape)])
    module.init_params(mx.init.Zero())
    module.init_optimizer(optimizer_params={"learning_rate": 1})
    module.forward_backward(mx.io.DataBatch([mx.nd.array(x)], [mx.nd.array(y)]))
    group = module._exec_group
    assert module._context == contexts
    assert group.param_names == module._param_names == ["line_weight", "line_bias"]
    assert group.grad_arrays[1] == [None] * count
    for gradient in group.grad_arrays[0]:
        gradient *= 3
    module.update()
    for weight in [*group.param_arrays[0], group.execs[-1].arg_dict["line_weight"]]:
        np.testing.assert_allclose(weight.asnumpy(), [3 * (y @ x) / 4])


def test_an_unbound_module_has_mxnets_private_shapes():
    module = line_module()
    assert module._data_shapes is module._label_shapes is module._exec_group is None
    module.bind([("data", (4, 2))], module._label_shapes, for_training=False)
    assert module._data_shapes == [("data", (4, 2))]


def test_a_batch_callback_sees_the_arguments_of_fit():
    data = mx.io.NDArrayIter(np.ones((4, 2)), np.ones(4), 2, label_name="y")
    seen = []

    def look(param):
        seen.append([param.locals[name] for name in ("num_epoch", "train_data", "nbatch")])

    line_module().fit(data, eval_metric="mse", num_epoch=1, batch_end_callback=look)
    assert seen == [[1, data, 0], [1, data, 1]]
