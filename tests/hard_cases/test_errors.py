"""An error is raised where it can be understood, and stays on just what it spoiled."""

import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd, sym


def spoiled(shape):
    def flaky(array):
        raise OSError("the disk is gone")

    array = nd.zeros(shape)
    mx.engine.push(flaky, writes=[array])
    return array


def raises_flaky():
    return pytest.raises(mx.MXNetError, match=r"(?s)function 'flaky'.*the disk is gone")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nd.dot(nd.ones((2, 3)), nd.ones((4, 5))), r"\[dot\].*3 and 4"),
        (lambda: nd.sum(nd.ones((2, 3)), axis=-7), r"\[sum\].*axis -7"),
        (lambda: nd.random.normal(0, -2.5, 4), r"\[_random_normal\].*-2\.5"),
    ],
)
def test_a_mistake_raises_at_the_call_and_leaves_the_generator_alone(call, message):
    mx.random.seed(1)
    expected = nd.random.normal(shape=4).asnumpy()
    mx.random.seed(1)
    with pytest.raises(mx.MXNetError, match=message):
        call()
    assert_array_equal(nd.random.normal(shape=4).asnumpy(), expected)
    nd.waitall()


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_late_failure_stays_on_what_was_built_on_it(size):
    unrelated = nd.ones(size)
    bad = spoiled(size)
    results = [bad, bad + unrelated, (bad * 2).sum(), nd.contrib.boolean_mask(bad, unrelated)]
    for result in results * 2:
        with raises_flaky():
            result.asnumpy()
    assert (unrelated * 2).asnumpy().sum() == 2 * size
    with raises_flaky():
        nd.waitall()
    nd.waitall()

    bad[1:] = 5
    with raises_flaky():
        bad.wait_to_read()
    bad[:] = 3
    assert bad.asnumpy().sum() == 3 * size


def test_a_failed_step_keeps_the_weights_and_training_goes_on():
    net = sym.BatchNorm(sym.FullyConnected(sym.var("x"), num_hidden=2, name="fc"), name="bn")
    executor = net.simple_bind(mx.cpu(), x=(3, 2))
    weight, momentum = executor.arg_dict["fc_bias"], nd.ones(2)

    def step(x):
        executor.forward(is_train=True, x=x)
        executor.backward()
        nd.sgd_mom_update(
            weight, executor.grad_dict["fc_bias"], momentum, lr=0, momentum=2, out=weight
        )

    step(spoiled((3, 2)))
    step(nd.ones((3, 2)))
    with raises_flaky():
        weight.wait_to_read()
    assert_array_equal(weight.asnumpy(), [2, 2])  # One update of the two.
    assert_array_equal(executor.aux_dict["bn_moving_mean"].asnumpy(), [0, 0])
    assert_array_equal(executor.outputs[0].asnumpy(), [[0, 0]] * 3)
    with raises_flaky():
        nd.waitall()


def test_an_executor_that_was_shrunk_recovers_from_a_bad_batch():
    executor = sym.relu(sym.var("x")).simple_bind(mx.cpu(), x=(4, 3)).reshape(x=(2, 3))
    executor.forward(x=spoiled((2, 3)))
    assert executor.forward(x=nd.ones((2, 3)))[0].asnumpy().sum() == 6
    with raises_flaky():
        nd.waitall()


def test_a_spoiled_array_is_not_saved(tmp_path):
    with raises_flaky():
        nd.save(tmp_path / "a", [nd.ones(1), spoiled(1)])
    assert list(tmp_path.iterdir()) == []
    with raises_flaky():
        nd.waitall()
