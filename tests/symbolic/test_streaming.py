"""Sequences fed in chunks give what one whole call gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym

DATA, OFFSETS = sym.var("data"), sym.var("offsets")
WIDTH = 3
# The steps of three sequences in each chunk.
CHUNKS = np.array([[2, 0, 5], [1, 1, 0], [0, 0, 0], [4, 1, 1], [1, 3, 2]])
DEVICES = [mx.cpu(), pytest.param(mx.gpu(), marks=pytest.mark.gpu)]


def rnn(x=DATA, mode="lstm", **attrs):
    settings = {"state_size": 4, "num_layers": 2, "name": mode} | attrs
    return sym.RNN(x, offsets=OFFSETS, packed=True, mode=mode, **settings)


def context(x=DATA, **attrs):
    return sym.sequence_context(x, OFFSETS, name="context", **{"length": 4, "start": -3} | attrs)


def bound(net, ctx=None, shapes=None, **arguments):
    """With the same random weights each time."""
    shapes = shapes or {"data": (2, WIDTH), "offsets": (4,)}
    executor = net.simple_bind(ctx or mx.cpu(), **arguments, **shapes)
    rng = np.random.default_rng(1)
    for name, array in executor.arg_dict.items():
        if name not in shapes:
            array[:] = rng.normal(0, 0.5, array.shape)
    return executor


def run(executor, sequences, is_train=False):
    offsets = np.cumsum([0, *map(len, sequences)])
    outputs = executor.forward(is_train, data=np.vstack(sequences), offsets=offsets)
    return np.split(outputs[0].asnumpy(), offsets[1:-1])


def joined(chunks):
    return [np.vstack(parts) for parts in zip(*chunks, strict=True)]


@pytest.fixture
def chunks(rng):
    return [[rng.normal(size=(n, WIDTH)) for n in lengths] for lengths in CHUNKS]


PACKED = {
    "lstm": rnn,
    "projected": lambda: rnn(projection_size=2, peephole=True),
    "gru": lambda: rnn(mode="gru", state_outputs=True),
    "plain": lambda: rnn(mode="rnn_tanh"),
    "context": context,
    "learned padding": lambda: context(trainable_padding=True),
    "computed padding": lambda: context(trainable_padding=True, padding=sym.var("p").exp()),
    "distant context": lambda: context(length=2, start=-5, trainable_padding=True),
    "no context": lambda: context(length=1, start=0),
    "stack": lambda: rnn(context(rnn(), trainable_padding=True), mode="gru"),
}


@pytest.mark.parametrize("ctx", DEVICES, ids=str)
@pytest.mark.parametrize("make", PACKED.values(), ids=PACKED)
def test_chunks_give_the_output_of_one_call(make, ctx, chunks):
    executor = bound(net := make(), ctx)
    run(executor, chunks[0])  # Before a reset, it leaves nothing behind.
    whole = np.vstack(run(executor, joined(chunks)))
    for _ in range(2):
        executor.reset_state()
        parts = [run(executor, chunk) for chunk in chunks]
        assert_allclose(np.vstack(joined(parts)), whole, atol=1e-5)
    assert len(executor.outputs) == len(net)


@pytest.mark.parametrize("group2ctx", [None, {"other": mx.cpu(1)}], ids=["plain", "placed"])
def test_padded_chunks_start_from_zeros_whatever_state_is_bound(group2ctx, rng):
    with mx.AttrScope(ctx_group="other"):
        net = sym.RNN(DATA, state_size=4, num_layers=2, mode="lstm", name="lstm")
    data = rng.normal(size=(7, 2, WIDTH))
    executor = bound(net, shapes={"data": data.shape}, group2ctx=group2ctx)
    zeros = dict.fromkeys(["lstm_state", "lstm_state_cell"], np.zeros((2, 2, 4)))
    whole = bound(net, shapes={"data": data.shape}).forward(data=data, **zeros)[0].asnumpy()
    executor.reset_state()
    parts = [executor.forward(data=part)[0].asnumpy() for part in np.split(data, [1, 1, 5])]
    assert_allclose(np.vstack(parts), whole, atol=1e-6)


def test_a_module_streams_across_changes_of_shape(rng):
    net, _ = mx.rnn.FusedRNNCell(4).unroll(1, DATA, layout="NTC")
    module = mx.mod.Module(net, label_names=None)
    module.bind([("data", (2, 7, WIDTH))], for_training=False)
    module.init_params(mx.init.Xavier())
    data = rng.normal(size=(2, 7, WIDTH))
    whole = module.predict(data).asnumpy()
    module.reset_state()
    first = module.predict(data[:, :3]).asnumpy()
    state = module.get_state()
    for _ in range(2):
        assert_allclose(np.hstack([first, module.predict(data[:, 3:]).asnumpy()]), whole, atol=1e-6)
        module.set_state(state)


def test_the_state_is_the_last_values_in_graph_order(chunks):
    net = rnn(context(length=3, start=-2, trainable_padding=True), state_outputs=True)
    executor = bound(net)
    padding = executor.arg_dict["context_padding"].asnumpy()
    executor.reset_state()
    [history], [h, c] = executor.get_state()
    assert_array_equal(history.asnumpy(), [padding] * 3)
    assert_array_equal([h.asnumpy(), c.asnumpy()], np.zeros((2, 2, 3, 4)))

    run(executor, chunks[1])
    [history], states = executor.get_state()
    expected = [np.vstack([padding, rows])[-2:] for rows in chunks[1]]
    assert_allclose(history.asnumpy(), expected, atol=1e-6)
    assert_array_equal([x.asnumpy() for x in states], [x.asnumpy() for x in executor.outputs[1:]])


def test_a_snapshot_is_a_copy_that_any_executor_restores_many_times(chunks):
    executor, other = (bound(PACKED["stack"]()) for _ in range(2))
    executor.reset_state()
    run(executor, chunks[0])
    for array in executor.get_state()[0]:
        array[:] = np.nan
    snapshot = executor.get_state()
    first = np.vstack(run(executor, chunks[3]))
    assert np.isfinite(first).all()
    for runner in executor, executor, other:
        runner.set_state(snapshot)
        assert_array_equal(np.vstack(run(runner, chunks[3])), first)


def test_looking_at_the_state_does_not_start_a_stream(chunks):
    executor = bound(rnn())
    executor.get_state()
    with pytest.raises(ValueError, match="an entry for each"):
        executor.set_state([])
    assert_array_equal(*(np.vstack(run(executor, chunks[0])) for _ in range(2)))


def test_training_is_truncated_at_the_stored_state(chunks):
    """The oracle is a plain pass that is handed the state."""
    executor = bound(rnn(mode="gru"))
    executor.reset_state()
    run(executor, chunks[0], is_train=True)
    [[h]] = executor.get_state()
    run(executor, chunks[3], is_train=True)
    executor.reset_state()  # The pass keeps what it started from.

    plain = bound(rnn(mode="gru", use_state=True))
    plain.arg_dict["gru_state"][:] = h
    run(plain, chunks[3], is_train=True)
    plain.backward()
    for _ in range(2):
        executor.backward()
        for name in "data", "gru_parameters":
            gradients = executor.grad_dict[name].asnumpy(), plain.grad_dict[name].asnumpy()
            assert_allclose(*gradients, atol=1e-6)


def test_what_the_state_replaces_gets_no_gradient(chunks):
    net = rnn(context(trainable_padding=True), mode="gru", use_state=True)
    executor = bound(net)
    for is_streaming in False, True:
        run(executor, chunks[0], is_train=True)
        executor.backward()
        for name in "context_padding", "gru_state":
            assert executor.grad_dict[name].asnumpy().any() != is_streaming
        executor.reset_state()


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: rnn(bidirectional=True), "node 'lstm'.*bidirectional.*cannot stream"),
        (lambda: rnn(reverse=True), "node 'lstm'.*reverse.*cannot stream"),
        (lambda: context(start=-2), "node 'context'.*looks ahead"),
    ],
)
def test_what_needs_the_future_cannot_stream(make, message, chunks):
    executor = bound(make())
    with pytest.raises(mx.MXNetError, match=message):
        executor.reset_state()
    assert_array_equal(*(np.vstack(run(executor, chunks[0])) for _ in range(2)))


def test_refused_batches_and_snapshots_leave_the_stream_as_it_was(chunks):
    executor = bound(rnn())
    whole = run(executor, joined(chunks[:2]))
    executor.reset_state()
    first = run(executor, chunks[0])
    [[h, c]] = executor.get_state()
    with pytest.raises(mx.MXNetError, match=r"node 'lstm'.*fixed until reset_state"):
        run(executor, chunks[1][:2])
    for wrong in [[h]], [[h, c[:, :2]]], [[h, c], [h, c]], [h]:
        with pytest.raises(ValueError, match="'lstm'"):
            executor.set_state(wrong)
    second = run(executor, chunks[1])
    assert_allclose(np.vstack(joined([first, second])), np.vstack(whole), atol=1e-6)
    executor.reset_state()
    assert_allclose(run(executor, joined(chunks[:2])[:1])[0], whole[0], atol=1e-6)


def test_a_failed_pass_spoils_the_state_until_it_is_set(chunks):
    executor = bound(rnn())
    executor.reset_state()
    start = executor.get_state()
    right = np.vstack(run(executor, chunks[0]))
    executor.forward(offsets=nd.array([0, 5, 2, 7]))
    with pytest.raises(mx.MXNetError, match="sequence 1"):
        run(executor, chunks[0])
    executor.set_state(start)
    assert_array_equal(np.vstack(run(executor, chunks[0])), right)


def test_a_table_keeps_its_sparse_gradient():
    words = sym.Embedding(DATA, input_dim=50, output_dim=WIDTH, sparse_grad=True, name="words")
    executor = bound(rnn(words), shapes={"data": (1,), "offsets": (2,)})
    executor.reset_state()
    for ids in [7, 3, 7], [40]:
        executor.forward(True, data=np.array(ids), offsets=np.array([0, len(ids)]))
        executor.backward()
        assert executor.grad_dict["words_weight"].indices.asnumpy().tolist() == sorted(set(ids))
