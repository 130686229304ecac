"""A seed gives the same numbers on a GPU as on the CPU, within rounding."""

import numpy as np
import pytest

import plait as mx

pytestmark = pytest.mark.gpu

SIZE = 5003
#: The largest difference, for values below 8.
ROUNDING = {"float16": 2**-8, "float32": 1e-5, "float64": 1e-13}


def on_both(draw):
    results = []
    for device in [mx.gpu(), mx.cpu()]:
        mx.random.seed(2**40 + 7)
        with device:
            results.append([draw().asnumpy() for _ in range(2)])
    return results


@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_real_draws(name, dtype):
    results = on_both(lambda: getattr(mx.nd.random, name)(-1, 1.2, SIZE, dtype=dtype))
    np.testing.assert_allclose(*results, rtol=0, atol=ROUNDING[dtype])


@pytest.mark.parametrize("dtype, high", [("int8", 100), ("int32", 2**30), ("int64", 2**62)])
def test_integer_draws(dtype, high):
    np.testing.assert_array_equal(*on_both(lambda: mx.nd.random.randint(-9, high, SIZE, dtype)))


def ramp(*shape):
    return mx.nd.array(np.linspace(0.1, 30, np.prod(shape)).reshape(shape), dtype="float64")


OTHER_DRAWS = {
    "normal": lambda: mx.random.normal(ramp(7), ramp(7), 5, "float64"),
    "exponential": lambda: mx.random.exponential(ramp(301), dtype="float64"),
    "gamma": lambda: mx.random.gamma(ramp(301), ramp(301), dtype="float64"),
    "poisson": lambda: mx.random.poisson(ramp(301), 2),
    "negative_binomial": lambda: mx.random.negative_binomial(3, 0.2, 301),
    "multinomial": lambda: mx.random.multinomial(ramp(3, 70), 99, get_prob=True)[1],
    "zipfian": lambda: mx.nd._internal._sample_unique_zipfian(50, (3, 20))[0],
    "shuffle": lambda: mx.random.shuffle(ramp(301, 2)),
    "flip": lambda: mx.nd.image.random_flip_left_right(ramp(20, 2, 3, 3)),
    "jitter": lambda: mx.nd.image.random_color_jitter(ramp(20, 2, 3, 3), 0.4, 0.4, 0.4, 0.2),
    "lighting": lambda: mx.nd.image.random_lighting(ramp(20, 2, 3, 3)),
}


@pytest.mark.parametrize("name", OTHER_DRAWS)
def test_other_draws(name):
    np.testing.assert_allclose(*on_both(OTHER_DRAWS[name]), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("dtype", ROUNDING)
def test_dropout(dtype):
    results = on_both(lambda: mx.nd.Dropout(mx.nd.ones(SIZE, dtype=dtype), p=0.3, mode="always"))
    np.testing.assert_array_equal(*results)


def test_each_replay_of_an_executor_draws_afresh():
    def masks(device):
        graph = mx.sym.Dropout(mx.sym.var("x") * 3, mode="always") + 1
        executor = graph.bind(device, {"x": mx.nd.ones(SIZE, device)})
        mx.random.seed(0)
        return [executor.forward()[0].asnumpy() for _ in range(6)]

    np.testing.assert_array_equal(masks(mx.gpu()), masks(mx.cpu()))
