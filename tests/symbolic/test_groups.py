"""Graphs that hold a step, in the rest of Plait. Their values are tested in tests/operator."""

import numpy as np
import pytest

import plait as mx
from plait import nd, sym
from plait.sequence import Memory
from support.child import run_child
from support.groups import dense, offsets_of, on_device
from support.peers import run_in_peer

H = 8


def cell(x, h):
    h = sym.tanh(dense(x, "i2h_weight", H) + dense(h, "h2h_weight", H))
    return h, h


def test_a_module_learns_and_is_saved(rng, tmp_path):
    """The class of a sequence is its first row's, which only a memory can bring to its end."""
    offsets = sym.var("offsets")
    states = sym.recurrent_group(cell, (sym.var("data"), offsets), memories=Memory(H))
    scores = sym.FullyConnected(sym.SequenceLast(states, offsets, packed=True), num_hidden=2)
    module = mx.mod.Module(sym.SoftmaxOutput(scores, name="softmax"), ["data", "offsets"])

    def batch():
        sequences = [rng.choice([-1, 1], (n, 1)) for n in rng.integers(1, 4, 32)]
        labels = nd.array([rows[0, 0] > 0 for rows in sequences])
        return mx.io.DataBatch(list(mx.sequence.pack(sequences, dtype="float32")), [labels])

    mx.random.seed(0)
    shapes = [("data", (64, 1)), ("offsets", (33,))]
    module.bind(shapes, [("softmax_label", (32,))])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer="adam", optimizer_params={"learning_rate": 0.05})
    for _ in range(150):
        module.forward_backward(batch())
        module.update()
    module.save_checkpoint(str(tmp_path / "net"), 1)

    loaded = mx.mod.Module.load(str(tmp_path / "net"), 1, data_names=["data", "offsets"])
    loaded.bind(shapes, for_training=False)
    held_out = batch()
    loaded.forward(held_out)
    assert (loaded.get_outputs()[0].argmax(axis=1) == held_out.label[0]).asnumpy().all()


def test_sparse_arrays_and_gradients_go_through_dense_ones():
    def step(ids, scale):
        return sym.Embedding(ids, sym.var("table"), 4, 2, sparse_grad=True) * scale, []

    table, offsets = nd.ones((4, 2)), nd.array([0, 2, 3])
    table.attach_grad(stype="row_sparse")
    scale = nd.array([[0, 2], [3, 0], [5, 0]]).tostype("csr")
    with mx.autograd.record():
        inputs = [(nd.array([1, 3, 1]), offsets), (scale, offsets)]
        nd.recurrent_group(step, inputs, params={"table": table}).backward()
    assert table.grad.asnumpy().tolist() == [[0, 0], [5, 2], [0, 0], [3, 0]]


@pytest.mark.parametrize("mirror", ["0", "1"])
def test_a_repeated_forward_pass_draws_the_same_numbers(mirror, monkeypatch):
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", mirror)
    inputs = sym.var("x") * 1, sym.var("o")
    net = sym.recurrent_group(lambda x: (sym.Dropout(x), []), inputs) * 1
    executor = net.simple_bind(mx.cpu(), x=(6, 50), o=(3,))
    (y,) = executor.forward(is_train=True, x=np.ones((6, 50)), o=np.array([0, 4, 6]))
    for _ in range(2):
        executor.backward()
        np.testing.assert_array_equal(executor.grad_dict["x"].asnumpy(), y.asnumpy())


PROGRAM = """
    import hashlib
    from plait import nd, sym

    def step(x, h):
        h = sym.tanh(sym.FullyConnected(sym.concat(x, h), sym.var("w"), None, 128, True))
        return sym.Dropout(h), h

    def decode(token, h):
        return sym.softmax(step(sym.one_hot(token, 128), h)[1]), h

    mx.random.seed(1)
    mx.profiler.set_config(profile_all=True, aggregate_stats=True)
    mx.profiler.set_state("run")
    x, w = nd.random.normal(shape=(800, 128)), nd.random.normal(0, 0.1, (128, 256))
    w.attach_grad()
    with mx.autograd.record():
        inputs = x, nd.arange(0, 801, 4)
        y = nd.recurrent_group(step, inputs, None, mx.sequence.Memory(128), params={"w": w})
    y.backward()
    options = {"beam_size": 2, "max_length": 3, "params": {"w": w}}
    found = nd.generate(decode, None, x[:9], 0, 1, stop=lambda *_: False, **options)
    print(hashlib.sha1(b"".join(a.asnumpy().tobytes() for a in [y, w.grad, *found])).hexdigest())
    mx.profiler.set_state("stop")
    assert "_recurrent_group_grad" in mx.profiler.dumps()
    nd.generate(decode, None, x[:9], 0, 1, stop=lambda *_: False, **options)  # Exit meets this.
"""


def test_the_bits_depend_on_neither_threads_nor_engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = [{"PLAIT_NUM_THREADS": n} for n in "13"] + [{"MXNET_ENGINE_TYPE": "NaiveEngine"}]
    assert len({run_child(PROGRAM, **setting) for setting in settings}) == 1


@pytest.mark.peers
def test_gradients_match_a_loop_under_pytorch(rng):
    shapes = {"x": (9, 3), "boot": (4, H), "i2h_weight": (H, 3), "h2h_weight": (H, H)}
    arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    head, lengths = rng.normal(size=(9, H)), [3, 0, 5, 1]
    snippet = """
        leaves = [torch.tensor(a, requires_grad=True) for a in (x, boot, i2h_weight, h2h_weight)]
        x, boot, w, u = leaves
        states = []
        for rows, h in zip(x.split(lengths.tolist()), boot):
            for row in rows:
                h = torch.tanh(w @ row + u @ h)
                states.append(h)
        torch.stack(states).backward(torch.tensor(head))
        out.update({str(i): leaf.grad.numpy() for i, leaf in enumerate(leaves)})
    """
    expected = run_in_peer("torch", snippet, head=head, lengths=lengths, **arrays)

    v = on_device(arrays)
    for leaf in v.values():
        leaf.attach_grad()
    with mx.autograd.record():
        inputs = v["x"], nd.array(offsets_of(lengths))
        states = nd.recurrent_group(cell, inputs, memories=v["boot"], params=v)
    states.backward(nd.array(head, dtype="float64"))
    for leaf, wanted in zip(v.values(), expected.values(), strict=True):
        np.testing.assert_allclose(leaf.grad.asnumpy(), wanted, 1e-9, 1e-12)


def gru(data, offsets):
    options = {"packed": True, "mode": "gru", "state_size": 16, "num_layers": 1, "name": "gru"}
    return sym.RNN(data, offsets=offsets, **options)


def nested_gru():
    inputs = sym.var("data"), sym.var("offsets"), sym.var("sub_offsets")
    return sym.recurrent_group(lambda words: (gru(*words), []), inputs)


def search_with_a_hook():
    offsets = sym.var("sub_offsets")
    source = sym.sequence_pool(gru(sym.var("data"), sym.var("offsets")), offsets)
    return sym.generate(lambda _, x: (sym.softmax(x), []), source, None, 0, 1, stop=lambda *_: 0)


@pytest.mark.parametrize("make", [nested_gru, search_with_a_hook])
def test_an_rnn_in_or_beside_a_step_starts_a_matrix_at_a_time(make, capsys):
    """Xavier's bound for a matrix of 16 by 16 is sqrt(3 / 16), and each bias starts at zero."""
    shapes = {"data": (4, 16), "offsets": (2,), "sub_offsets": (3,)}
    module = mx.mod.Module(make(), list(shapes), None)
    module.bind(list(shapes.items()))
    module.init_params(mx.init.Xavier())
    weights, biases = np.split(module.get_params()[0]["gru_parameters"].asnumpy(), [6 * 16 * 16])
    assert np.abs(weights).max() == pytest.approx(np.sqrt(3 / 16), rel=0.02)
    assert biases.tolist() == [0] * 6 * 16

    mx.viz.print_summary(module.symbol, shapes)
    assert f"Total params: {6 * 16 * 17}\n" in capsys.readouterr().out
