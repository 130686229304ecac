"""What the table's rows do not show of `RNN`, `lstm_step` and `gru_step`."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym
from support.child import run_child
from support.operator_calls import call_imperative, call_symbolic, to_arrays
from support.peers import run_in_peer
from support.recurrent import Rnn

CELLS = {
    "rnn_tanh": {"mode": "rnn_tanh"},
    "lstm": {"mode": "lstm"},
    "peephole": {"mode": "lstm", "peephole": True},
    "projection": {"mode": "lstm", "projection_size": 19},
    "reset_after": {"mode": "gru"},
    "reset_before": {"mode": "gru", "gru_variant": "reset_before"},
}
each_cell = pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)


def offsets_of(lengths):
    return np.cumsum([0, *lengths], dtype=np.int32)


def draw(rng, attrs, data, sequences, scale=0.3, **given):
    """The inputs by name, in float64."""
    shapes = Rnn(**attrs).shapes(data, sequences)
    return {name: rng.uniform(-scale, scale, shape) for name, shape in shapes.items()} | given


def run(attrs, inputs):
    return call_imperative(mx, "RNN", attrs, list(inputs.values())).outputs


def assert_all_close(actual, expected, tolerance=1e-12):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, tolerance, tolerance)


def check_slopes(attrs, inputs, rng, train=False):
    """Compares the gradients with differences of the forward pass, along random directions."""

    def call(values, heads=None):
        mx.random.seed(1)
        return call_symbolic(mx, "RNN", attrs, list(values.values()), train, heads)

    def loss(values):
        return sum(np.sum(y * dy) for y, dy in zip(call(values).outputs, heads, strict=True))

    heads = [rng.uniform(-1, 1, y.shape) for y in call(inputs).outputs]
    for (name, x), gradient in zip(inputs.items(), call(inputs, heads).gradients, strict=True):
        if x.dtype.kind == "f":
            move = rng.uniform(-1e-6, 1e-6, x.shape)
            rise = loss(inputs | {name: x + move}) - loss(inputs | {name: x - move})
            assert np.sum(gradient * move) == pytest.approx(rise / 2, rel=1e-5), name


@pytest.mark.cpu
@each_cell
@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_batch_that_threads_share(cell, bidirectional, rng):
    """Its rows also take several tiles, and several stretches of a weight's gradient."""
    attrs = cell | {"state_size": 50, "num_layers": 1, "bidirectional": bidirectional}
    attrs |= {"packed": True, "use_state": True, "state_outputs": True}
    offsets = offsets_of([0, 40, *rng.integers(1, 20, 26)])
    inputs = draw(rng, attrs, (offsets[-1], 21), 28, offsets=offsets)
    assert offsets[-1] > 256
    assert_all_close(run(attrs, inputs), Rnn(**attrs)(*inputs.values()))
    check_slopes(attrs, inputs, rng)


@each_cell
def test_chunks_continue_from_the_last_states(cell, rng):
    attrs = cell | {"state_size": 5, "num_layers": 2, "packed": True, "state_outputs": True}
    lengths, cuts = np.array([4, 0, 6, 3]), np.array([4, 0, 2, 0])
    whole = draw(rng, attrs, (13, 3), 4, offsets=offsets_of(lengths))
    is_early = np.concatenate([np.arange(n) < cut for n, cut in zip(lengths, cuts, strict=True)])
    output, *last = run(attrs, whole)

    def chunk(rows, counts, *states):
        given = whole | {"data": whole["data"][rows], "offsets": offsets_of(counts)}
        named = dict(zip(given, to_arrays(mx, given.values()), strict=True))
        named |= zip(["state", "state_cell"], states, strict=False)
        y, *after = nd.RNN(**named, **attrs)
        assert_all_close([y.asnumpy()], [output[rows]])
        return after

    states = chunk(is_early, cuts)
    states = chunk(np.zeros(13, bool), [0] * 4, *states)
    states = chunk(~is_early, lengths - cuts, *states)
    assert_all_close([state.asnumpy() for state in states], last)


def test_padding_is_never_read_and_comes_out_as_zeros(rng):
    attrs = {"mode": "lstm", "state_size": 3, "num_layers": 2, "bidirectional": True}
    attrs |= {"use_sequence_length": True}
    lengths = np.array([2, 0, 3], np.int64)
    inputs = draw(rng, attrs, (4, 3, 2), 3, sequence_length=lengths)
    is_padding = np.arange(4)[:, None] >= lengths
    inputs["data"][is_padding] = np.nan
    head = np.where(is_padding[..., None], np.nan, np.ones(6))
    result = call_symbolic(mx, "RNN", attrs, list(inputs.values()), heads=[head])
    assert_all_close(result.outputs, Rnn(**attrs)(*inputs.values()))
    assert all(np.isfinite(gradient).all() for gradient in result.gradients)
    assert not result.gradients[0][is_padding].any()


def test_unrolled_steps_equal_the_layer(rng):
    def uniform(*shape):
        return nd.array(rng.uniform(-1, 1, shape), dtype="float64")

    def layer(x, weight, bias, *rest, **attrs):
        flat = nd.concat(weight.reshape(-1), bias, dim=0)
        return nd.RNN(x, flat, *rest, state_size=3, num_layers=1, input_projected=True, **attrs)

    x, weight, bias, holes = uniform(5, 2, 12), uniform(12, 3), uniform(12), uniform(1, 3, 3)
    h0, c0 = uniform(1, 2, 3), uniform(1, 2, 3)
    h, c = h0[0], c0[0]
    for t, expected in enumerate(layer(x, weight, bias, h0, c0, holes, mode="lstm", peephole=True)):
        gates = x[t] + nd.FullyConnected(h, weight, bias, num_hidden=12)
        h, c = nd.lstm_step(gates, c, holes[0], peephole=True)
        assert_all_close([h.asnumpy()], [expected.asnumpy()])

    x, weight, bias, h = x[:, :, :9], weight[:9], bias[:9], h0[0]
    for t, expected in enumerate(
        layer(x, weight, bias, h0, mode="gru", gru_variant="reset_before")
    ):
        h = nd.gru_step(x[t], h, weight, bias)
        assert_all_close([h.asnumpy()], [expected.asnumpy()])


def test_dropout_comes_between_layers_in_training_alone():
    """Each layer hands on its input, so the output is the product of the masks."""
    flat = nd.concat(*[nd.eye(40).reshape(-1), nd.zeros(1600)] * 3, nd.zeros(240), dim=0)

    def output(p, is_train):
        with mx.autograd.train_mode() if is_train else mx.autograd.predict_mode():
            arrays = nd.ones((5, 10, 40)), flat, nd.zeros((3, 10, 40))
            return nd.RNN(*arrays, mode="rnn_relu", state_size=40, num_layers=3, p=p).asnumpy()

    dropped = output(0.5, True)
    assert set(dropped.ravel()) == {0, 4}
    assert dropped.mean() == pytest.approx(1, abs=0.2)
    assert (dropped[0] != dropped[1]).any()
    assert (output(0.5, False) == 1).all()
    assert (output(1, True) == 0).all()


@pytest.mark.parametrize("train", [False, True])
def test_the_gradient_follows_the_dropout_masks(train, rng):
    attrs = {"mode": "gru", "state_size": 4, "num_layers": 3, "bidirectional": True, "p": 0.4}
    attrs |= {"packed": True}
    check_slopes(attrs, draw(rng, attrs, (7, 3), 2, 0.8, offsets=offsets_of([2, 5])), rng, train)


@pytest.mark.parametrize("clips_nan, expected", [(False, np.nan), (True, -0.5)])
def test_clipping_may_stop_nan(clips_nan, expected):
    _, _, cell = nd.RNN(
        nd.zeros((1, 1, 1)),
        nd.zeros(16),
        nd.zeros((1, 1, 1)),
        nd.full((1, 1, 1), np.nan),
        mode="lstm",
        state_size=1,
        num_layers=1,
        state_outputs=True,
        lstm_state_clip_min=-0.5,
        lstm_state_clip_max=2,
        lstm_state_clip_nan=clips_nan,
    )
    assert_array_equal(cell.asnumpy().ravel(), [expected])


@pytest.mark.cpu
@each_cell
def test_ten_thousand_steps_stay_finite_and_fade_to_zero_without_subnormals(cell, rng):
    attrs = cell | {"state_size": 8, "num_layers": 2}
    inputs = [x.astype(np.float32) for x in draw(rng, attrs, (10_000, 1, 4), 1).values()]
    head = np.zeros((10_000, 1, Rnn(**attrs).width), np.float32)
    head[-1] = 1
    result = call_symbolic(mx, "RNN", attrs, inputs, heads=[head])
    assert all(np.isfinite(x).all() for x in result.outputs + result.gradients)
    dx = np.abs(result.gradients[0])
    assert dx[-1].all()
    assert not dx[:5000].any()
    assert dx[dx > 0].min() >= np.finfo(np.float32).tiny


def test_a_batch_of_no_sequences_has_a_gradient_of_zeros(rng):
    attrs = {"mode": "lstm", "state_size": 3, "num_layers": 2}
    for more, data in [({}, (4, 0, 2)), ({"packed": True}, (0, 2))]:
        inputs = draw(rng, attrs | more, data, 0)
        if more:
            inputs["offsets"] = offsets_of([])
        head = np.zeros((*data[:-1], 3))
        result = call_symbolic(mx, "RNN", attrs | more, list(inputs.values()), heads=[head])
        assert result.outputs[0].shape == head.shape
        assert not result.gradients[1].any()


def test_a_packed_symbol_has_states_only_if_it_is_given_one():
    attrs = {"mode": "lstm", "state_size": 3, "num_layers": 2, "packed": True, "name": "r"}
    x, offsets = sym.var("x"), sym.var("offsets")
    fresh = sym.RNN(x, offsets=offsets, peephole=True, **attrs)
    assert fresh.list_arguments() == ["x", "r_parameters", "offsets", "r_peepholes"]
    carried = sym.RNN(x, state=sym.var("h"), offsets=offsets, state_outputs=True, **attrs)
    carried = sym.load_json(carried.tojson())
    assert carried.list_arguments() == ["x", "r_parameters", "h", "r_state_cell", "offsets"]
    assert carried.list_outputs() == ["r_output", "r_state_output", "r_statecell_output"]
    arguments, outputs, _ = carried.infer_shape(x=(9, 4), offsets=(6,))
    assert arguments == [(9, 4), (204,), (2, 5, 3), (2, 5, 3), (6,)]
    assert outputs == [(9, 3), (2, 5, 3), (2, 5, 3)]
    by_position = sym.RNN(x, *map(sym.var, "whc"), offsets, **attrs)
    assert by_position.list_arguments() == ["x", "w", "h", "c", "offsets"]


def test_attributes_keep_mxnets_positions():
    x, flat, state = nd.ones((2, 1, 3)), nd.ones(28) / 10, nd.zeros((2, 1, 2))
    assert nd.RNN(x, flat, state, None, None, 2, 1, True, "rnn_tanh").shape == (2, 1, 4)


def test_input_weights_of_unknown_width_are_inferred_through_their_concatenation():
    shapes = [(12, 0), (12, 4), (12, 0), (12, 4), *[(12,)] * 4]
    parts = [sym.var(f"w{i}", shape=shape).reshape(-1) for i, shape in enumerate(shapes)]
    flat = sym._internal._rnn_param_concat(*parts, dim=0)
    net = sym.RNN(sym.var("x"), flat, mode="gru", state_size=4, num_layers=1, bidirectional=True)
    assert net.infer_shape(x=(5, 2, 7))[0][1:4] == [(12, 7), (12, 4), (12, 7)]


def test_a_steps_state_follows_from_its_other_inputs():
    lstm = sym.lstm_step(sym.var("x"), peephole=True, name="s")
    assert lstm.list_outputs() == ["s_h", "s_c"]
    assert lstm.infer_shape(x=(2, 12))[0] == [(2, 12), (2, 3), (3, 3)]
    assert sym.gru_step(sym.var("x")).infer_shape(x=(2, 12))[0] == [(2, 12), (2, 4), (12, 4), (12,)]


GRU = {"mode": "gru", "state_size": 2, "num_layers": 1}
LSTM = GRU | {"mode": "lstm"}
PADDED = [(4, 3, 1), (30,), (1, 3, 2)]
MISTAKES = [  # input shapes or values, attributes, part of the message
    ([(4, 1), (30,), (1, 3, 2)], GRU, "data must be (steps, sequences, features)"),
    ([(4, 3, 1), (29,), (1, 3, 2)], GRU, "'parameters' must have shape (30,), got (29,)"),
    ([(4, 3, 1), (30,), (1, 2, 2)], GRU, "'state' must have shape (1, 3, 2)"),
    ([(4, 3, 1), (18,), (1, 3, 2)], GRU | {"input_projected": True}, "must have shape (?, ?, 6)"),
    ([*PADDED, [1, 5, 2]], GRU | {"use_sequence_length": True}, "sequence 1 has length 5"),
    ([*PADDED, [1, 2, -1]], GRU | {"use_sequence_length": True}, "sequence 2 has length -1"),
    ([(4, 1), (30,), [0, 3, 2, 4]], GRU | {"packed": True}, "sequence 1 runs from 3 back to 2"),
    ([(4, 1), (30,), [0, 1, 3]], GRU | {"packed": True}, "sequence 1, ends at 3"),
    ([(4, 1), (30,), (1, 3, 2), [0, 4]], GRU | {"packed": True}, "must have shape (1, 1, 2)"),
    (PADDED, GRU | {"packed": True, "use_sequence_length": True}, "cannot use_sequence_length"),
    (PADDED, GRU | {"reverse": True, "bidirectional": True}, "reverse needs one direction"),
    (PADDED, GRU | {"input_projected": True, "num_layers": 2}, "needs one layer"),
    (PADDED, GRU | {"peephole": True}, "peephole needs mode lstm"),
    (PADDED, GRU | {"projection_size": 1}, "projection_size needs mode lstm"),
    (PADDED, GRU | {"act": "gelu"}, "sigmoid, tanh, relu, linear, got gelu"),
    (PADDED, GRU | {"p": 1.5}, "p must be from 0 to 1"),
    (PADDED, LSTM | {"gru_variant": "reset_before"}, "gru_variant needs mode gru"),
    (PADDED, LSTM | {"lstm_state_clip_max": 1}, "must be given together"),
    (PADDED, LSTM | {"lstm_state_clip_min": 2, "lstm_state_clip_max": 1}, "got 2 and 1"),
]


@pytest.mark.parametrize("inputs, attrs, message", MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_named(inputs, attrs, message):
    arrays = [nd.ones(x) if isinstance(x, tuple) else nd.array(x) for x in inputs]
    with pytest.raises(mx.MXNetError, match=r"\[RNN\]") as raised:
        nd.RNN(*arrays, **attrs).wait_to_read()
    assert message in str(raised.value)


@pytest.mark.cpu
def test_every_bit_is_the_same_however_threads_cut_the_work():
    code = """
        import zlib
        mx.random.seed(0)
        sizes = {"state_size": 160, "num_layers": 1}
        for mode, gates, batch, ways in [("lstm", 4, 40, 1), ("gru", 3, 30, 2), ("lstm", 4, 4, 1)]:
            shapes = (6, batch, 9), ways * gates * 160 * 171, *[(ways, batch, 160)] * (gates - 2)
            inputs = [mx.nd.random.uniform(-0.1, 0.1, shape) for shape in shapes]
            for x in inputs:
                x.attach_grad()
            with mx.autograd.record():
                y = mx.nd.RNN(*inputs, mode=mode, bidirectional=ways - 1, **sizes)
            y.backward(y)
            print([zlib.crc32(x.asnumpy().tobytes()) for x in [y, *(x.grad for x in inputs)]])
    """
    assert len({run_child(code, PLAIT_NUM_THREADS=count) for count in (1, 2, 16)}) == 1


@pytest.mark.peers
def test_a_projection_matches_mxnet(rng):
    attrs = LSTM | {"state_size": 5, "num_layers": 2, "projection_size": 3}
    attrs |= {"bidirectional": True, "state_outputs": True}
    inputs = {k: x.astype(np.float32) for k, x in draw(rng, attrs, (4, 3, 2), 3, 1).items()}
    code = f"""
        arrays = map(mx.nd.array, [data, parameters, state, state_cell])
        out.update(zip("yhc", mx.nd.RNN(*arrays, **{attrs})))
    """
    assert_all_close(run(attrs, inputs), run_in_peer("mxnet", code, **inputs).values(), 1e-5)


@pytest.mark.peers
def test_packed_sequences_and_their_gradients_match_pytorch(rng):
    cells = [LSTM, LSTM | {"projection_size": 3}, GRU, GRU | {"mode": "rnn_tanh"}]
    shared = {"state_size": 5, "num_layers": 2, "bidirectional": True, "packed": True}
    lengths, sent, ours = [3, 6, 1, 6], {}, []
    for i, attrs in enumerate(cell | shared for cell in cells):
        inputs = draw(rng, attrs, (16, 4), 4, 0.6, offsets=offsets_of(lengths))
        head = rng.uniform(-1, 1, (16, 2 * Rnn(**attrs).width))
        sent |= {f"x{i}": inputs["data"], f"flat{i}": inputs["parameters"], f"dy{i}": head}
        result = call_symbolic(mx, "RNN", attrs, list(inputs.values()), heads=[head])
        ours.append([*result.outputs, *result.gradients[:2]])
    code = f"""
        from torch import nn
        layers = [(nn.LSTM, {{}}), (nn.LSTM, {{"proj_size": 3}}), (nn.GRU, {{}}), (nn.RNN, {{}})]
        for i, (kind, more) in enumerate(layers):
            layer = kind(4, 5, 2, bidirectional=True, dtype=torch.float64, **more)
            named = sorted(layer.named_parameters(), key=lambda pair: "bias" in pair[0])
            weights = [weight for _, weight in named]
            x, flat, dy = (torch.tensor(globals()[name + str(i)]) for name in ("x", "flat", "dy"))
            with torch.no_grad():
                for weight, part in zip(weights, flat.split([w.numel() for w in weights])):
                    weight.copy_(part.view_as(weight))
            packed = nn.utils.rnn.pack_sequence(x.requires_grad_().split({lengths}), False)
            y = torch.cat(nn.utils.rnn.unpack_sequence(layer(packed)[0]))
            y.backward(dy)
            d_flat = torch.cat([weight.grad.ravel() for weight in weights])
            out.update({{f"y{{i}}": y.detach(), f"dx{{i}}": x.grad, f"d_flat{{i}}": d_flat}})
    """
    assert_all_close(itertools.chain(*ours), run_in_peer("torch", code, **sent).values(), 1e-10)


def test_offsets_do_not_follow_16_bit_data():
    """In float16 the boundary 2049 would be 2048, and the offsets would still pass their check."""
    cell = {"mode": "rnn_relu", "state_size": 1, "num_layers": 1, "input_projected": True}
    net = sym.RNN(sym.var("x"), sym.var("w"), offsets=sym.var("o"), packed=True, **cell)
    executor = net.simple_bind(mx.cpu(), "null", {"x": "float16"}, x=(2052, 1), o=(3,))
    x = np.zeros((2052, 1))
    x[0] = 1  # The state holds it to the end of the first sequence.
    (y,) = executor.forward(x=x, w=np.array([1, 0]), o=np.array([0, 2049, 2052]))
    assert y.asnumpy()[2047:, 0].tolist() == [1, 1, 0, 0, 0]
