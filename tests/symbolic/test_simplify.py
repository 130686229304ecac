"""What the simplifying passes and element-wise fusion leave to run, and what they leave alone."""

import numpy as np
import pytest

import plait as mx
from plait import nd, sym

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(2, 3, 4)
x = sym.var("x", shape=X.shape)


def bind(*outputs, grad_req="write"):
    executor = sym.Group(outputs).simple_bind(mx.cpu(), grad_req=grad_req)
    executor.arg_dict["x"][:] = X
    return executor


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.asnumpy(), expected, 1e-5, 1e-6)


def kernels(executor, kind="forward"):
    return [step.operator for step in executor.plan().steps if step.kind == kind]


def test_repeated_work_runs_once_in_both_directions():
    executor = bind(sym.dot(x.softmax().sum(axis=0), x.softmax().sum(axis=0), transpose_b=True))
    assert kernels(executor) == ["softmax", "sum", "dot"]
    assert kernels(executor, "backward").count("_sum_grad") == 1


def test_steps_that_differ_in_an_attribute_or_a_deduced_shape_stay_apart():
    small = sym.zeros((0, 4)) + x.sum(axis=0)
    large = sym.zeros((0, 4)) + x.sum(axis=1)
    a, b = bind(small, large).forward()
    assert_close(a, X.sum(axis=0))
    assert_close(b, X.sum(axis=1))


def test_equal_outputs_are_arrays_of_their_own():
    executor = bind(x.softmax(), x.softmax(), sym.identity(x))
    a, b, copy = executor.forward(is_train=True)
    a[:], copy[:] = 7, 7
    assert_close(b, np.exp(X) / np.exp(X).sum(axis=-1, keepdims=True))
    assert_close(executor.arg_dict["x"], X)


def test_equal_gradients_each_add_to_their_own_array():
    a, b = (sym.var(name, shape=X.shape) for name in "ab")
    executor = bind(x * a + x * b, grad_req="add")
    executor.grad_dict["a"][:], executor.grad_dict["b"][:] = 1, 2
    executor.forward(is_train=True)
    executor.backward()
    assert_close(executor.grad_dict["a"], X + 1)
    assert_close(executor.grad_dict["b"], X + 2)


def test_two_equal_losses_give_twice_the_gradient():
    label = sym.var("label")
    executor = bind(sym.SoftmaxOutput(x, label) + sym.SoftmaxOutput(x, label))
    executor.forward(is_train=True)
    executor.backward()
    expected = np.exp(X) / np.exp(X).sum(axis=(1, 2), keepdims=True)
    expected[:, 0, 0] -= 1
    assert_close(executor.grad_dict["x"], 2 * expected)


def test_random_steps_are_neither_merged_nor_folded():
    executor = bind(x * 0 + sym.random.normal(shape=X.shape) - sym.random.normal(shape=X.shape))
    first, second = (executor.forward()[0].asnumpy() for _ in range(2))
    assert first.all()
    assert (first != second).all()


def test_steps_that_update_a_state_are_not_merged():
    mean, *others = (sym.var(name) for name in ("mean", "var", "gamma", "beta"))
    a, b = (sym.BatchNorm(x, *others[1:], mean, others[0], momentum=0.5) for _ in range(2))
    executor = bind(a + b)
    executor.forward(is_train=True)
    assert_close(executor.aux_dict["mean"], 0.75 * X.mean(axis=(0, 2)))


def test_a_state_is_read_where_the_graph_says():
    mean = sym.var("mean")
    before = sym.exp(mean)
    after = sym.BatchNorm(x, moving_mean=mean, momentum=0).sum() * 0
    (y,) = bind(before + sym.broadcast_add(after, sym.exp(mean))).forward(is_train=True)
    assert_close(y, 1 + np.exp(X.mean(axis=(0, 2))))


def test_a_step_that_gives_only_its_shape_still_updates_its_state():
    executor = bind(x + sym.ones_like(sym.BatchNorm(x, momentum=0, name="norm")))
    executor.forward(is_train=True)
    assert_close(executor.aux_dict["norm_moving_mean"], X.mean(axis=(0, 2)))


def test_detours_are_dropped():
    y = x.transpose(axes=(1, 2, 0)).transpose(axes=(-1, 0, 1)).exp()
    y = sym.cast(sym.reshape_like(sym.flatten(y), x), "float32")
    executor = bind(sym.Dropout(sym.add_n(y)).log(), grad_req="null")
    assert kernels(executor) == ["_fused"]
    assert_close(executor.forward()[0], X)


def test_transposes_that_do_not_cancel_stay():
    (y,) = bind(x.transpose(axes=(1, 2, 0)).transpose(axes=(1, 2, 0))).forward()
    assert_close(y, X.transpose(2, 0, 1))


def test_a_blocked_gradient_stays_blocked():
    executor = bind(x * sym.BlockGrad(x))
    executor.forward(is_train=True)
    executor.backward()
    assert_close(executor.grad_dict["x"], X)


def test_small_constants_are_computed_once():
    executor = bind(sym.dot(x, sym.ones((4, 4)).softmax().reshape((4, -1))), sym.ones(3))
    assert kernels(executor, "cached")[:2] == ["_ones", "softmax"]
    assert kernels(executor) == ["dot", "_ones"]  # The caller may overwrite an output.
    assert_close(executor.forward()[0], X.mean(axis=-1, keepdims=True) * np.ones(4))


def test_large_constants_are_not_kept():
    executor = bind(sym.dot(x, sym.ones((4, 100_000))))
    assert executor.plan().kept_bytes == 0


def test_a_chain_with_broadcasts_is_one_kernel_with_no_temporaries():
    scale, shift = sym.var("scale", shape=(3, 1)), sym.var("shift", shape=(4,))
    y = sym.broadcast_mul(x, scale) + sym.broadcast_to(shift, shape=X.shape)
    executor = bind(sym.add_n(1 / (y.square() + 1), y.clip(0, 1), x), grad_req="null")
    executor.arg_dict["scale"][:], executor.arg_dict["shift"][:] = [[1], [2], [3]], range(4)
    assert kernels(executor) == ["_fused"]
    assert executor.plan().planned_bytes == 0
    y = X * [[1], [2], [3]] + range(4)
    assert_close(executor.forward()[0], 1 / (y**2 + 1) + y.clip(0, 1) + X)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_functions_logic_and_choices_join_a_chain(device, monkeypatch):
    monkeypatch.setenv("PLAIT_EMULATOR_NVRTC", "1")
    y = sym.broadcast_hypot(sym.sin(x), sym.var("scale", shape=(3, 1)))
    chosen = sym.broadcast_logical_and(x > 0, sym.var("mask", shape=(4,)))
    y = sym.where(chosen, sym.arctan(y) ** 1.5, sym.hard_sigmoid(sym.floor(x)) + sym.log(-x))
    y = sym.smooth_l1(sym.contrib.div_sqrt_dim(y), scalar=2)
    with mx.Context(device) as ctx:
        arrays = {"x": nd.array(X), "scale": nd.array([[1], [2], [3]]), "mask": nd.ones(4)}
        executor = y.bind(ctx, arrays)
    assert kernels(executor) == ["_fused"]
    assert executor.plan().planned_bytes == 0
    y = np.arctan(np.hypot(np.sin(X), [[1], [2], [3]])) ** 1.5
    y = np.abs(np.where(X > 0, y, np.floor(X) / 5 + 0.5 + np.log(np.abs(X)))) / 2
    assert_close(executor.forward()[0], np.where(y < 0.25, 2 * y * y, y - 0.125))


def test_leaky_activations_join_a_chain():
    y = sym.LeakyReLU(sym.LeakyReLU(x - 1, slope=2), sym.var("slopes"), act_type="prelu", axis=-1)
    executor = bind(sym.LeakyReLU(y, act_type="elu"), grad_req="null")
    executor.arg_dict["slopes"][:] = range(4)
    assert kernels(executor) == ["_fused"]
    below = np.expm1(np.minimum(X - 1, 0) * 2 * range(4)) / 4
    assert_close(executor.forward()[0], np.where(X > 1, X - 1, below))


def test_a_condition_for_whole_rows_or_of_another_dtype_stays_apart():
    square = x.reshape((-1,)).slice_axis(axis=0, begin=8, end=17).reshape((3, 3))
    by_row = sym.where(square.sum(axis=1) > 0, square + 1, square - 1)
    by_flag = sym.where((x > 0).astype("bool"), x + 1, x - 1)
    rows, flags = bind(by_row, by_flag, grad_req="null").forward()
    square = X.ravel()[8:17].reshape(3, 3)
    assert_close(rows, square + np.sign(square.sum(axis=1, keepdims=True)))
    assert_close(flags, X + np.sign(X))


@pytest.mark.parametrize("grad_req, before", [("write", 0), ("add", 5)])
def test_a_gradient_is_one_kernel_too(grad_req, before):
    executor = bind(x * sym.sigmoid(2 * x), grad_req=grad_req)
    executor.grad_dict["x"][:] = 5
    assert kernels(executor) == kernels(executor, "backward") == ["_fused"]
    executor.forward(is_train=True)
    executor.backward()
    s = 1 / (1 + np.exp(-2 * X))
    assert_close(executor.grad_dict["x"], before + s + 2 * X * s * (1 - s))


def test_a_group_does_not_close_around_another_step():
    y = sym.exp(x * 2)
    executor = bind(y * y.softmax() + 1)
    assert kernels(executor) == ["_fused", "softmax", "_fused"]
    y = np.exp(X * 2.0)
    powers = np.exp(y - y.max(axis=-1, keepdims=True))
    assert_close(executor.forward()[0], y * powers / powers.sum(axis=-1, keepdims=True) + 1)


def test_groups_are_bounded_in_steps_and_in_inputs():
    long = wide = x
    for i in range(64):
        long += 1
        wide += sym.var(f"v{i}")
    assert kernels(bind(long)) == ["_fused"] * 2
    assert kernels(bind(wide)) == ["_fused"] * 5


def test_shapes_that_depend_on_data_are_left_alone():
    chosen = sym.contrib.boolean_mask(x, sym.var("mask", shape=(2,)))
    arrays = {"x": nd.array(X), "mask": nd.array([0, 1])}
    (y,) = (chosen.exp() * chosen.exp() + 1).bind(mx.cpu(), arrays).forward()
    assert_close(y, np.exp(2 * X[1:]) + 1)


def test_binding_is_linear_so_a_graph_of_100000_nodes_finishes():
    """Each pass has work in each round, and some values have a reader in all of them."""
    y = image = sym.var("x", shape=(1, 2, 2, 2))
    weight, gamma, beta = map(sym.var, ["weight", "gamma", "beta"])
    rounds = 10_000
    for _ in range(rounds):
        z = sym.Convolution(y, weight, kernel=(3, 3), pad=(1, 1), num_filter=2, no_bias=True)
        y = sym.relu(sym.BatchNorm(z, gamma, beta) + sym.identity(y))
        y = y * 1 + sym.tanh(image) * sym.ones((1, 2, 2, 2))
    executor = y.simple_bind(mx.cpu())
    executor.arg_dict["x"][:] = 100
    assert_close(executor.forward(is_train=True)[0], np.full((1, 2, 2, 2), 100 + rounds))
