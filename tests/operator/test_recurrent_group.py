"""`recurrent_group` against NumPy loops over one sequence at a time."""

import numpy as np
import pytest

import plait as mx
from plait import nd, sym
from plait.sequence import Memory
from support.groups import check, dense, offsets_of, on_device, softmax, split, symbol_of

LENGTHS = [2, 4, 0, 1, 4]
OFFSETS = offsets_of(LENGTHS)
B, T, D, H = len(LENGTHS), sum(LENGTHS), 3, 4

# Three sequences, of two, three and one sub-sequences.
SUB_OFFSETS = offsets_of([2, 1, 3, 1, 2, 2])
OUTER = offsets_of([2, 3, 1])
NESTED = SUB_OFFSETS[OUTER]

BOTH_WAYS = pytest.mark.parametrize("reverse", [False, True])


@pytest.fixture
def draw(rng):
    return lambda *shape: rng.uniform(-1, 1, shape)


@pytest.fixture
def plain(draw):
    return {"x": draw(T, D), "o": OFFSETS, "w": draw(H, D), "u": draw(H, H)}


def elman(x, h):
    h = sym.tanh(dense(x, "w", H) + dense(h, "u", H))
    return h, h


def elman_loop(v, rows, h, reverse=False):
    states = np.zeros((len(rows), H))
    for t in range(len(rows))[:: -1 if reverse else 1]:
        states[t] = h = np.tanh(v.w @ rows[t] + v.u @ h)
    return states


def elman_batch(v, boot=lambda b: np.zeros(H), reverse=False):
    loops = [elman_loop(v, rows, boot(b), reverse) for b, rows in enumerate(split(v.x, v.o))]
    return np.concatenate([np.zeros((0, H)), *loops])


def run(build, **arrays):
    values = on_device(arrays)
    return symbol_of(build, arrays).eval(**values)[0].asnumpy()


@BOTH_WAYS
@pytest.mark.parametrize("lengths", [LENGTHS, [3], [0, 0], []], ids=str)
def test_a_memory_of_zeros(lengths, reverse, plain, draw):
    check(
        lambda f, v: f.group(elman, (v.x, v.o), memories=Memory(H), reverse=reverse),
        lambda v: elman_batch(v, reverse=reverse),
        **plain | {"x": draw(sum(lengths), D), "o": offsets_of(lengths)},
    )


def test_a_memory_that_boots_from_an_array(plain, draw):
    check(
        lambda f, v: f.group(elman, (v.x, v.o), memories=v.boot),
        lambda v: elman_batch(v, lambda b: v.boot[b]),
        **plain,
        boot=draw(B, H),
    )


@pytest.mark.parametrize(("act", "formula"), [("linear", np.positive), ("tanh", np.tanh)])
def test_a_memory_that_boots_from_a_learned_vector(act, formula, plain, draw):
    check(
        lambda f, v: f.group(elman, (v.x, v.o), memories=Memory(bias=v.b, act=act)),
        lambda v: elman_batch(v, lambda b: formula(v.b)),
        **plain,
        b=draw(H),
    )


def test_a_memory_that_boots_from_an_id(draw, rng):
    def step(word, previous):
        table = sym.var("table")
        pair = [sym.Embedding(ids, table, 6, H, dtype="float64") for ids in (word, previous)]
        return [pair[0] * pair[1], previous], word

    def loop(v):
        previous = np.concatenate([[5, *ids][:-1] for ids in split(v.ids, v.o)]).astype(np.int32)
        return [v.table[v.ids] * v.table[previous], previous]

    ids = rng.integers(5, size=T, dtype=np.int32)
    build = lambda f, v: f.group(step, (v.ids, v.o), memories=Memory(id=5))  # noqa: E731
    check(build, loop, ids=ids, o=OFFSETS, table=draw(6, H))


@BOTH_WAYS
def test_work_before_and_after_the_loop_with_a_shared_weight(reverse, plain, draw):
    def step(x, scale, h):
        u = sym.var("u")
        layer = lambda x: sym.FullyConnected(x, u, num_hidden=H, no_bias=True)  # noqa: E731
        h = sym.tanh(layer(sym.sigmoid(dense(x, "w", H)) * 2) + layer(h))
        return [sym.softmax(sym.dot(sym.broadcast_mul(h, scale), u.transpose())), x], h

    def loop(v):
        outputs = np.zeros((T, H))
        for rows in split(np.arange(T), v.o):
            h = np.zeros(H)
            for row in rows[:: -1 if reverse else 1]:
                h = np.tanh(v.u @ (2 / (1 + np.exp(-v.w @ v.x[row]))) + v.u @ h)
                outputs[row] = softmax(v.u @ (h * v.scale[row]))
        return [outputs, v.x]

    check(
        lambda f, v: f.group(step, [(v.x, v.o), (v.scale, v.o)], None, Memory(H), reverse),
        loop,
        **plain,
        scale=draw(T, 1),
    )


@pytest.mark.parametrize(
    ("mix", "formula"),
    [
        (lambda x: sym.softmax(x, axis=0), lambda x: softmax(x.T).T),
        (lambda x: sym.cumsum(x, axis=0), lambda x: np.cumsum(x, axis=0)),
        (lambda x: sym.broadcast_sub(x, x.mean(0, keepdims=True)), lambda x: x - x.mean(0)),
    ],
    ids=["softmax", "cumsum", "mean"],
)
def test_work_across_rows_sees_one_step_with_the_longest_sequences_first(mix, formula, draw):
    def loop(v):
        outputs = np.zeros((T, D))
        for rows in [2, 7, 0, 6], [3, 8, 1], [4, 9], [5, 10]:
            outputs[rows] = formula(v.x[rows])
        return outputs

    check(lambda f, v: f.group(lambda x: (mix(x), []), (v.x, v.o)), loop, x=draw(T, D), o=OFFSETS)


@BOTH_WAYS
def test_attention_over_static_sequences_with_static_rows(reverse, plain, draw):
    def step(x, source, gain, h):
        states, offsets = source
        scores = (states * sym.sequence_expand(h, offsets, states)).sum(axis=1, keepdims=True)
        weighted = sym.broadcast_mul(states, sym.sequence_softmax(scores, offsets))
        context = sym.sequence_pool(weighted, offsets, pool_type="sum")
        h = sym.tanh(dense(x, "w", H) + dense(context * gain, "u", H))
        return h, h

    def loop(v):
        outputs = np.zeros((T, H))
        for b, rows in enumerate(split(np.arange(T), v.o)):
            states, h = split(v.s, v.so)[b], np.zeros(H)
            for row in rows[:: -1 if reverse else 1]:
                context = softmax(states @ h) @ states if len(states) else np.zeros(H)
                outputs[row] = h = np.tanh(v.w @ v.x[row] + v.u @ (context * v.gain[b]))
        return outputs

    check(
        lambda f, v: f.group(step, (v.x, v.o), [(v.s, v.so), v.gain], Memory(H), reverse),
        loop,
        **plain,
        s=draw(9, H),
        so=offsets_of([3, 1, 2, 0, 3]),
        gain=draw(B, H),
    )


def test_a_sequence_memory_that_grows(draw):
    def step(x, history):
        one_each = sym.contrib.arange_like(history[1])
        data, offsets = sym.sequence_concat(history[0] * 0.5, history[1], x, one_each)
        return sym.sequence_pool(sym.tanh(data), offsets, pool_type="sum"), (data, offsets)

    def loop(v):
        outputs = []
        for rows, history in zip(split(v.x, v.o), split(v.s, v.so), strict=True):
            for row in rows:
                history = np.vstack([history * 0.5, row])
                outputs.append(np.tanh(history).sum(axis=0))
        return np.array(outputs)

    check(
        lambda f, v: f.group(step, (v.x, v.o), memories=(v.s, v.so)),
        loop,
        x=draw(T, D),
        o=OFFSETS,
        s=draw(6, D),
        so=offsets_of([1, 0, 2, 2, 1]),
    )


@BOTH_WAYS
def test_a_nested_group_that_hands_its_state_on_equals_the_flat_one(reverse, plain):
    def outer(part, h):
        states = sym.recurrent_group(elman, part, memories=h, reverse=reverse)
        return states, sym.SequenceLast(states, part[1], packed=True, select_first=reverse)

    check(
        lambda f, v: f.group(outer, (v.x, v.o, v.sub), memories=Memory(H), reverse=reverse),
        lambda v: elman_batch(v, reverse=reverse),
        **plain | {"o": NESTED},
        sub=SUB_OFFSETS,
    )


@BOTH_WAYS
def test_nested_inputs_of_unlike_lengths_and_a_sequence_memory(reverse, draw):
    other = offsets_of([1, 3, 1, 1, 2, 4])

    def step(a, b, previous):
        summary = sym.sequence_pool(*a, pool_type="sum") + sym.sequence_pool(*previous, "avg")
        y = sym.tanh(b[0] * sym.sequence_expand(dense(summary, "w", D), b[1], b[0]))
        return y, (y, b[1])

    def loop(v):
        a, b, outputs = split(v.a, v.asub), split(v.b, v.bsub), {}
        for parts, y in zip(split(np.arange(6), OUTER), split(v.s, v.so), strict=True):
            for i in parts[:: -1 if reverse else 1]:
                outputs[i] = y = np.tanh(b[i] * (v.w @ (a[i].sum(axis=0) + y.mean(axis=0))))
        return np.concatenate([outputs[i] for i in range(6)])

    def build(f, v):
        inputs = [(v.a, v.ao, v.asub), (v.b, v.bo, v.bsub)]
        return f.group(step, inputs, memories=(v.s, v.so), reverse=reverse, target_input=1)

    first = {"a": draw(T, D), "ao": NESTED, "asub": SUB_OFFSETS}
    second = {"b": draw(12, D), "bo": other[OUTER], "bsub": other}
    check(build, loop, **first, **second, s=draw(4, D), so=offsets_of([1, 2, 1]), w=draw(D, D))


def test_an_output_with_offsets_of_its_own_becomes_sub_sequences(draw):
    def step(part):
        return tuple(sym.sequence_concat(*part, sym.exp(part[0]), part[1])), []

    def loop(v):
        doubled = [np.vstack([rows, np.exp(rows)]) for rows in split(v.x, v.sub)]
        return [np.concatenate(doubled), 2 * v.o, 2 * v.sub]

    build = lambda f, v: f.group(step, (v.x, v.o, v.sub), reverse=True)  # noqa: E731
    check(build, loop, x=draw(T, D), o=NESTED, sub=SUB_OFFSETS)


def test_a_step_that_needs_lengths_which_are_multiples_of_some_number(draw):
    def step(part):
        rows, offsets = sym.sequence_reshape(*part, 11)
        return sym.sequence_reshape(dense(rows, "w", 11), offsets, 1)[0], []

    check(
        lambda f, v: f.group(step, (v.x, v.o, v.sub)),
        lambda v: (v.x.reshape(-1, 11) @ v.w.T).reshape(-1, 1),
        x=draw(11 * T, 1),
        o=11 * NESTED,
        sub=11 * SUB_OFFSETS,
        w=draw(11, 11),
    )


def test_a_step_whose_shapes_depend_on_values(plain):
    def step(x, h):
        kept = sym.contrib.boolean_mask(x, x.sum(axis=1) > 0).sum(axis=0, keepdims=True)
        return elman(sym.broadcast_add(x, kept), h)

    def loop(v):
        x = v.x.copy()
        for rows in [2, 7, 0, 6], [3, 8, 1], [4, 9], [5, 10]:
            x[rows] += v.x[rows][v.x[rows].sum(axis=1) > 0].sum(axis=0)
        return np.concatenate([elman_loop(v, rows, np.zeros(H)) for rows in split(x, v.o)])

    check(lambda f, v: f.group(step, (v.x, v.o), memories=Memory(H)), loop, **plain)


class Tanh(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.saved = nd.tanh(in_data[0])
        self.assign(out_data[0], req[0], self.saved)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * (1 - self.saved**2))


@mx.operator.register("group_tanh")
class TanhProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Tanh()


def test_a_python_operator_that_keeps_a_value_for_its_gradient(plain):
    def step(x, h):
        h = sym.Custom(dense(x, "w", H) + dense(h, "u", H), op_type="group_tanh")
        return h, h

    check(lambda f, v: f.group(step, (v.x, v.o), memories=Memory(H)), elman_batch, **plain)


def test_each_step_draws_anew_and_the_gradient_sees_the_same_numbers():
    def step(x, h):
        # One runs before the loop, and one in it.
        h = sym.Dropout(sym.Dropout(x, p=0.5) + 0 * h, p=0.5)
        return h, h

    def draw_once():
        x = nd.ones((12, 64))
        x.attach_grad()
        with mx.autograd.record():
            y = nd.recurrent_group(step, (x, nd.array([0, 6, 12])), memories=Memory(64))
        y.backward()
        np.testing.assert_array_equal(x.grad.asnumpy(), y.asnumpy())
        return y.asnumpy()

    mx.random.seed(3)
    first, second = draw_once(), draw_once()
    mx.random.seed(3)
    np.testing.assert_array_equal(draw_once(), first)
    assert len(np.unique(np.vstack([first, second]), axis=0)) == 24
    assert 0.15 < (first == 4).mean() < 0.35
    x = nd.ones((2, 64))
    assert nd.recurrent_group(step, (x, nd.array([0, 2])), None, Memory(64)).min().asscalar() == 1


def test_a_draw_is_repeated_at_each_step_only_if_the_step_makes_it():
    outside = sym.random.uniform(shape=(1, 1))

    def step(x):
        draws = outside, sym.random.uniform(shape=(1, 1))
        return [sym.broadcast_add(x, draw) for draw in draws], []

    once, each = nd.recurrent_group(step, (nd.zeros((4, 1)), nd.array([0, 4])))
    assert (len(np.unique(once.asnumpy())), len(np.unique(each.asnumpy()))) == (1, 4)


def test_states_move_once_for_each_step(draw):
    def step(x):
        return sym.BatchNorm(x, momentum=0.5, name="bn"), []

    net = sym.recurrent_group(step, (sym.var("x"), sym.var("o")))
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    executor = net.simple_bind(mx.current_context(), x=(6, D), o=(4,))
    x = draw(3, 2, D)
    executor.forward(is_train=True, x=x.reshape(6, D), o=np.array([0, 2, 4, 6]))
    executor.backward(nd.ones((6, D)))
    expected = x[:, 0].mean(axis=0) / 4 + x[:, 1].mean(axis=0) / 2
    np.testing.assert_allclose(executor.aux_dict["bn_moving_mean"].asnumpy(), expected, atol=1e-6)


def test_only_an_output_that_is_used_sends_a_gradient(draw):
    def step(x):
        return [x * 3, sym.MakeLoss(x)], []

    x = nd.array(draw(T, D))
    x.attach_grad()
    with mx.autograd.record():
        tripled, _ = nd.recurrent_group(step, (x, nd.array(OFFSETS)))
    tripled.backward()
    assert (x.grad.asnumpy() == 3).all()


@BOTH_WAYS
@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_a_group_around_a_cell_equals_rnn(mode, reverse, draw):
    width = {"lstm": 4, "gru": 3}[mode] * H
    arrays = {"x": draw(T, width), "w": draw(width, H), "b": draw(width), "p": draw(3, H)}
    v = on_device(arrays)
    offsets, head = nd.array(OFFSETS), nd.array(draw(T, H), dtype="float64")

    def lstm(x, h, c):
        gates = x + sym.FullyConnected(h, sym.var("w"), sym.var("b"), width)
        h, c = sym.lstm_step(gates, c, sym.var("p"), peephole=True)
        return h, [h, c]

    def gru(x, h):
        h = sym.gru_step(x, h, sym.var("w"), sym.var("b"))
        return h, h

    def grouped():
        step, count = (lstm, 2) if mode == "lstm" else (gru, 1)
        zeros = [Memory(H)] * count
        return nd.recurrent_group(step, (v["x"], offsets), None, zeros, reverse, params=v)

    def fused():
        options = {"peephole": True, "peepholes": v["p"].expand_dims(0)}
        options = options if mode == "lstm" else {"gru_variant": "reset_before"}
        options |= {"state_size": H, "num_layers": 1, "packed": True, "input_projected": True}
        weights = nd.concat(v["w"].reshape(-1), v["b"], dim=0)
        return nd.RNN(v["x"], weights, offsets=offsets, mode=mode, reverse=reverse, **options)

    def results(layer):
        for x in v.values():
            x.attach_grad()
        with mx.autograd.record():
            y = layer()
        y.backward(head)
        return [each.asnumpy() for each in (y, *(x.grad for x in v.values()))]

    for actual, expected in zip(results(grouped), results(fused), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-10, 1e-12)


def test_permuting_the_sequences_permutes_the_result(plain):
    def build(f, v):
        return f.group(elman, (v.x, v.o), memories=Memory(H))

    rows = np.concatenate([split(np.arange(T), OFFSETS)[b] for b in [4, 2, 0, 3, 1]])
    permuted = {"x": plain["x"][rows], "o": offsets_of([4, 0, 2, 1, 4])}
    np.testing.assert_allclose(run(build, **plain | permuted), run(build, **plain)[rows], 1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 5e-3), ("float32", 1e-6)])
def test_other_dtypes(dtype, tolerance, plain):
    def build(f, v):
        return f.group(elman, (v.x, v.o), memories=Memory(H))

    narrow = run(build, **{name: x.astype(dtype) for name, x in plain.items()})
    assert narrow.dtype == dtype
    np.testing.assert_allclose(narrow, run(build, **plain), atol=tolerance)


@pytest.mark.cpu
def test_ten_thousand_steps(plain, draw):
    arrays = plain | {"x": draw(10_003, D), "o": offsets_of([10_000, 3]), "u": plain["u"] / 4}
    check(lambda f, v: f.group(elman, (v.x, v.o), memories=Memory(H)), elman_batch, **arrays)


def test_one_executor_takes_batches_of_any_size(plain, draw):
    def build(f, v):
        return f.group(elman, (v.x, v.o), memories=Memory(H))

    executor = symbol_of(build, plain).bind(mx.current_context(), on_device(plain))
    for lengths in [7, 1], [0], [2, 2, 9]:
        batch = {"x": draw(sum(lengths), D), "o": offsets_of(lengths)}
        (found,) = executor.forward(**on_device(batch))
        np.testing.assert_allclose(found.asnumpy(), elman_batch(type("v", (), plain | batch)))
