"""`mx.rnn`: cells against NumPy loops, and checkpoints against MXNet's."""

import inspect
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate
from scipy.special import expit

import plait as mx
from plait import nd, rnn, sym
from support import rnn_cells
from support.peers import run_in_peer

DATA = sym.var("data")
STEPS = 3


def evaluate(net, data, rng, params=None, is_train=False):
    """The outputs, and the weights, which are random unless given."""
    executor = net.simple_bind(mx.cpu(), "null", data=data.shape)
    if params is None:
        weights = {n: x for n, x in executor.arg_dict.items() if n != "data"}
        params = {name: nd.array(rng.normal(0, 0.4, x.shape)) for name, x in weights.items()}
    return [y.asnumpy() for y in executor.forward(is_train, data=data, **params)], params


def dense(x, weight, bias):
    return x @ weight.T + bias


def convolved(x, weight, bias):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    maps = [[correlate(image, w, "valid")[0] for w in weight] for image in padded]
    return maps + bias[:, None, None]


def leaky(x):
    return np.maximum(x, 0.2 * x)


def plain_step(a, b, h, c, act):
    return act(a + b), c


def lstm_step(a, b, h, c, act):
    i, f, candidate, o = np.split(a + b, 4, axis=1)
    c = expit(f) * c + expit(i) * act(candidate)
    return expit(o) * act(c), c


def gru_step(a, b, h, c, act):
    (a_r, a_z, a), (b_r, b_z, b) = np.split(a, 3, axis=1), np.split(b, 3, axis=1)
    z = expit(a_z + b_z)
    return z * h + (1 - z) * act(a + expit(a_r + b_r) * b), c


def loop(step, data, params, prefix, product=dense, act=np.tanh):
    """The outputs for data whose first axis is time."""
    i2h, h2h = (
        [params[f"{prefix}{source}_{kind}"].asnumpy() for kind in ("weight", "bias")]
        for source in ("i2h", "h2h")
    )
    h = c = np.zeros((data.shape[1], h2h[0].shape[1], *data.shape[3:]))
    outputs = []
    for x in data:
        h, c = step(product(x, *i2h), product(h, *h2h), h, c, act)
        outputs.append(h)
    return np.array(outputs)


def unrolled(cell):
    return cell.unroll(STEPS, DATA, layout="TNC", merge_outputs=True)[0]


@pytest.fixture
def data(rng):
    return rng.normal(size=(STEPS, 2, 3))


@pytest.mark.parametrize(
    "on_rows, on_images, step",
    [
        (rnn.RNNCell, rnn.ConvRNNCell, plain_step),
        (rnn.LSTMCell, rnn.ConvLSTMCell, lstm_step),
        (rnn.GRUCell, rnn.ConvGRUCell, gru_step),
    ],
)
def test_cells_follow_their_formulas(on_rows, on_images, step, data, rng):
    [y], params = evaluate(unrolled(on_rows(4, prefix="a_")), data, rng)
    assert_allclose(y, loop(step, data, params, "a_"), atol=1e-5)

    images = rng.normal(size=(STEPS, 2, 2, 4, 5))
    [y], params = evaluate(unrolled(on_images(images.shape[1:], 3, prefix="a_")), images, rng)
    assert_allclose(y, loop(step, images, params, "a_", convolved, leaky), atol=1e-4)

    moved = images.transpose(0, 1, 3, 4, 2)
    params = {n: x.transpose((0, 2, 3, 1)) if x.ndim == 4 else x for n, x in params.items()}
    cell = on_images(moved.shape[1:], 3, prefix="a_", conv_layout="NHWC")
    assert_allclose(
        evaluate(unrolled(cell), moved, rng, params)[0][0], y.transpose(0, 1, 3, 4, 2), atol=1e-4
    )


@pytest.mark.parametrize("merge", [True, False])
def test_a_stack_of_modified_cells_both_ways(merge, data, rng):
    stack = rnn.SequentialRNNCell()
    stack.add(rnn.ResidualCell(rnn.GRUCell(3)))
    stack.add(rnn.DropoutCell(0.5))
    stack.add(rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.ZoneoutCell(rnn.RNNCell(4), 0.5, 0.5)))
    outputs, _ = stack.unroll(STEPS, DATA, merge_outputs=merge)
    net = outputs if merge else sym.stack(*outputs, axis=1)
    [y], params = evaluate(net, data.swapaxes(0, 1), rng)
    x = data + loop(gru_step, data, params, "gru_")
    both = loop(lstm_step, x, params, "lstm_"), loop(plain_step, x[::-1], params, "rnn_")[::-1]
    assert_allclose(y.swapaxes(0, 1), np.dstack(both), atol=1e-5)


def test_stepping_a_stack_equals_unrolling_it(data, rng):
    stack = rnn.SequentialRNNCell()
    stack.add(rnn.LSTMCell(3))
    stack.add(rnn.ResidualCell(rnn.GRUCell(3)))
    states = stack.begin_state()
    for x in sym.split(DATA, STEPS, axis=0, squeeze_axis=True):
        output, states = stack(x, states)
    [stepped], params = evaluate(output, data, rng)
    assert_allclose(stepped, evaluate(unrolled(stack), data, rng, params)[0][0][-1], atol=1e-6)
    assert [x.name for x in stack.begin_state(func=sym.var)][-1] == "gru_begin_state_0"


def test_zoneout_keeps_the_last_output_as_often_as_asked(rng):
    data = rng.normal(size=(STEPS, 1000, 3))
    cell = rnn.ZoneoutCell(rnn.RNNCell(4), zoneout_outputs=0.3)
    [y], params = evaluate(unrolled(cell), data, rng, is_train=True)
    is_kept = y == np.vstack([0 * y[:1], y[:-1]])
    assert is_kept.mean() == pytest.approx(0.3, abs=0.03)
    assert_allclose(y[~is_kept], loop(plain_step, data, params, "rnn_")[~is_kept], atol=1e-5)


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("mode", ["rnn_relu", "rnn_tanh", "lstm", "gru"])
def test_a_fused_cell_and_its_stack_share_checkpoints(mode, bidirectional, data, rng, tmp_path):
    fused = rnn.FusedRNNCell(4, 2, mode, bidirectional, dropout=0.5)
    [y], params = evaluate(net := unrolled(fused), data, rng)
    rnn.do_rnn_checkpoint([fused], tmp_path / "net", period=2)(1, net, params, {})
    stack = fused.unfuse()
    _, loaded, _ = rnn.load_rnn_checkpoint(stack, tmp_path / "net", 2)
    assert_allclose(evaluate(unrolled(stack), data, rng, loaded)[0][0], y, atol=1e-5)

    rnn.save_rnn_checkpoint(stack, tmp_path / "net", 3, net, loaded, {})
    [(name, flat)] = rnn.load_rnn_checkpoint(fused, tmp_path / "net", 3)[1].items()
    assert_array_equal(flat.asnumpy(), params[name].asnumpy())


def initial(net, initializer, **shapes):
    module = mx.mod.Module(net, list(shapes), None)
    module.bind(list(shapes.items()))
    module.init_params(initializer)
    return {name: array.asnumpy() for name, array in module.get_params()[0].items()}


def test_forget_gates_start_open():
    shape, sevens = (STEPS, 2, 3), mx.init.Constant(7)
    params = initial(unrolled(rnn.LSTMCell(2, forget_bias=3)), sevens, data=shape)
    assert params["lstm_i2h_bias"].tolist() == [0, 0, 3, 3, 0, 0, 0, 0]
    params = initial(unrolled(rnn.FusedRNNCell(1, forget_bias=3)), sevens, data=shape)
    assert params["lstm_parameters"].tolist() == [7] * 16 + [0, 3, 0, 0] * 2


@pytest.mark.parametrize(
    "attrs, blocks, biases",
    [
        ({"mode": "gru"}, [(3, 20, 80), (3, 20, 20)], 120),
        ({"projection_size": 5, "peephole": True}, [(4, 20, 80), (4, 20, 5), (1, 5, 20)], 160),
        ({"input_projected": True}, [(4, 20, 20)], 80),
    ],
)
def test_a_module_scales_each_matrix_of_a_bare_rnn(attrs, blocks, biases):
    attrs = {"mode": "lstm", "state_size": 20, "num_layers": 1, "packed": True} | attrs
    net = sym.RNN(DATA, offsets=sym.var("offsets"), name="rnn", **attrs)
    flat = initial(net, mx.init.Xavier(factor_type="in"), data=(5, 80), offsets=(2,))[
        "rnn_parameters"
    ]
    *weights, rest = np.split(flat, np.cumsum(np.prod(blocks, axis=1)))
    for weight, (_, _, inputs) in zip(weights, blocks, strict=True):
        assert 0.8 < np.abs(weight).max() / np.sqrt(3 / inputs) <= 1
    assert_array_equal(rest, np.zeros(biases), strict=False)


def test_encode_sentences():
    encoded, vocab = rnn.encode_sentences([["a", "b"], [], ["b", "c"]], invalid_label=1)
    assert (encoded, vocab) == ([[0, 2], [], [2, 3]], {"\n": 1, "a": 0, "b": 2, "c": 3})
    assert rnn.encode_sentences(["dae"], vocab, unknown_token="?")[0] == [[4, 0, 4]]
    assert vocab["?"] == 4


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_buckets_hold_each_sentence_once_with_its_next_words(layout, caplog):
    sentences = [[1, 2], [3], [4, 5, 6], [7, 8, 9, 10], [1] * 6]
    batches = rnn.BucketSentenceIter(sentences, 2, [5, 2, 4], invalid_label=0, layout=layout)
    assert caplog.messages == ["Dropped 1 sentences of more than 5 words"]
    assert batches.provide_data == [("data", (2, 4) if layout == "NT" else (4, 2))]
    for _ in range(2):
        rows = []
        for batch in batches:
            assert batch.provide_label == [("softmax_label", batch.label[0].shape)]
            data, label = (x[0].asnumpy() for x in (batch.data, batch.label))
            data, label = (data, label) if layout == "NT" else (data.T, label.T)
            assert_array_equal(label, np.pad(data[:, 1:], [(0, 0), (0, 1)]))
            assert batch.bucket_key == data.shape[1]
            rows += data.tolist()
        assert sorted(rows) == [[1, 2], [3, 0], [4, 5, 6, 0], [7, 8, 9, 10]]
        batches.reset()
    assert rnn.BucketSentenceIter([*sentences, [2, 1]], 2).buckets == [2]


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda: rnn.RNNCell(2).unroll(3, [DATA]), ValueError, "length is 3, but there are 1"),
        (lambda: rnn.RNNCell(2).unroll(2, sym.Group([DATA] * 2)), ValueError, r"list\(inputs\)"),
        (lambda: rnn.RNNCell(2).unroll(2, DATA, layout="NC"), ValueError, "must have a T"),
        (lambda: rnn.FusedRNNCell(2)(DATA, []), NotImplementedError, "use unroll"),
        (lambda: rnn.FusedRNNCell(2, mode="rnn"), ValueError, "got 'rnn'"),
        (
            lambda: rnn.FusedRNNCell(2).unpack_weights({"lstm_parameters": nd.ones(41)}),
            ValueError,
            "take 32 numbers, and 8 for each input",
        ),
        (lambda: rnn.ConvRNNCell((1, 1, 4, 4), 2, (2, 3)), ValueError, "must be odd"),
        (lambda: rnn.encode_sentences(["a", "b"], {"a": 0}), ValueError, "sentence 1 has 'b'"),
        (lambda: rnn.BucketSentenceIter([[1, 2]], 2), ValueError, "none of the 1 sentences"),
        (lambda: mx.init.FusedRNN(None, 1, 1, "gru")("w", nd.ones(12)), ValueError, "an init"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def describe(net):
    inits = {name: a["__init__"] for name, a in net.attr_dict().items() if "__init__" in a}
    return [
        net.list_arguments(),
        net.list_outputs(),
        {n: inits.get(n) for n in net.list_arguments()},
    ]


@pytest.mark.peers
def test_names_and_results_are_those_of_mxnet_on_its_checkpoints(tmp_path):
    snippet = inspect.getsource(rnn_cells) + inspect.getsource(describe)
    snippet += """
import json
for i, (label, cell, net, shape) in enumerate(unrolled_cells(mx, 3)):
    executor = net.simple_bind(mx.cpu(), "null", data=shape)
    for array in executor.arg_arrays:
        array[:] = np.random.normal(0, 0.4, array.shape)
    mx.rnn.save_rnn_checkpoint(cell, str(prefix), i, None, executor.arg_dict, {})
    net.save(f"{prefix}{i}.json")
    out[label] = np.concatenate([y.asnumpy().ravel() for y in executor.forward()])
    out[label + " names"] = json.dumps(describe(net))
"""
    prefix = str(tmp_path / "net")
    theirs = run_in_peer("mxnet", snippet, prefix=prefix)
    for i, (label, cell, net, _) in enumerate(rnn_cells.unrolled_cells(mx, 3)):
        assert describe(net) == json.loads(str(theirs[label + " names"])), label
        arrays = cell.pack_weights(mx.model.load_params(prefix, i)[0])
        for graph in net, sym.load(f"{prefix}{i}.json"):
            ours = np.concatenate([y.asnumpy().ravel() for y in graph.eval(**arrays)])
            assert_allclose(ours, theirs[label], atol=1e-4, err_msg=label)
