"""Each check in `mx.test_utils` passes on what is right and fails on what is wrong."""

import os

import numpy as np
import pytest

import plait as mx
from plait import nd, sym
from plait import test_utils as tu

X, Y = sym.var("x"), sym.var("y")
V = np.array([1.0, 2.0])
NAN = np.array([np.nan, 2.0])
BIG = np.array([2**53, 0])


def settings(*dtypes):
    return [{"ctx": mx.cpu(), "x": (2, 3), "type_dict": {"x": dtype}} for dtype in dtypes]


def leaky(e):
    """Its value grows by `e * x`, which its gradient leaves out."""
    return sym.tanh(X) * Y + sym.BlockGrad(X) * e


def holds(truth):
    assert truth


# Each takes an error to make.
CHECKS = {
    "same": lambda e: holds(tu.same(nd.array(V), V + e)),
    "same shape": lambda e: holds(tu.same(V, V[None] if e else V)),
    "almost_equal": lambda e: holds(tu.almost_equal(nd.array(V), V + 5e-6 + e / 1e4)),
    "float32": lambda e: tu.assert_almost_equal(nd.array(V), V + 5e-4 + e / 100),
    "float64": lambda e: tu.assert_almost_equal(V, V + 5e-6 + e / 1e4),
    "bfloat16": lambda e: tu.assert_almost_equal(nd.array(V).astype("bfloat16"), V + 0.05 + e),
    "int64": lambda e: tu.assert_almost_equal(BIG, BIG + np.array([e, 0])),
    "by dtype": lambda e: tu.assert_almost_equal(V, V + 0.5 + e, atol={np.float64: 0.6}),
    "broadcast": lambda e: tu.assert_almost_equal(V, V[None], use_broadcast=not e),
    "nan": lambda e: tu.assert_almost_equal(NAN, NAN, equal_nan=not e),
    "ignore_nan": lambda e: tu.assert_almost_equal_ignore_nan(NAN, V + e),
    "with_err": lambda e: tu.assert_almost_equal_with_err(V, [9, 2 + e], etol=0.5),
    "allclose": lambda e: tu.assert_allclose(NAN, NAN + e / 1e6),
    "tuple": lambda e: tu.compare_ndarray_tuple((None, (nd.array(V),)), (V, (V + e,))),
    "same_array": lambda e: holds(tu.same_array(a := nd.array(V), a.copy() if e else a[0:2])),
    "structure": lambda e: holds(tu.same_symbol_structure(X + Y, X * Y if e else Y + X)),
    "exception": lambda e: tu.assert_exception(divmod, ZeroDivisionError, 1, e),
    "forward": lambda e: tu.check_symbolic_forward(X * Y, [V, V], [V * V + e]),
    "forward by name": lambda e: tu.check_symbolic_forward(
        sym.BatchNorm(X, eps=0, name="n"),
        {"x": V[None], "n_gamma": V, "n_beta": V},
        {"n_output": V + e},
        aux_states=[V, V],
    ),
    "backward": lambda e: tu.check_symbolic_backward(X * Y, [V, 3 * V], [V], [3 * V * V + e]),
    "backward add": lambda e: tu.check_symbolic_backward(
        X * Y, [V, V], [V], {"x": V, "y": V * V + e}, grad_req={"x": "null", "y": "add"}
    ),
    "numeric": lambda e: tu.check_numeric_gradient(leaky(e / 10), [V, V]),
    "numeric add": lambda e: tu.check_numeric_gradient(leaky(e), [V, V], grad_nodes={"x": "add"}),
    "numeric chosen": lambda e: tu.check_numeric_gradient(leaky(1), [V, V], grad_nodes=["yx"[e]]),
    "numeric float64": lambda e: tu.check_numeric_gradient(leaky(e / 1e3), [V, V], dtype="float64"),
    "consistent outputs": lambda e: tu.check_consistency([X + 1, X + (1 + e)], settings("f", "d")),
    "consistent gradients": lambda e: tu.check_consistency(
        [X + 1, (sym.BlockGrad(X) if e else X) + 1], settings("d", "d")
    ),
    "ground truth": lambda e: tu.check_consistency(
        sym.square(X, name="s"),
        settings("e", "f"),
        arg_params={"x": 3},
        grad_req="null",
        ground_truth={"s_output": 9 + e},
    ),
}


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)  # noqa: NPY002


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_passes_and_can_fail(name):
    CHECKS[name](0)
    with pytest.raises(AssertionError):
        CHECKS[name](1)


def test_a_failure_shows_the_worst_place():
    expected = r"2 of 4 elements of got and wanted differ .*\n  at \(1, 0\): 0.0 and 7$"
    with pytest.raises(AssertionError, match=expected):
        tu.assert_almost_equal(
            nd.zeros((2, 2)), [[0, 1], [7, 0]], names=("got", "wanted"), mismatches=(1, 1)
        )


def test_finite_differences_leave_states_where_they_started():
    net = sym.BatchNorm(X, fix_gamma=False, name="n")
    location = [tu.random_arrays((4, 2)), V, V]
    tu.check_numeric_gradient(net, location, [V, V], dtype="float64", atol=1e-6)
    executor = sym.square(X).bind(mx.cpu(), [nd.zeros(2)])
    np.testing.assert_allclose(tu.numeric_grad(executor, {"x": V}, eps=0.01)["x"], 2 * V, 1e-4)


def test_consistency_returns_the_most_precise_results_or_only_warns():
    net = sym.FullyConnected(X, num_hidden=2, name="fc")
    truth = tu.check_consistency(net, settings("float16", "float64", "float32"))
    assert list(truth) == ["fc_output", "x", "fc_weight", "fc_bias"]
    assert truth["x"].dtype == np.float64
    with pytest.warns(UserWarning, match="of setting 0 in"):
        tu.check_consistency([X + 1, X + 2], settings("f", "d"), raise_on_err=False)


def test_running_a_symbol():
    assert tu.simple_forward(X + 1, x=V).tolist() == [2, 3]
    assert len(tu.simple_forward(sym.Group([X + 1, X]), x=V)) == 2
    assert 0 < tu.check_speed(sym.exp(X), N=2, x=(2,)) < 10
    with pytest.raises(ValueError, match=r"needed for \['x', 'y'\]"):
        tu.simple_forward(X + Y, x=V)


def test_random_data():
    assert {tu.rand_shape_2d(1, 2) for _ in range(50)} == {(1, 1), (1, 2)}
    assert {tu.rand_shape_nd(1, 1, allow_zero_size=True) for _ in range(50)} == {(0,), (1,)}
    assert {tu.rand_coord_2d(0, 2, 5, 6) for _ in range(50)} == {(0, 5), (1, 5)}
    assert tu.rand_shape_3d(1, 1, 1) == (1, 1, 1)
    assert [x.shape for x in tu.random_arrays((2,), ())] == [(2,), ()]
    assert tu.random_uniform_arrays((9,), low=5, high=6)[0].min() >= 5
    assert len(set(tu.random_sample(range(9), 8))) == 8
    array = tu.rand_ndarray((99,), dtype="float64", ctx=mx.cpu(1))
    assert (array.dtype, array.context) == (np.float64, mx.cpu(1))
    assert 0.5 < array.asnumpy().std() < 1.5


def test_references():
    x = np.arange(24).reshape(2, 3, 4)
    assert tu.same(tu.np_reduce(x, (-1, 0), True, np.max), x.max((0, 2), keepdims=True))
    assert tu.np_reduce(x, None, False, np.sum) == x.sum()
    assert tu.same(tu.collapse_sum_like(x, (3, 1)), x.sum((0, 2))[:, None])
    batches = tu.DummyIter(mx.io.NDArrayIter(x, batch_size=1))
    assert all(tu.same(next(batches).data[0], x[:1]) for _ in range(3))


def test_settings_last_for_their_block():
    with mx.cpu(1), tu.environment({"PATH": None, "PLAIT_TEST": "1"}):
        tu.set_default_context(mx.cpu(2))
        assert tu.default_context() == nd.ones(1).context == mx.cpu(2)
        assert ("PATH" in os.environ, os.environ["PLAIT_TEST"]) == (False, "1")
    assert (tu.default_context(), "PATH" in os.environ) == (mx.cpu(), True)
    assert tu.environment("PLAIT_TEST", "2")(os.getenv)("PLAIT_TEST") == "2"
    assert "PLAIT_TEST" not in os.environ


def test_retry_gives_so_many_tries():
    def third_time_lucky(tries):
        outcomes = iter([False, False, True])
        tu.retry(tries)(lambda: holds(next(outcomes)))()

    third_time_lucky(3)
    with pytest.raises(AssertionError):
        third_time_lucky(2)
