"""Random steps, whose work a group moves out of its loop, against a plain loop of array calls."""

import itertools

import numpy as np
import pytest

import plait as mx
from plait import nd, sym
from plait.sequence import Memory
from support.groups import offsets_of, on_device

H = 3

# Each takes the namespace, two values and the weights.
LAYERS = [
    lambda f, a, b, w: f.FullyConnected(a, w["u"], w["b"], H),
    lambda f, a, b, w: f.FullyConnected(f.concat(a, b), w["wide"], num_hidden=H, no_bias=True),
    lambda f, a, b, w: f.dot(a, f.transpose(w["u"]) * 2),
    lambda f, a, b, w: a + b,
    lambda f, a, b, w: f.tanh(a * b),
    lambda f, a, b, w: f.sigmoid(a) * 3 - 1,
    lambda f, a, b, w: f.broadcast_mul(a, w["b"]),
    lambda f, a, b, w: f.broadcast_add(a, b.mean(axis=1, keepdims=True)),
    lambda f, a, b, w: f.broadcast_sub(a, b.mean(axis=0, keepdims=True)),
    lambda f, a, b, w: f.softmax(a),
    lambda f, a, b, w: f.softmax(a, axis=0),
    lambda f, a, b, w: f.reverse(a, axis=0),
    lambda f, a, b, w: f.identity(a),
    lambda f, a, b, w: f.BlockGrad(a) + f.ones_like(b),
    lambda f, a, b, w: f.reshape_like(a.reshape((-1,)), b),
    lambda f, a, b, w: f.split(f.concat(a, b), 2)[1],
    lambda f, a, b, w: f.slice_axis(f.concat(a, b), 1, 1, H + 1),
    lambda f, a, b, w: f.LayerNorm(a, w["b"], w["b"], eps=0.1),
    lambda f, a, b, w: f.dot(f.dot(a, b, transpose_b=True), a) / 9,
    lambda f, a, b, w: f.batch_dot(a.expand_dims(2), b.expand_dims(1)).sum(axis=1),
    lambda f, a, b, w: f.concat(a, b).reshape((0, 2, H)).max(axis=1) + b.min(1, True).tile((1, H)),
    lambda f, a, b, w: f.Pooling(f.concat(a, b).expand_dims(1), 2, stride=2).flatten(),
    lambda f, a, b, w: f.Convolution(
        a.expand_dims(2), w["u"].expand_dims(2), w["b"], 1, num_filter=H
    ).flatten(),
    lambda f, a, b, w: f.take(w["u"], f.argmax(a, axis=1)),
    lambda f, a, b, w: f.Embedding(f.argmax(a, axis=1), w["u"], H, H, dtype="float64") + b,
    lambda f, a, b, w: f.lstm_step(f.concat(a, b, b, a), b, w["u"], peephole=True)[0],
    lambda f, a, b, w: f.gru_step(f.concat(a, b, a), b, w["tall"], f.tile(w["b"], 3)),
]
SHAPES = {"u": (H, H), "b": (H,), "wide": (H, 2 * H), "tall": (3 * H, H)}


def draw_step(rng):
    """A function of two inputs, a static input and two memories, with two outputs."""
    count = rng.integers(1, 9)
    recipe = [(rng.choice(LAYERS), *rng.integers(5 + i, size=2)) for i in range(count)]
    chosen = [rng.integers(5 + count), 4 + count, *rng.integers(count, 5 + count, size=2)]

    def step(f, weights, *arguments):
        values = list(arguments)
        for layer, a, b in recipe:
            values.append(layer(f, values[a], values[b], weights))
        results = [values[i] for i in chosen]
        return results[:2], results[2:]

    return step


def unrolled(step, v, lengths, reverse):
    offsets = offsets_of(lengths)
    order = sorted(range(len(lengths)), key=lambda b: -lengths[b])
    memories = [v["boot"].take(nd.array(order)), nd.zeros((len(order), H), dtype="float64")]
    visited, outputs = [], []
    for t in range(max(lengths)):
        live = [b for b in order if lengths[b] > t]
        rows = [offsets[b + 1] - 1 - t if reverse else offsets[b] + t for b in live]
        inputs = [v[name].take(nd.array(rows)) for name in "xy"]
        memories = [memory.slice_axis(0, 0, len(live)) for memory in memories]
        results, memories = step(nd, v, *inputs, v["static"].take(nd.array(live)), *memories)
        visited += rows
        outputs.append(results)
    places = nd.array(np.argsort(visited))
    return [nd.concat(*pieces, dim=0).take(places) for pieces in zip(*outputs, strict=True)]


def grouped(step, v, lengths, reverse):
    def traced(*arguments):
        outputs, memories = step(sym, {name: sym.var(name) for name in SHAPES}, *arguments)
        return outputs, [memory.astype("float64") for memory in memories]

    inputs = [(v[name], nd.array(offsets_of(lengths))) for name in "xy"]
    memories = [v["boot"], Memory(H)]
    return nd.recurrent_group(traced, inputs, v["static"], memories, reverse, params=v)


@pytest.mark.parametrize(
    "seed", [pytest.param(i, marks=[pytest.mark.cpu] * (i > 9)) for i in range(150)]
)
def test_a_group_equals_the_unrolled_loop(seed):
    rng = np.random.default_rng(seed)
    step, reverse = draw_step(rng), seed % 2 == 1
    lengths = [2, *rng.integers(0, 5, rng.integers(0, 8)).tolist()]
    shapes = SHAPES | dict.fromkeys("xy", (sum(lengths), H))
    shapes |= dict.fromkeys(["static", "boot"], (len(lengths), H))
    arrays = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    wanted = list(itertools.compress(arrays, rng.random(len(arrays)) < 0.7))
    heads = [nd.array(rng.normal(size=shapes["x"]), dtype="float64") for _ in range(2)]
    used = heads[: rng.integers(1, 3)]

    def results(run):
        v = on_device(arrays | {"anchor": np.zeros(1)})
        for name in *wanted, "anchor":
            v[name].attach_grad()
        with mx.autograd.record():
            outputs = run(step, v, lengths, reverse)
            loss = sum(
                ((y * head).sum() for y, head in zip(outputs, used, strict=False)), v["anchor"]
            )
        loss.backward()
        return [x.asnumpy() for x in (*outputs, *(v[name].grad for name in wanted))]

    names = ["output 0", "output 1", *wanted]
    for name, actual, expected in zip(names, results(grouped), results(unrolled), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-8, 1e-10, err_msg=name)
