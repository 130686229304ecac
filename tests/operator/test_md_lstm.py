import numpy as np
import pytest

import plait as mx
from plait import nd


def draw(rng, rows, axes, size):
    width = (3 + axes) * size
    shapes = [(rows, width), (width, size), (width,), (2 + axes, size)]
    return [rng.uniform(-0.5, 0.5, shape).astype(np.float32) for shape in shapes]


def md_lstm(x, offsets, dims, *learned, **attrs):
    return nd.md_lstm(*map(nd.array, [x, offsets, dims, *learned]), **attrs).asnumpy()


@pytest.mark.parametrize("reverse", [False, True])
def test_one_axis_is_an_lstm_with_peepholes(reverse, rng):
    x, weight, bias, peepholes = draw(rng, 9, 1, 5)
    offsets, dims = [0, 2, 9], [[2], [7]]
    order = np.arange(20).reshape(4, 5)[[1, 2, 0, 3]].ravel()
    expected = nd.RNN(
        nd.array(x[:, order]),
        nd.array(np.append(weight[order], bias[order])),
        offsets=nd.array(offsets),
        peepholes=nd.array(peepholes[None]),
        mode="lstm",
        state_size=5,
        num_layers=1,
        packed=True,
        input_projected=True,
        peephole=True,
        reverse=reverse,
        state_act="sigmoid",
    )
    actual = md_lstm(x, offsets, dims, weight, bias, peepholes, directions=[not reverse])
    np.testing.assert_allclose(actual, expected.asnumpy(), atol=1e-6)


@pytest.mark.parametrize("directions", [(False, False), (False, True), (True, False)])
def test_flipping_an_axis_with_its_direction_flips_the_output(directions, rng):
    x, *learned = draw(rng, 12, 2, 3)

    def flipped(rows):
        axes = [axis for axis in range(2) if not directions[axis]]
        return np.flip(rows.reshape(3, 4, -1), axes).reshape(12, -1)

    plain = md_lstm(x, [0, 12], [[3, 4]], *learned, directions=(True, True))
    turned = md_lstm(flipped(x), [0, 12], [[3, 4]], *learned, directions=directions)
    np.testing.assert_allclose(flipped(turned), plain, atol=1e-6)


@pytest.mark.cpu
@pytest.mark.parametrize("grid", [(10_000,), (2, 5000), (100, 100)])
def test_a_large_grid_stays_finite(grid, rng):
    x, *learned = map(nd.array, draw(rng, 10_000, len(grid), 4))
    for array in (x, *learned):
        array.attach_grad()
    with mx.autograd.record():
        y = nd.md_lstm(x, nd.array([0, 10_000]), nd.array([grid]), *learned, [True] * len(grid))
    y.backward()
    for array in (y, x.grad, *(array.grad for array in learned)):
        assert np.isfinite(array.asnumpy()).all()


def test_a_module_finds_and_initializes_the_weights():
    patches, offsets, dims = mx.sym.image_to_sequence(mx.sym.var("data"), (2, 2), (2, 2))
    gates = mx.sym.FullyConnected(patches, num_hidden=15, no_bias=True, name="in")
    net = mx.sym.md_lstm(gates, offsets, dims, directions=(True, False), name="md")
    model = mx.mod.Module(mx.sym.load_json(net.tojson()), label_names=None)
    model.bind([("data", (2, 1, 4, 6))])
    model.init_params()
    assert model.output_shapes == [("md_output", (12, 3))]
    shapes = {name: x.shape for name, x in model.get_params()[0].items() if name != "in_weight"}
    assert shapes == {"md_weight": (15, 3), "md_bias": (15,), "md_peepholes": (4, 3)}


@pytest.mark.parametrize(
    "dims, directions, message",
    [
        (
            [[1, 2], [2, 3]],
            (1, 1),
            r"sequence 1 has 4 rows, which do not make a grid of dims \(2, 3",
        ),
        ([[-1, -2], [2, 2]], (1, 1), "must not be negative, but sequence 0"),
        ([[1, 2], [2**62, 2**62]], (1, 1), "sequence 1 has 4 rows"),
        ([[1, 2], [2, 2], [0, 0]], (1, 1), r"'dims' must have shape \(2, 2\)"),
        ([[2], [4]], (1,), "must have 4 equal blocks of columns, got 15"),
        ([[1, 2], [2, 2]], (), "an item for each axis"),
        ([[1, 2], [2, 2]], (1, 2), "tuple of boolean"),
    ],
)
def test_a_mistake_is_explained(dims, directions, message, rng):
    x, *learned = draw(rng, 6, 2, 3)
    with pytest.raises(mx.MXNetError, match=rf"\[md_lstm\].*{message}"):
        md_lstm(x, [0, 2, 6], dims, *learned, directions=directions)
