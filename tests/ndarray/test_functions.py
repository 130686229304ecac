"""The plain functions of `nd`, and the methods that stand for operators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait as mx
from plait import nd
from plait._methods import OperatorMethods
from plait._operators import operator_named
from support.peers import run_in_peer

X = np.arange(24, dtype="float32").reshape(2, 3, 4) % 5

CALLS = {  # Each is run with `x` as an NDArray.
    "nd.arange(5)": np.arange(5),
    "nd.arange(7, 1, -2, repeat=2, dtype='int32')": [7, 7, 5, 5, 3, 3],
    "nd.linspace(1, 2, 4, endpoint=False)": [1, 1.25, 1.5, 1.75],
    "nd.eye(2, 3, 1, dtype='float64')": np.eye(2, 3, 1),
    "nd.eye(2)": np.eye(2),
    "nd.full((2, 2), [1, 2])": [[1, 2], [1, 2]],
    "nd.concatenate([x, x[:, :1].copyto(mx.cpu(1))], 1)": np.concatenate([X, X[:, :1]], 1),
    "nd.moveaxis(x, 0, -1)": np.moveaxis(X, 0, -1),
    "nd.moveaxis(x, [0, 1], [-1, 0])": np.moveaxis(X, [0, 1], [-1, 0]),
    "nd.split_v2(x, 2, axis=2)[1]": X[..., 2:],
    "nd.split_v2(x, (1, 2), 1, squeeze_axis=True)[2]": X[:, 2],
    "x.split_v2(1)": X,
    "nd.histogram(x, 3)[0]": np.histogram(X, 3)[0],
    "nd.histogram(x.astype('int32'), 3)[1]": np.histogram(X, 3)[1],
    "nd.histogram(x * 0, 2)[1]": [-0.5, 0, 0.5],
    "nd.histogram(x, 2, (1, 3))[0]": np.histogram(X, 2, (1, 3))[0],
    "nd.histogram(x, nd.array([0, 1, 9]))[0]": np.histogram(X, [0, 1, 9])[0],
    "nd.onehot_encode(nd.array([2, 0]), nd.ones((2, 3)))": [[0, 0, 1], [1, 0, 0]],
    "nd.logical_and(x, x[1])": np.logical_and(X, X[1]),
    "nd.logical_or(0, x)": X != 0,
    "nd.logical_xor(x, 2)": X == 0,
    "nd.array([nd.logical_and(2, 3), nd.logical_or(0, 0), nd.logical_xor(2, 3)])": [1, 0, 0],
    "nd.minimum(2, x)": np.minimum(2, X),
    "nd.modulo(7, x + 1)": 7 % (X + 1),
    "x[0].diag(1)": np.diag(X[0], 1),
    "x[:1].broadcast_like(other=x)": X[[0, 0]],
    "x[0].broadcast_to(shape=(2, 3, 4))": X[[0, 0]],
    "x.reshape([4, -1])": X.reshape(4, 6),
    "x.flip(axis=1).take(nd.array([1]))": X[1:, ::-1],
}


def run(call):
    return eval(call, {"mx": mx, "nd": nd, "x": nd.array(X)}).asnumpy()


@pytest.mark.parametrize("call", CALLS)
def test_matches_numpy(call):
    result = run(call)
    assert result.shape == np.shape(CALLS[call])
    assert_allclose(result, CALLS[call], rtol=1e-6)


@pytest.mark.peers
def test_matches_mxnet():
    snippet = """
        nd, x = mx.nd, mx.nd.array(x)
        for i, call in enumerate(calls):
            out[f"y{i}"] = eval(str(call))
    """
    theirs = run_in_peer("mxnet", snippet, x=X, calls=list(CALLS))
    for i, call in enumerate(CALLS):
        ours, expected = run(call), theirs[f"y{i}"]
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape), call
        assert_allclose(ours, expected, rtol=1e-6, err_msg=call)


def test_every_method_has_its_operator():
    for name in vars(OperatorMethods):
        if not name.startswith("_"):
            assert operator_named("_split_v2" if name == "split_v2" else name).input_names


def test_new_arrays_go_to_the_given_device():
    made = [nd.arange(2, ctx=mx.cpu(3)), nd.eye(2, ctx=mx.cpu(3))]
    with mx.cpu(3):
        made.append(nd.linspace(0, 1, 2))
    assert {array.context for array in made} == {mx.cpu(3)}


def test_a_single_array_need_not_be_copied():
    a = nd.ones(2)
    assert nd.concatenate([a], always_copy=False) is a
    assert nd.concatenate([a]) is not a
