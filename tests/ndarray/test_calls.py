"""A call is sorted and parsed once for each form, so no two forms may be taken for one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd


def test_inputs_by_name_in_any_order():
    a, b = nd.array([5]), nd.array([3])
    for _ in range(2):
        assert nd.elemwise_sub(lhs=a, rhs=b).asscalar() == 2
        assert nd.elemwise_sub(rhs=a, lhs=b).asscalar() == -2
        assert nd.elemwise_sub(b, name=None, out=nd.empty(1), rhs=a).asscalar() == -2


def test_numbers_that_python_calls_equal():
    one = nd.ones(1)
    assert [(one / zero).asscalar() for zero in (0.0, -0.0, 0)] == [np.inf, -np.inf, np.inf]
    huge = [(one * 2**power).asscalar() for power in (64, 65)]
    assert huge == [2.0**64, 2.0**65]


def test_a_list_that_changes_between_calls():
    x, axes = nd.ones((2, 3)), [0]
    assert nd.sum(x, axis=axes).shape == (3,)
    axes[0] = 1
    assert nd.sum(x, axis=axes).shape == (2,)


def test_the_default_device_is_not_remembered():
    for device in (mx.cpu(1), mx.cpu(2)):
        with device:
            assert nd._internal._ones(shape=2).context == device


def test_an_input_that_stops_being_an_array():
    x = nd.ones(2)
    assert_array_equal(nd.elemwise_add(x, x).asnumpy(), 2)
    with pytest.raises(TypeError, match="elemwise_add"):
        nd.elemwise_add(x, np.ones(2))


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        nd.sum(nd.ones(2), axis=endless)


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_an_operator_with_no_attributes_warns_of_any(is_symbolic):
    x = nd.zeros(2)
    module, operand = (mx.sym, mx.sym.var("x")) if is_symbolic else (nd, x)
    with pytest.warns(UserWarning, match=r"\[ones_like\].*ignores ctx, dtype") as caught:
        result = module.ones_like(operand, ctx=mx.cpu(), dtype="int32")
    assert caught[0].filename == __file__
    ones = result.eval(x=x)[0] if is_symbolic else result
    assert_array_equal(ones.asnumpy(), np.ones(2, "float32"), strict=True)
