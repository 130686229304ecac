"""Operators and tasks written in Python."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym


class Scale(mx.operator.CustomOp):
    """y = factor * data * weight. It counts its passes, and keeps its input for backward."""

    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        self.kept = in_data[0].asnumpy()
        aux[0] += 1 + 10 * is_train
        self.assign(out_data[0], req[0], 0)  # It must not matter if this is the input too.
        out_data[0] += in_data[0] * in_data[1] * self.factor

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        dy = out_grad[0]
        dy *= self.factor  # Programs do change it in place.
        self.assign(in_grad[0], req[0], dy * in_data[1])
        self.assign(in_grad[1], req[1], (dy.asnumpy() * self.kept).sum(axis=0))


@mx.operator.register("scale")
class ScaleProp(mx.operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "weight"]

    def list_auxiliary_states(self):
        return ["passes"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][1:]], [in_shape[0]], [[1]]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Scale(self.factor)


def test_on_arrays_by_name_and_over_its_own_input():
    x, passes = nd.array([[1, 2], [3, 4]]), nd.zeros(1)
    nd.Custom(x, passes=passes, weight=nd.array([10, 100]), factor=2, op_type="scale", out=x)
    assert_array_equal(x.asnumpy(), [[20, 400], [60, 800]])
    assert passes.asscalar() == 1


@pytest.mark.parametrize("request_, times", [("write", 1), ("add", 2), ("null", 0)])
def test_in_a_graph_with_a_state_for_each_executor(request_, times, rng):
    net = sym.load_json(sym.Custom(sym.var("x"), factor=3, op_type="scale", name="s").tojson())
    assert (net.list_arguments(), net.list_auxiliary_states()) == (["x", "s_weight"], ["s_passes"])
    requests = {"x": request_, "s_weight": "write"}
    executors = [net.simple_bind(mx.cpu(), requests, x=(4, 2)) for _ in range(2)]
    xs, w = rng.normal(size=(2, 4, 2)), np.array([2.0, 5.0])
    for executor, x in zip(executors, xs, strict=True):
        executor.forward(is_train=True, x=x, s_weight=w)
    for executor, x in zip(executors, xs, strict=True):
        executor.backward()
        executor.backward()
        assert_allclose(executor.outputs[0].asnumpy(), 3 * x * w, rtol=1e-6)
        assert_allclose(executor.grad_dict["s_weight"].asnumpy(), 3 * x.sum(axis=0), rtol=1e-5)
        assert executor.aux_dict["s_passes"].asscalar() == 11
        if times:
            assert_array_equal(executor.grad_dict["x"].asnumpy(), np.tile(times * 3 * w, (4, 1)))


@pytest.mark.parametrize(
    "kwargs, message",
    [
        ({"op_type": "absent"}, "'absent' is not registered"),
        ({"op_type": "scale"}, "missing 1 required positional argument: 'factor'"),
        ({"op_type": "scale", "factor": 1}, r"input 'weight' must have shape \(2,\), got \(3,\)"),
        ({}, "'op_type' is required"),
    ],
)
def test_mistakes_raise_at_the_call(kwargs, message):
    with pytest.raises(mx.MXNetError, match=rf"(?s)\[Custom\].*{message}"):
        nd.Custom(nd.ones((1, 2)), nd.ones(3), nd.ones(1), **kwargs)


def test_attributes_arrive_as_python_prints_them():
    seen = {}

    @mx.operator.register("spy")
    class Spy(mx.operator.CustomOpProp):
        def __init__(self, **attrs):
            seen.update(attrs)

    sym.Custom(sym.var("x"), op_type="spy", a=["u", 1], b=1.0, c=None, dtype="double")
    assert seen == {"a": "['u', 1]", "b": "1.0", "c": "None", "dtype": "double"}


def test_a_pushed_function_takes_its_turn_and_does_not_hold_up_the_caller():
    a, b, released = nd.ones(3), nd.zeros(3), threading.Event()

    def double(source, target):
        assert released.wait(20)
        target[:] = source.asnumpy() * 2

    a += 1
    mx.engine.push(double, [a], [b])
    a += 100
    c = b + a
    released.set()
    assert_array_equal(c.asnumpy(), [106] * 3)


def test_a_function_that_waits_on_the_original_array_fails_instead_of_hanging():
    a = nd.ones(1)
    mx.engine.push(lambda stand_in: a.asnumpy(), writes=[a])
    with pytest.raises(mx.MXNetError, match="deadlock"):
        nd.waitall()


def test_push_refuses_what_is_not_a_list_of_arrays():
    with pytest.raises(TypeError, match="writes must be a list of NDArrays"):
        mx.engine.push(print, [], nd.ones(2))


def test_under_autograd():
    data, weight, passes = nd.array([[1, 2], [3, 4]]), nd.array([5, 6]), nd.zeros(1)
    data.attach_grad()
    weight.attach_grad("add")
    head = nd.ones((2, 2))
    with mx.autograd.record():
        once = nd.Custom(data, weight, passes, op_type="scale", factor=2)
        y = nd.Custom(data, weight, passes, op_type="scale", factor=3) + once
    y.backward(head)
    assert_array_equal(data.grad.asnumpy(), [[25, 30], [25, 30]])
    assert_array_equal(weight.grad.asnumpy(), [20, 30])
    assert_array_equal(head.asnumpy(), 1)
    assert passes.asscalar() == 22
