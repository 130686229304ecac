import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym

# Each step, on symbols and on NumPy arrays. All values are 4 by 4. Between them they are views,
# work in place, cannot work in place, and keep an input or an output for the gradient.
STEPS = [
    (lambda a, b: sym.tanh(a), lambda a, b: np.tanh(a)),
    (lambda a, b: sym.square(a) * 0.5, lambda a, b: a * a * 0.5),
    (lambda a, b: a + b, lambda a, b: a + b),
    (lambda a, b: sym.tanh(a * b), lambda a, b: np.tanh(a * b)),
    (lambda a, b: sym.add_n(a, b, a) / 3, lambda a, b: (a + b + a) / 3),
    (lambda a, b: a.reshape((2, 8)).reshape((4, 4)), lambda a, b: a),
    (lambda a, b: sym.identity(a), lambda a, b: a),
    (lambda a, b: a.transpose(), lambda a, b: a.T),
    (lambda a, b: sym.tanh(sym.dot(a, b)), lambda a, b: np.tanh(a @ b)),
    (lambda a, b: sym.broadcast_sub(a, b.mean(axis=0)), lambda a, b: a - b.mean(axis=0)),
]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_match_numpy_and_finite_differences(seed):
    rng = np.random.default_rng(seed)
    length = rng.integers(1, 60)
    recipe = [
        (rng.integers(len(STEPS)), *(-1 - rng.integers(min(i + 3, 6), size=2)))
        for i in range(length)
    ]
    heads = [-1, *rng.integers(length + 3, size=2)]

    def evaluate(side, values):
        values = list(values)
        for step, a, b in recipe:
            values.append(STEPS[step][side](values[a], values[b]))
        return [values[head] for head in heads]

    net = sym.Group(evaluate(0, map(sym.var, "xyz")))
    inputs, weights, before = rng.uniform(-1, 1, (3, 3, 4, 4))
    requests = dict(zip("xyz", rng.choice(["write", "add", "null"], 3), strict=True))
    args, grads = (
        {k: nd.array(v, dtype="float64") for k, v in zip("xyz", values, strict=True)}
        for values in (inputs, before)
    )
    executor = net.bind(mx.cpu(), args, grads, requests)
    for _ in range(2):
        executor.forward(is_train=True)
    for _ in range(2):  # Backward must leave intact all that it reads.
        executor.backward([nd.array(w, dtype="float64") for w in weights])

    assert_allclose([y.asnumpy() for y in executor.outputs], evaluate(1, inputs), atol=1e-12)
    for i, name in enumerate("xyz"):
        change = np.zeros_like(inputs)
        change[i] = direction = rng.normal(size=(4, 4))
        up, down = (np.sum(evaluate(1, inputs + h * change) * weights) for h in (1e-6, -1e-6))
        slope = (up - down) / 2e-6
        old = np.sum(before[i] * direction)
        expected = {"write": slope, "add": old + 2 * slope, "null": old}[requests[name]]
        if name in net.list_arguments():
            assert_allclose(
                np.sum(grads[name].asnumpy() * direction), expected, rtol=1e-5, atol=1e-6
            )
            assert_array_equal(args[name].asnumpy(), inputs[i])


def test_a_shape_that_depends_on_values_changes_from_pass_to_pass():
    kept = sym.contrib.boolean_mask(sym.var("x") * 2, sym.var("mask"))
    x = np.arange(8.0).reshape(4, 2)
    executor = sym.square(kept).simple_bind(mx.cpu(), {"x": "write"}, x=(4, 2), mask=(4,))
    for mask in np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]]):
        (y,) = executor.forward(is_train=True, x=x, mask=mask)
        executor.backward()
        assert_array_equal(y.asnumpy(), (2 * x[mask == 1]) ** 2)
        assert_array_equal(executor.grad_dict["x"].asnumpy(), 8 * x * mask[:, None])


def test_weights_after_a_mask_are_inferred():
    kept = sym.contrib.boolean_mask(sym.var("x"), sym.var("mask"))
    net = sym.FullyConnected(kept, num_hidden=1, no_bias=True, name="fc")
    executor = net.simple_bind(mx.cpu(), x=(3, 2))
    x, weight = np.array([[1, 2], [3, 4], [5, 6]]), np.array([[10, 1]])
    (y,) = executor.forward(x=x, mask=np.array([1, 0, 1]), fc_weight=weight)
    assert y.asnumpy().tolist() == [[12], [56]]


@pytest.fixture
def layer():
    net = sym.FullyConnected(sym.var("x"), num_hidden=2, no_bias=True, name="fc")
    executor = net.simple_bind(mx.cpu(), x=(4, 3))
    executor.arg_dict["fc_weight"][:] = 1
    return net, executor


def test_reshaped_and_shared_executors_see_the_same_weights(layer):
    net, executor = layer
    others = [
        executor.reshape(x=(1, 3)),
        executor.reshape(allow_up_sizing=True, x=(9, 3)),
        net.simple_bind(mx.cpu(), shared_arg_names=["fc_weight"], shared_exec=executor, x=(2, 3)),
    ]
    executor.copy_params_from({"fc_weight": nd.full((2, 3), 2)})
    for other, rows in zip(others, (1, 9, 2), strict=True):
        assert_array_equal(other.forward(x=np.ones((rows, 3)))[0].asnumpy(), np.full((rows, 2), 6))


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda net, e: e.backward(), mx.MXNetError, "needs a forward pass"),
        (lambda net, e: (e.forward(), e.backward(nd.ones(3))), mx.MXNetError, r"must be \(4, 2\)"),
        (lambda net, e: e.forward(x=nd.ones((1, 3))), mx.MXNetError, r"\(4, 3\), got \(1, 3\)"),
        (lambda net, e: e.forward(y=nd.ones(1)), ValueError, "no argument 'y'"),
        (lambda net, e: e.reshape(x=(5, 3)), mx.MXNetError, "allow_up_sizing"),
        (lambda net, e: e.reshape(x=(4, 2)), mx.MXNetError, "'fc_weight' would change"),
        (
            lambda net, e: net.bind(mx.cpu(), {"x": nd.ones(1)}),
            ValueError,
            "no array for fc_weight",
        ),
        (lambda net, e: net.bind(mx.cpu(), e.arg_arrays[::-1]), mx.MXNetError, "node 'fc'"),
        (
            lambda net, e: net.bind(mx.cpu(), e.arg_arrays, e.arg_arrays[::-1]),
            mx.MXNetError,
            "gradient of 'x'",
        ),
        (lambda net, e: net.bind(mx.cpu(), e.arg_arrays, grad_req="sum"), ValueError, "got 'sum'"),
        (
            lambda net, e: (sym.var("x") * sym.var("x")).simple_bind(mx.cpu(), x=(1,)),
            mx.MXNetError,
            "two variables",
        ),
    ],
)
def test_mistakes_are_explained(call, error, message, layer):
    with pytest.raises(error, match=message):
        call(*layer)


def test_backward_repeats_where_one_layer_reads_the_statistics_that_another_updates():
    states = {"moving_mean": sym.var("mean"), "moving_var": sym.var("var")}
    frozen = sym.BatchNorm(sym.var("x"), use_global_stats=True, **states)
    net = sym.BatchNorm(frozen.tanh(), momentum=0, **states)
    executor = net.simple_bind(mx.cpu(), x=(4, 1))
    executor.aux_dict["var"][:] = 1
    executor.forward(is_train=True, x=nd.array([[-1], [0], [0.5], [2]]))
    gradients = []
    for _ in range(2):
        executor.backward(nd.array([[1], [0], [0], [3]]))
        gradients.append(executor.grad_dict["x"].asnumpy())
    np.testing.assert_array_equal(*gradients)


def test_outputs_are_found_by_name():
    x = sym.var("x")
    net = sym.Group([sym.square(x, name="squared"), sym.negative(x, name="negated")])
    executor = net.bind(mx.cpu(), {"x": nd.array([3])})
    executor.forward()
    found = {name: array.asscalar() for name, array in executor.output_dict.items()}
    assert found == {"squared_output": 9, "negated_output": -3}
