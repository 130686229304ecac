"""When BatchNorm's statistics move and by how much, and what fix_gamma fixes."""

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_symbolic


def batch_norm_inputs(x, gamma=1):
    channels = x.shape[1]
    return [x, *(np.full(channels, value, np.float32) for value in (gamma, 0, 0, 1))]


def test_moving_statistics_move_once_for_each_training_pass():
    x = np.float32([[1], [3]])
    executor = mx.sym.BatchNorm(mx.sym.var("x"), momentum=0.5).simple_bind(
        mx.current_context(), x=x.shape
    )
    executor.arg_dict["x"][:] = x
    executor.aux_arrays[0][:], executor.aux_arrays[1][:] = 0, 9

    def statistics():
        return [state.asscalar() for state in executor.aux_arrays]

    executor.forward(is_train=True)
    assert statistics() == [1, 5]
    executor.forward(is_train=True)
    assert statistics() == [1.5, 3]
    executor.backward([mx.nd.ones(x.shape)])
    executor.forward(is_train=False)
    assert statistics() == [1.5, 3]


def test_fixed_gamma_acts_as_one_and_beta_still_learns():
    inputs = batch_norm_inputs(np.float32([[1], [3]]), gamma=5)
    result = call_symbolic(mx, "BatchNorm", {"eps": 0}, inputs, True, [np.float32([[2], [7]])])
    assert result.outputs[0].tolist() == [[-1], [1]]
    assert [result.inputs[1], result.gradients[1], result.gradients[2]] == [5, 0, 9]


@pytest.mark.parametrize("shape", [(64, 3, 28, 28), (5000, 3)])
def test_batch_norm_is_accurate_for_a_large_mean(shape):
    x = np.random.default_rng(0).normal(20_000, 1, shape).astype(np.float32)
    attrs = {"output_mean_var": True, "eps": 0}
    _, mean, inverse_std = call_symbolic(mx, "BatchNorm", attrs, batch_norm_inputs(x), True).outputs
    channels = x.astype(np.float64).swapaxes(0, 1).reshape(3, -1)
    np.testing.assert_allclose(mean, channels.mean(1), rtol=1e-7)
    np.testing.assert_allclose(inverse_std, 1 / channels.std(1), rtol=1e-5)
