"""Planned, shared and recomputed memory: less of it, and the same bits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import sym


@pytest.fixture(params=[mx.cpu(), pytest.param(mx.gpu(), marks=pytest.mark.gpu)], ids=str)
def ctx(request):
    return request.param


def planned_arrays(net, grad_req="null"):
    return net.simple_bind(mx.cpu(), grad_req, x=(64, 64)).plan().planned_bytes / (64 * 64 * 4)


def test_a_chain_runs_in_place_or_between_two_buffers():
    elementwise = products = sym.var("x")
    for _ in range(20):
        elementwise = sym.tanh(elementwise).flatten()
        products = sym.relu(sym.FullyConnected(products, num_hidden=64))
    assert planned_arrays(elementwise.sum()) == 1
    assert planned_arrays(products.sum()) == 2


def test_nearby_branches_get_buffers_of_their_own_so_that_they_can_overlap():
    x = sym.var("x")
    assert planned_arrays(sym.Group([sym.exp(x).sum(), sym.tanh(x).sum()])) == 2


def deep_network(blocks=12):
    """Residual blocks with everything that a repeat could get wrong: statistics and dropout."""
    x = sym.var("x")
    for i in range(blocks):
        y = sym.FullyConnected(x, num_hidden=16, name=f"fc{i}")
        y = sym.tanh(sym.BatchNorm(y, fix_gamma=False, name=f"bn{i}"))
        x = x + sym.Dropout(y.reshape((-1, 4, 4)), p=0.25).flatten() * 0.5
    return sym.sum(sym.square(x), axis=1)


def bind(net, ctx, rows=64, **arguments):
    executor = net.simple_bind(ctx, x=(rows, 16), **arguments)
    rng = np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = rng.uniform(-0.5, 0.5, array.shape)
    return executor


def visible(executor):
    return [x.asnumpy() for x in executor.outputs + executor.grad_arrays + executor.aux_arrays]


def train(executor, passes=4, between=lambda: None):
    """What is visible at the end, and the random numbers that come next."""
    mx.random.seed(3)
    for _ in range(passes):
        executor.forward(is_train=True)
        between()
        executor.backward()
        executor.arg_dict["x"] -= 0.01 * executor.grad_dict["x"]
    return [*visible(executor), mx.nd.random.uniform(shape=3).asnumpy()]


def assert_all_equal(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        assert_array_equal(a, b)


def count_recomputed(executor):
    return sum(step.kind == "recomputed" for step in executor.plan().steps)


def test_recomputation_saves_memory_and_changes_no_bit(ctx, monkeypatch):
    plain = bind(deep_network(), ctx)
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", "1")
    mirrored = bind(deep_network(), ctx)
    assert count_recomputed(plain) == 0
    assert mirrored.plan().planned_bytes < 0.6 * plain.plan().planned_bytes
    assert_all_equal(train(mirrored), train(plain))


def test_a_budget_is_met_by_recomputing_no_more_than_it_needs(monkeypatch):
    plain = bind(deep_network(40), mx.cpu())
    expected, counts = train(plain), []
    for share in (1, 0.8, 0.6, 0.4):
        budget = int(share * plain.plan().planned_bytes)
        monkeypatch.setenv("PLAIT_MEMORY_BUDGET", str(budget))
        executor = bind(deep_network(40), mx.cpu())
        assert executor.plan().planned_bytes <= budget
        assert_all_equal(train(executor), expected)
        counts.append(count_recomputed(executor))
    assert counts[0] == 0
    assert counts == sorted(set(counts))


def test_a_second_backward_pass_gives_the_same_and_moves_no_statistics(ctx):
    executor = bind(deep_network(), ctx)
    executor.forward(is_train=True)
    executor.backward()
    first = visible(executor)
    for gradient in executor.grad_arrays:
        gradient[:] = 0
    executor.backward()
    assert_all_equal(visible(executor), first)


@mx.operator.register("plan_test_counted")
class CountedProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Counted()


class Counted(mx.operator.CustomOp):
    calls = 0

    def forward(self, is_train, req, in_data, out_data, aux):
        Counted.calls += 1
        self.assign(out_data[0], req[0], in_data[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0])


@pytest.mark.parametrize("mirror", ["0", "1"])
def test_a_python_operator_is_never_repeated(mirror, monkeypatch):
    net = deep_network()(x=sym.Custom(sym.var("x"), op_type="plan_test_counted"))
    expected = train(bind(net, mx.cpu()), passes=1)
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", mirror)
    executor = bind(net, mx.cpu())
    other = bind(net, mx.cpu(), shared_exec=executor)
    Counted.calls = 0
    actual = train(executor, passes=1, between=lambda: (executor.backward(), other.forward()))
    mx.nd.waitall()
    assert_all_equal(actual[:-1], expected[:-1])  # The other's operator has drawn a key.
    assert Counted.calls == 2
    assert (count_recomputed(executor) > 0) == (mirror == "1")


def test_executors_that_share_an_arena_take_it_once(ctx):
    def bytes_taken(make):
        mx.nd.waitall()
        before = mx.storage.memory_stats(ctx).live
        made = make()
        mx.nd.waitall()
        return made, mx.storage.memory_stats(ctx).live - before

    first = bind(deep_network(), ctx, rows=4096)
    arena = first.plan().planned_bytes
    assert bytes_taken(lambda: bind(deep_network(), ctx, rows=4000))[1] > 0.9 * arena
    assert bytes_taken(lambda: bind(deep_network(), ctx, 4000, shared_exec=first))[1] < arena / 10
    assert bytes_taken(lambda: first.reshape(x=(4000, 16)))[1] < arena / 10


@pytest.mark.parametrize("rows", [8, 200])
def test_sharing_an_arena_changes_no_result(ctx, rows):
    expected = train(bind(deep_network(), ctx))
    executor = bind(deep_network(), ctx)
    other = bind(deep_network(), ctx, rows, shared_exec=executor)
    assert_all_equal(train(executor, between=other.forward), expected)


def test_threads_may_use_executors_that_share_an_arena():
    def gradients(executor):
        for _ in range(30):
            executor.forward()
            executor.backward()
        return visible(executor)

    first = bind(deep_network(), mx.cpu())
    executors = [bind(deep_network(), mx.cpu(), shared_exec=first) for _ in range(4)]
    expected = gradients(first)
    with ThreadPoolExecutor(4) as threads:
        for actual in threads.map(gradients, executors):
            assert_all_equal(actual, expected)


def test_an_executor_without_gradients_may_still_run_in_training_mode(ctx):
    with_gradients, without = (bind(deep_network(2), ctx, grad_req=r) for r in ("write", "null"))
    (output,) = without.outputs
    for is_train in (False, True, False):
        for executor in (with_gradients, without):
            mx.random.seed(0)
            executor.forward(is_train=is_train)
        np.testing.assert_allclose(output.asnumpy(), with_gradients.outputs[0].asnumpy(), rtol=1e-4)


def test_the_plan_names_its_steps_and_counts_its_bytes(monkeypatch):
    monkeypatch.setenv("PLAIT_OPTIMIZE", "0")
    net = sym.sum(sym.exp(sym.tanh(sym.var("x"), name="a"), name="b").flatten(), name="c")
    executor = net.simple_bind(mx.cpu(), "null", x=(64, 4))
    steps = [("forward", "a", "tanh", []), ("forward", "b", "exp", []), ("forward", "c", "sum", [])]
    assert executor.plan() == (steps, 1024, 0, 3 * 1024)
    assert "3 steps; 1,024 bytes planned, against 3,072 unplanned" in executor.debug_str()


def test_normalised_images_are_not_kept_beside_large_convolutions(monkeypatch):
    net = sym.var("x")
    for _ in range(6):
        net = sym.Convolution(net, kernel=(3, 3), pad=(1, 1), num_filter=128)
        net = sym.relu(sym.BatchNorm(net, fix_gamma=False))

    def run():
        executor = net.simple_bind(mx.cpu(), x=(2, 128, 32, 32))
        mx.random.seed(0)
        for array in executor.arg_arrays:
            mx.random.uniform(-1, 1, out=array)
        return executor, train(executor, passes=2)

    frugal, actual = run()
    monkeypatch.setenv("PLAIT_MEMORY_BUDGET", str(1 << 40))
    keeping, expected = run()
    assert (count_recomputed(frugal), count_recomputed(keeping)) == (5, 0)
    assert frugal.plan().planned_bytes <= keeping.plan().planned_bytes - 3 * 2**20
    assert_all_equal(actual, expected)


def test_a_weight_that_every_step_uses_has_few_gradients_at_a_time():
    state, weight = sym.var("x"), sym.var("weight")
    for _ in range(60):
        state = sym.tanh(sym.FullyConnected(state, weight, num_hidden=256, no_bias=True))
    assert state.simple_bind(mx.cpu(), x=(2, 256)).plan().planned_bytes < 20 * 256 * 256 * 4


def test_layers_that_share_a_weight_share_its_packed_form():
    def kept(uses):
        y, weight = sym.var("x"), sym.var("weight")
        for i in range(uses):
            y = sym.Convolution(y, weight, kernel=(3, 3), pad=(1, 1), num_filter=8, no_bias=True)
            y = sym.relu(y) if i % 2 else y
        return y.simple_bind(mx.cpu(), "null", x=(1, 8, 9, 9)).plan().kept_bytes

    assert kept(6) == kept(1) > 0


def test_idle_executors_let_go_of_an_arena_that_has_grown():
    net = sym.dot(sym.exp(sym.dot(sym.var("x"), sym.var("a"))), sym.var("b"))
    mx.nd.waitall()
    before = mx.storage.memory_stats().live
    executors = [net.simple_bind(mx.cpu(), "null", x=(1, 1), a=(1, 4096), b=(4096, 1))]
    for rows in range(50, 1001, 50):
        executors.append(executors[-1].reshape(allow_up_sizing=True, x=(rows, 1)))
        executors[-1].forward()
    mx.nd.waitall()
    assert mx.storage.memory_stats().live - before < 1.5 * executors[-1].plan().planned_bytes
    executors[0].arg_dict["b"][:] = 1
    assert_array_equal(executors[1].forward()[0].asnumpy(), np.full((50, 1), 4096))


def test_a_head_gradient_may_be_one_of_the_executors_own_gradients(ctx):
    executor = (sym.var("h") * sym.var("w")).simple_bind(ctx, h=(5,))
    executor.grad_dict["h"][:] = executor.grad_dict["w"][:] = 7
    for name in "hw":
        head = executor.grad_dict[name].asnumpy()
        executor.forward(is_train=True, h=np.full(5, 2), w=np.full(5, 3))
        executor.backward(executor.grad_dict[name])
        assert_array_equal(executor.grad_dict["h"].asnumpy(), 3 * head)
        assert_array_equal(executor.grad_dict["w"].asnumpy(), 2 * head)


def test_a_repeated_forward_pass_sees_every_changed_weight():
    y = sym.var("x")
    for side in (3, 1, 3):
        y = sym.tanh(sym.Convolution(y, kernel=(side, side), num_filter=4))
    executor = sym.sum(y).simple_bind(mx.cpu(), x=(2, 4, 7, 7))
    for array in executor.arg_arrays:
        mx.random.uniform(-0.3, 0.3, out=array)
    executor.forward(is_train=True)
    executor.backward()
    for array in executor.arg_arrays:
        array *= 1.5
    executor.backward()
    repeated = executor.grad_dict["x"].asnumpy()
    executor.forward(is_train=True)
    executor.backward()
    assert_array_equal(repeated, executor.grad_dict["x"].asnumpy())


def test_the_next_batch_may_be_loaded_before_the_backward_pass():
    scaled = (sym.var("x") - 0.5) * 2
    net = sym.Convolution(scaled, kernel=(3, 3), num_filter=128, layout="NHWC", name="c")
    executor = net.simple_bind(mx.cpu(), {"c_weight": "write"}, x=(4, 66, 66, 16))
    executor.forward(is_train=True, x=np.ones((4, 66, 66, 16)))
    executor.arg_dict["x"][:] = 0
    executor.backward()
    np.testing.assert_allclose(executor.grad_dict["c_weight"].asnumpy(), 4 * 64 * 64, rtol=1e-4)
