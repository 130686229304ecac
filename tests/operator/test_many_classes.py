"""The alias sampler, and what the table cannot check of the layers for many classes."""

import pickle

import numpy as np
import pytest
from scipy import stats

import plait as mx
from plait import autograd, nd, sym
from plait.random import AliasSampler

WEIGHTS = {
    "one class": [7],
    "even": [1] * 10,
    "zeros": [0, 3, 0, 0, 1, 0.5, 0],
    "huge": [1e308, 0, 1.7e308],
    "tiny": [5e-324, 0, 1e-323],
    "Zipf": 1 / np.arange(1, 5001),
    "sparse": np.random.default_rng(0).exponential(size=999) ** 8 * (np.arange(999) % 3),
}


def chances_of(weights):
    scaled = np.asarray(weights) / np.max(weights)
    return scaled / scaled.sum()


def assert_drawn_from(draws, weights):
    chances = chances_of(weights)
    counts = np.bincount(draws.asnumpy().ravel(), minlength=len(chances))
    assert counts[chances == 0].sum() == 0
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * draws.size).pvalue > 1e-3


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_the_cells_imply_the_weights(weights):
    sampler = AliasSampler(weights)
    own = sampler.thresholds
    assert own.min() >= 0
    assert own.max() <= 1
    implied = (own + np.bincount(sampler.alternatives, 1 - own, len(sampler))) / len(sampler)
    np.testing.assert_allclose(implied, chances_of(weights), rtol=1e-9)


def test_a_sampler_draws_in_proportion_and_follows_the_seed():
    sampler = AliasSampler(nd.array(WEIGHTS["zeros"]))
    mx.random.seed(1)
    draws = sampler.sample((50, 100))
    assert (draws.shape, draws.dtype, draws.context) == ((50, 100), np.int32, mx.current_context())
    assert_drawn_from(draws, WEIGHTS["zeros"])
    mx.random.seed(1)
    again = pickle.loads(pickle.dumps(sampler)).sample(5000)
    np.testing.assert_array_equal(again.asnumpy(), draws.asnumpy().ravel())


@pytest.mark.parametrize(
    "weights, message",
    [
        ([], "at least one class"),
        ([0, 0], "positive for at least one class"),
        ([1, -2], "class 1 has -2"),
        ([np.nan], "class 0 has nan"),
        ([1, 1, np.inf], "class 2 has inf"),
        ([[1, 2]], "must have shape"),
    ],
)
def test_a_sampler_refuses_bad_weights(weights, message):
    with pytest.raises(mx.MXNetError, match=message):
        AliasSampler(weights)


def inputs(batch, classes, rows=None, width=4, dtype="float64"):
    """The data, labels, weight and bias."""
    rng = np.random.default_rng(0)
    shapes = [(batch, width), (rows or classes, width), rows or classes]
    x, weight, bias = (nd.array(rng.normal(size=shape), dtype=dtype) for shape in shapes)
    return x, nd.array(np.arange(batch) % classes, dtype="int32"), weight, bias


@pytest.mark.parametrize("noise", [None, WEIGHTS["zeros"]], ids=["uniform", "weighted"])
def test_nce_draws_from_the_noise_and_its_gradient_reuses_the_draw(noise):
    attrs = {"num_classes": 7, "num_negatives": 9, "noise_dist": noise}
    x, labels, weight, bias = inputs(200, 7)

    def run(*negatives):
        weight.attach_grad()
        with autograd.record():
            given = {"use_given_negatives": bool(negatives)}
            outputs = nd.nce_loss(x, labels, weight, bias, *negatives, **attrs, **given)
        loss, drawn = (outputs, None) if negatives else outputs
        loss.backward()
        return loss.asnumpy(), weight.grad.asnumpy(), drawn

    mx.random.seed(0)
    *results, drawn = run()
    assert_drawn_from(drawn, noise or np.ones(7))
    for actual, expected in zip(results, run(drawn), strict=False):
        np.testing.assert_allclose(actual, expected, rtol=1e-12)

    mx.random.seed(0)
    ahead = nd._internal._nce_negatives(labels, **attrs)
    np.testing.assert_array_equal(ahead.asnumpy(), drawn.asnumpy())


def test_an_executor_draws_anew_at_each_pass_of_inference():
    net = sym.nce_loss(sym.var("x"), num_classes=1000, name="nce")
    assert net.list_arguments() == ["x", "nce_label", "nce_weight", "nce_bias"]
    assert net.infer_shape(x=(3, 4))[:2] == ([(3, 4), (3,), (1000, 4), (1000,)], [(3,), (3, 10)])
    executor = net.simple_bind(mx.current_context(), "null", x=(3, 4))
    first, second = (executor.forward()[1].asnumpy() for _ in range(2))
    assert (first != second).mean() > 0.8


@pytest.mark.parametrize("form", [list, np.array, AliasSampler])
def test_long_distributions_that_differ_in_the_middle_are_told_apart(form):
    for likely in (1500, 1501):
        noise = form((np.arange(3000) == likely) * 1.0)
        _, drawn = nd.nce_loss(*inputs(2, 3000), num_classes=3000, noise_dist=noise)
        assert (drawn.asnumpy() == likely).all()


def test_a_sampler_is_read_once_however_often_it_is_passed(monkeypatch):
    reads, listed = [], mx._operators._listed
    monkeypatch.setattr(mx._operators, "_listed", lambda x: reads.append(x) or listed(x))
    sampler = AliasSampler(np.random.default_rng().uniform(size=3))
    for _ in range(3):
        nd.nce_loss(*inputs(2, 3), num_classes=3, noise_dist=sampler)
    assert sum(x is sampler for x in reads) == 1


def test_the_noise_is_saved_with_a_graph():
    net = sym.nce_loss(sym.var("x"), num_classes=3, noise_dist=AliasSampler([0, 0.1, 0]))
    executor = sym.load_json(net.tojson()).simple_bind(mx.current_context(), x=(2, 4))
    assert (executor.forward()[1].asnumpy() == 1).all()


@pytest.mark.parametrize("classes", [2, 6, 8, 9, 37])
def test_the_chances_of_a_tree_sum_to_one(classes):
    x, labels, weight, bias = inputs(classes, classes, rows=classes - 1)
    losses = nd.hierarchical_sigmoid_loss(x[0].tile((classes, 1)), labels, weight, bias, classes)
    assert np.exp(-losses.asnumpy()).sum() == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize("label, path", [(0, {2: 0, 0: 1}), (5, {4: 1, 1: 1, 0: 0})])
def test_the_paths_of_six_classes(label, path):
    bias = nd.zeros(5)
    bias.attach_grad()
    with autograd.record():
        loss = nd.hierarchical_sigmoid_loss(
            nd.ones((1, 2)), nd.array([label]), nd.zeros((5, 2)), bias, num_classes=6
        )
    loss.backward()
    assert loss.asscalar() == pytest.approx(len(path) * np.log(2))
    np.testing.assert_allclose(bias.grad.asnumpy(), [0.5 - path.get(n, 0.5) for n in range(5)])


@pytest.mark.parametrize("score", [-1e4, 1e4])
def test_extreme_scores_are_not_clamped(score):
    x, label, weight, bias = nd.zeros((1, 1)), nd.zeros(1), nd.zeros((2, 1)), nd.full(2, score)
    tree = nd.hierarchical_sigmoid_loss(x, label, weight[:1], bias[:1], num_classes=2)
    assert tree.asscalar() == pytest.approx(max(score, 0))
    for function, high in [("exp", 2e4), ("sigmoid", 3 * np.log(2))]:
        loss, _ = nd.nce_loss(x, label, weight, bias, None, 2, 2, score_fn=function)
        assert loss.asscalar() == pytest.approx(high if score > 0 else 1e4, rel=1e-5)


def test_rows_that_are_not_chosen_are_not_read():
    x, _, weight, bias = inputs(2, 5)
    weight[0] = bias[0] = weight[4] = bias[4] = np.nan
    for array in (x, weight, bias):
        array.attach_grad()
    with autograd.record():
        y = nd.selective_fully_connected(x, nd.array([[1, -1, 1], [-1, 3, 2]]), weight, bias)
    y.backward(nd.array([[1, np.nan, 1], [np.nan, 3, 4]], dtype="float64"))
    assert all(np.isfinite(array.asnumpy()).all() for array in (y, x.grad, weight.grad))
    assert bias.grad.asnumpy().tolist() == [0, 2, 4, 3, 0]


def test_a_second_derivative_of_a_loss_is_refused():
    x, labels, weight, bias = inputs(3, 4, rows=3)
    x.attach_grad()
    with autograd.record():
        loss = nd.hierarchical_sigmoid_loss(x, labels, weight, bias, num_classes=4)
        (slope,) = autograd.grad(loss, x, create_graph=True)
    with pytest.raises(mx.MXNetError, match=r"_scale_slopes.*no gradient"):
        slope.backward()


GIVEN = {"num_classes": 4, "num_negatives": 2, "use_given_negatives": True}

MISTAKES = [  # operator, its ids, attributes, part of the message
    ("nce_loss", [[0, 4]], {"num_classes": 4}, "label must be from 0 to 3, but row 1 has 4"),
    ("nce_loss", [[0, 0.5]], {"num_classes": 4}, "whole numbers, but item 1 is 0.5"),
    ("nce_loss", [[0, 1], [[0, 1], [-1, 2]]], GIVEN, "negatives must be from 0 to 3, but row 1"),
    ("nce_loss", [np.eye(2, 4)], {"num_classes": 4}, "must be a CSR array"),
    ("nce_loss", [[0, 1]], {"num_classes": 5}, "'weight' must have shape (5, 4)"),
    ("nce_loss", [[0, 1]], {"num_classes": 4, "noise_dist": (1, 2)}, "the 4 classes, got 2"),
    ("nce_loss", [[0, 1]], {"num_classes": 4, "noise_dist": (1, -1, 1, 1)}, "class 1 has -1"),
    ("hierarchical_sigmoid_loss", [[-1, 0]], {"num_classes": 5}, "0 to 4, but row 0 has -1"),
    ("hierarchical_sigmoid_loss", [[0, 0]], {"num_classes": 1}, "bad attribute num_classes=1"),
    ("selective_fully_connected", [[[0, 1], [4, 0]]], {}, "from -1 to 3, but row 1 has 4"),
    ("selective_fully_connected", [[[0, -2], [1, 0]]], {}, "from -1 to 3, but row 0 has -2"),
    ("selective_fully_connected", [[[0]] * 3], {}, "'columns' must have shape (2, ?)"),
]


@pytest.mark.parametrize("op, ids, attrs, message", MISTAKES)
def test_a_mistake_is_named(op, ids, attrs, message):
    x, _, weight, bias = inputs(2, 4)
    first, *others = map(nd.array, ids)
    with pytest.raises(mx.MXNetError) as raised:
        getattr(nd, op)(x, first, weight, bias, *others, **attrs)[0].wait_to_read()
    assert str(raised.value).startswith(f"[{op}]")
    assert message in str(raised.value)
