"""`generate` against enumeration, and against searches written out in Python."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import plait as mx
from plait import nd, sym
from plait.sequence import Memory
from support.groups import dense, offsets_of, on_device, softmax, split

V, H, BOS, EOS = 3, 4, 3, 0


def step(token, source, h):
    x = sym.Embedding(token, sym.var("table"), V + 1, H, dtype="float64")
    h = sym.tanh(x + dense(h, "u", H) + sym.sequence_pool(*source, pool_type="sum"))
    return [sym.softmax(dense(h, "out", V)), h], h


class Model:
    """Three sources, and the same step in NumPy."""

    def __init__(self, rng):
        shapes = {"table": (V + 1, H), "u": (H, H), "out": (V, H), "s": (6, H), "boot": (3, H)}
        self.arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()}
        self.arrays["so"] = offsets_of([1, 3, 2])
        self.v = SimpleNamespace(**self.arrays)
        self.params = on_device(self.arrays)

    def states(self, source, tokens):
        v, states = self.v, [self.v.boot[source]]
        context = split(v.s, v.so)[source].sum(axis=0)
        for token in BOS, *tokens:
            states.append(np.tanh(v.table[token] + v.u @ states[-1] + context))
        return np.array(states[1:])

    def chances(self, source, tokens):
        return softmax(self.states(source, tokens) @ self.v.out.T)

    def scores(self, source, tokens):
        return np.log(self.chances(source, tokens)[range(len(tokens)), tokens])

    def generate(self, step=step, **options):
        p = self.params
        return nd.generate(step, (p["s"], p["so"]), p["boot"], BOS, EOS, params=p, **options)

    def enumerated(self, max_length, score=None, keep=lambda source, tokens: True):
        score = score or (lambda source, tokens: self.scores(source, tokens).sum())
        every = [
            list(tokens)
            for n in range(1, max_length + 1)
            for tokens in itertools.product(range(V), repeat=n)
            if EOS not in tokens[:-1] and (tokens[-1] == EOS or n == max_length)
        ]
        found = [[(t, score(b, t)) for t in every if keep(b, t)] for b in range(3)]
        return [sorted(pairs, key=lambda pair: -pair[1]) for pairs in found]

    def searched(self, source, beam_size, max_length):
        """With no early stop, which must not change the result."""
        live, pool = [([], 0.0)], []
        while live:
            candidates = []
            for tokens, score in live:
                logs = np.log(self.chances(source, tokens)[-1])
                best = np.argsort(-logs, kind="stable")[:beam_size]
                candidates += [([*tokens, int(token)], score + logs[token]) for token in best]
            candidates.sort(key=lambda pair: -pair[1])
            pool += [c for c in candidates if c[0][-1] == EOS or len(c[0]) == max_length]
            live = [c for c in candidates if c not in pool][:beam_size]
        return sorted(pool, key=lambda pair: -pair[1])


@pytest.fixture
def model(rng):
    return Model(rng)


def assert_results(outputs, expected):
    ids, offsets, scores = (y.asnumpy() for y in outputs[:3])
    assert (ids.dtype, offsets.dtype, len(scores)) == (np.int32, np.int32, len(expected))
    count = scores.shape[1]
    padded = [pair for pairs in expected for pair in (pairs + [([], -math.inf)] * count)[:count]]
    assert [tokens.tolist() for tokens in split(ids, offsets)] == [tokens for tokens, _ in padded]
    np.testing.assert_allclose(scores.ravel(), [score for _, score in padded], 1e-6)


@pytest.mark.parametrize("num_results", [1, 5, V**4])
def test_a_wide_beam_equals_enumeration(num_results, model):
    outputs = model.generate(beam_size=V**4, num_results=num_results, max_length=4)
    assert_results(outputs, model.enumerated(4))


@pytest.mark.parametrize("beam_size", [2, 4])
def test_a_narrow_beam_equals_a_search_of_each_source_alone(beam_size, model):
    outputs = model.generate(beam_size=beam_size, max_length=7)
    assert_results(outputs, [model.searched(b, beam_size, 7) for b in range(3)])


def test_greedy_equals_a_loop_of_argmax(model):
    expected = []
    for source in range(3):
        tokens = []
        while len(tokens) < 6 and EOS not in tokens:
            tokens.append(int(model.chances(source, tokens)[-1].argmax()))
        expected.append([(tokens, model.scores(source, tokens).sum())])
    assert len({len(pairs[0][0]) for pairs in expected}) > 1
    assert_results(model.generate(max_length=6), expected)


def test_each_score_is_that_of_a_recurrent_group_on_its_tokens(model):
    ids, offsets, scores, *_ = model.generate(beam_size=3, max_length=5)
    p = model.params
    for rank in range(3):
        results = split(ids.asnumpy(), offsets.asnumpy())[rank::3]
        fed = mx.sequence.pack([[BOS, *tokens[:-1]] for tokens in results], dtype="int32")
        chances, _ = nd.recurrent_group(step, fed, (p["s"], p["so"]), p["boot"], params=p)
        logs = np.log(nd.pick(chances, nd.array(np.concatenate(results))).asnumpy())
        totals = [part.sum() for part in split(logs, fed[1].asnumpy())]
        np.testing.assert_allclose(scores.asnumpy()[:, rank], totals, 1e-10)


def test_a_further_output_follows_the_best_hypothesis(model):
    *_, states, offsets = model.generate(beam_size=3, max_length=5)
    for source, found in enumerate(split(states.asnumpy(), offsets.asnumpy())):
        best = model.searched(source, 3, 5)[0][0]
        np.testing.assert_allclose(found, model.states(source, best[:-1]), 1e-10)


def test_raw_values_add_up_and_may_rise(model):
    def total(source, tokens):
        return np.exp(model.scores(source, tokens)).sum()

    outputs = model.generate(beam_size=V**4, num_results=2, max_length=4, log_prob=False)
    assert_results(outputs, model.enumerated(4, total))


def fixed(token, chances):
    return chances, []


def test_ties_go_to_the_earlier_parent_and_then_the_lower_token():
    outputs = nd.generate(fixed, nd.full((1, 4), 0.25), None, 0, 3, beam_size=3, max_length=3)
    assert_results(outputs, [[([0, 0, token], 3 * math.log(0.25)) for token in range(3)]])


def test_an_impossible_token_is_no_result():
    outputs = nd.generate(fixed, nd.array([[1, 0], [0, 0]]), None, 1, 0, beam_size=2)
    assert_results(outputs, [[([0], 0)], []])


def test_no_sources():
    ids, offsets, scores, further, _ = nd.generate(
        lambda token, x: ([x, x], []), nd.zeros((0, V)), None, BOS, EOS, beam_size=2
    )
    assert (ids.shape, scores.shape, further.shape) == ((0,), (0, 2), (0, V))
    assert offsets.asnumpy().tolist() == [0]


def test_samples_follow_the_chances():
    def sample():
        chances = nd.array([[0.5, 0.2, 0.3]] * 2000)
        ids, offsets, scores = nd.generate(fixed, chances, None, 1, EOS, 1, 1, 2, "sample")
        return [tuple(t) for t in split(ids.asnumpy(), offsets.asnumpy())], scores.asnumpy()

    mx.random.seed(0)
    drawn, scores = sample()
    chance = {(0,): 0.5, (1, 0): 0.1, (1, 1): 0.04, (1, 2): 0.06}
    chance |= {(2, 0): 0.15, (2, 1): 0.06, (2, 2): 0.09}
    counts = [drawn.count(tokens) for tokens in chance]
    assert stats.chisquare(counts, 2000 * np.array(list(chance.values()))).pvalue > 1e-3
    np.testing.assert_allclose(np.exp(scores.ravel()), [chance[tokens] for tokens in drawn], 1e-5)
    assert sample()[0] != drawn
    mx.random.seed(0)
    assert sample()[0] == drawn


def test_a_sequence_memory_follows_its_hypothesis():
    def remembering(token, history):
        one_each = sym.contrib.arange_like(history[1])
        history = tuple(sym.sequence_concat(*history, sym.one_hot(token, V + 1), one_each))
        counts = sym.sequence_pool(*history, pool_type="sum").slice_axis(1, 0, V)
        return sym.softmax(-sym.broadcast_mul(counts, sym.arange(2, 2 + V))), history

    def total(source, tokens):
        def logs(n):
            counts = np.bincount(tokens[:n], minlength=V) + boot[source][:, :V].sum(axis=0)
            return np.log(softmax(-counts * np.arange(2, 2 + V)))

        return sum(logs(n)[token] for n, token in enumerate(tokens))

    rng = np.random.default_rng(0)
    boot = [rng.uniform(size=(n, V + 1)).astype(np.float32) for n in (2, 1, 3)]
    outputs = nd.generate(remembering, None, mx.sequence.pack(boot), BOS, EOS, 27, 4, 3)
    assert_results(outputs, Model(rng).enumerated(3, total))


def repeats(tokens):
    return any(a == b for a, b in itertools.pairwise(tokens))


def unrepeated(prefixes, step):
    assert all(len(tokens) == step for _, tokens in prefixes)
    return None if step == 0 else [set(range(V)) - {tokens[-1]} for _, tokens in prefixes]


def test_restrict_limits_the_tokens(model):
    outputs = model.generate(beam_size=V**4, max_length=4, restrict=unrepeated)
    assert_results(outputs, model.enumerated(4, keep=lambda source, tokens: not repeats(tokens)))


def test_a_selective_step_scores_its_candidates_alone(model):
    allowed = [[2, 0], [0, 1, 2], [1]]

    def selective(token, candidates, source, h):
        (_, h), _ = step(token, source, h)
        logits = sym.selective_fully_connected(
            h, candidates, sym.var("out"), no_bias=True, pad_value=-math.inf
        )
        return sym.softmax(logits), h

    def total(source, tokens):
        mass = model.chances(source, tokens)[:-1, allowed[source]].sum(axis=1)
        return (model.scores(source, tokens) - np.log(mass)).sum()

    def restrict(prefixes, step):
        return [allowed[source] for source, _ in prefixes]

    outputs = model.generate(
        selective, beam_size=27, max_length=3, restrict=restrict, selective=True
    )
    expected = model.enumerated(3, total, lambda source, tokens: {*tokens} <= {*allowed[source]})
    assert_results(outputs, expected)


def test_stop_discards_a_candidate_and_its_lower_siblings(model):
    def stop(source, tokens, scores):
        np.testing.assert_allclose(scores, model.scores(source, tokens))
        return tokens[-1] == 1

    def outranks_one(source, tokens):
        chances = model.chances(source, tokens)
        return all(chances[n, token] > chances[n, 1] for n, token in enumerate(tokens))

    expected = model.enumerated(3, keep=outranks_one)
    assert any(expected)
    assert_results(model.generate(beam_size=27, max_length=3, stop=stop), expected)


def test_rescore_replaces_the_total(model):
    def rescore(source, tokens, scores):
        if repeats(tokens):
            return -math.inf
        return sum(scores) + 2 * len(tokens) if tokens[-1] == EOS else None

    def total(source, tokens):
        return model.scores(source, tokens).sum() + 2 * len(tokens) * (tokens[-1] == EOS)

    outputs = model.generate(beam_size=V**4, num_results=2, max_length=4, rescore=rescore)
    assert_results(outputs, model.enumerated(4, total, lambda source, tokens: not repeats(tokens)))


@pytest.mark.parametrize("cancels_at", [("end", 1), ("start", 2)])
def test_observers_hear_of_each_step_and_may_cancel(cancels_at, model):
    heard = []
    observers = [lambda *event: event == cancels_at, lambda *event: heard.append(event)]
    outputs = model.generate(beam_size=27, observers=observers)
    assert_results(outputs, model.enumerated(2, keep=lambda source, tokens: tokens[-1] == EOS))
    events = [(event, step) for step in range(3) for event in ("start", "end")]
    assert heard == events[: events.index(cancels_at) + 1]


def test_the_search_stops_once_nothing_live_can_win():
    heard = []
    options = {"beam_size": 2, "observers": [lambda *event: heard.append(event)]}
    outputs = nd.generate(fixed, nd.array([[0.6, 0.4]]), None, 1, EOS, **options)
    assert_results(outputs, [[([0], math.log(0.6)), ([1, 0], math.log(0.24))]])
    assert heard[-1] == ("end", 1)


def decoder(**options):
    source = sym.var("s"), sym.var("so")
    return sym.generate(step, source, sym.var("boot"), BOS, EOS, 2, max_length=7, **options)


def test_a_symbol_through_json(model):
    net = sym.load_json(decoder(name="g").tojson())
    names = ["ids", "offsets", "scores", "output1", "best_offsets"]
    assert net.list_outputs() == [f"g_{name}" for name in names]
    shapes, _, _ = net.infer_shape(s=(6, H), so=(4,), boot=(3, H))
    assert shapes == [model.arrays[name].shape for name in net.list_arguments()]
    assert_results(net.eval(**model.params), [model.searched(b, 2, 7) for b in range(3)])


@pytest.mark.parametrize("hooks", [{}, {"stop": lambda *_: False}], ids=["plain", "hooked"])
def test_in_a_nested_step_each_best_result_becomes_a_sub_sequence(hooks, model):
    def outer(source):
        boot = sym.sequence_pool(*source, pool_type="avg")
        ids, offsets, *_ = sym.generate(step, source, boot, BOS, EOS, 2, max_length=5, **hooks)
        return (ids, offsets), []

    model.v.boot = np.array([rows.mean(axis=0) for rows in split(model.v.s, model.v.so)])
    best = [model.searched(source, 2, 5)[0][0] for source in range(3)]
    net = sym.recurrent_group(outer, (sym.var("s"), sym.var("o"), sym.var("so")))
    arrays = {name: model.params.get(name, nd.array([0, 4, 6])) for name in net.list_arguments()}
    ids, offsets, sub_offsets = (y.asnumpy().tolist() for y in net.eval(**arrays))
    assert split(ids, sub_offsets) == best
    assert split(ids, offsets) == [best[0] + best[1], best[2]]
    if hooks:
        with pytest.raises(mx.MXNetError, match="cannot be stored"):
            net.tojson()


def test_a_graph_with_hooks_runs_but_cannot_be_saved(model, tmp_path):
    net = decoder(rescore=lambda *_: None)
    assert_results(net.eval(**model.params), [model.searched(b, 2, 7) for b in range(3)])
    with pytest.raises(mx.MXNetError, match="hooks are Python functions, and cannot be stored"):
        net.save(tmp_path / "net.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beam_size": 0}, "beam_size"),
        ({"max_length": 0}, "max_length"),
        ({"select": "best"}, "best"),
        ({"num_results": 2}, "num_results, 2, must not exceed beam_size, 1"),
        ({"select": "sample", "beam_size": 2}, "needs a beam_size of 1"),
        ({"eos_id": None}, "bos_id and eos_id are required"),
        ({"static_inputs": None, "memories": Memory(V), "step": lambda t, h: (h, h)}, "sources"),
        ({"memories": [(3, V)], "step": lambda t, x, h: (x, h)}, r"'memory0' must have shape \(2"),
        ({"step": lambda t, x: (x.sum(axis=1), [])}, "a column for each token"),
        ({"step": lambda t, x: (-x, [])}, "source 0.*probability -1.*log_prob=False"),
        ({"step": lambda t, x: (sym.log(-x), [])}, "source 0.*NaN"),
        ({"restrict": lambda *_: [[0]]}, "for each of the 2 prefixes, got 1"),
        ({"restrict": lambda *_: [[0], [V]]}, "the token 3, but there are only 3"),
        ({"restrict": lambda *_: [[0], [-1]]}, "the token -1"),
        ({"selective": True, "step": lambda t, c, x: (x, [])}, "needs restrict"),
        ({"stop": lambda *_: 1 / 0}, "ZeroDivisionError"),
        ({"rescore": 3}, "rescore must be a function"),
    ],
)
def test_errors(options, message):
    given = {"step": fixed, "static_inputs": nd.ones((2, V)), "bos_id": 1, "eos_id": 0} | options
    if isinstance(given.get("memories"), list):
        given["memories"] = [nd.ones(shape) for shape in given["memories"]]
    with pytest.raises((mx.MXNetError, TypeError), match=message):
        nd.generate(**given)[0].wait_to_read()
