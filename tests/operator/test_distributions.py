"""Draws against SciPy's distributions. Seeds are fixed, and each bound is about five sigma."""

import collections
import itertools
import math

import numpy as np
import pytest
from scipy import stats

import plait as mx
from plait import nd
from support.operator_calls import call_imperative, call_symbolic

N = 40_000
UNLIKELY = 1e-6

SETTINGS = [  # name, the arguments of `nd.random`, the distribution
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("normal", (2, 3), stats.norm(2, 3)),
    ("exponential", (4,), stats.expon(0, 4)),
    *(("gamma", (a, 2), stats.gamma(a, 0, 2)) for a in [0.1, 0.9, 1, 2.5, 1e4]),
    *(("poisson", (lam,), stats.poisson(lam)) for lam in [0.1, 9.9, 10, 70, 1e6]),
    ("negative_binomial", (3, 0.25), stats.nbinom(3, 0.25)),
    ("negative_binomial", (0.5, 0.75), stats.nbinom(0.5, 0.75)),
    ("generalized_negative_binomial", (6, 0.5), stats.nbinom(2, 0.25)),
    ("generalized_negative_binomial", (6, 0), stats.poisson(6)),
]
#: One setting of each distribution.
EXAMPLES = {name: arguments for name, arguments, _ in reversed(SETTINGS)}


@pytest.fixture(autouse=True)
def _seed():
    mx.random.seed(0)


def assert_follows(x, distribution):
    """Counts are spread over their steps, so that one test serves them too."""
    x = x.astype(np.float64)
    u = distribution.cdf(x)
    if hasattr(distribution, "pmf"):
        u -= distribution.pmf(x) * np.random.default_rng(0).random(len(x))
    assert stats.kstest(u, "uniform").pvalue > UNLIKELY
    assert_counts(np.histogram(u, [0, 0.002, 0.02, 0.98, 0.998, 1])[0], [2, 18, 960, 18, 2])
    assert abs(np.corrcoef(u[1:], u[:-1])[0, 1]) < 5 / math.sqrt(len(u))


def assert_counts(counts, weights):
    expected = np.asarray(weights) / np.sum(weights) * np.sum(counts)
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY


@pytest.mark.parametrize(
    "name, arguments, distribution", SETTINGS, ids=[f"{row[0]}{row[1]}" for row in SETTINGS]
)
def test_draws_follow_the_distribution(name, arguments, distribution):
    assert_follows(getattr(mx.random, name)(*arguments, shape=N).asnumpy(), distribution)


def test_counts_of_a_huge_mean_keep_their_spread():
    x = mx.random.poisson(1e18, N, "float64").asnumpy()
    assert_follows((x - 1e18) / 1e9, stats.norm())


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_form_gives_the_same_numbers(name):
    def seeded(draw):
        mx.random.seed(1)
        return draw().asnumpy()

    def run(symbol, **inputs):
        return lambda: symbol.eval(mx.current_context(), **inputs)[0]

    numbers, shape = EXAMPLES[name], (3, 1500)
    arrays = {f"x{i}": nd.full(3, x, dtype="float64") for i, x in enumerate(numbers)}
    attributes = [1 / numbers[0]] if name == "exponential" else numbers
    imperative, symbolic = getattr(nd.random, name), getattr(mx.sym.random, name)
    expected = seeded(lambda: imperative(*numbers, shape))
    for draw in [
        lambda: imperative(*arrays.values(), 1500),
        lambda: imperative(*numbers, out=nd.empty(shape)),
        lambda: getattr(nd.random, f"{name}_like")(nd.empty(shape), *attributes),
        run(symbolic(*numbers, shape)),
        run(symbolic(*map(mx.sym.var, arrays), 1500), **arrays),
    ]:
        np.testing.assert_array_equal(seeded(draw), expected, strict=True)


@pytest.mark.parametrize("each", [(), (3,), (5000,)])
def test_each_element_has_its_own_distribution(each):
    low = np.arange(7 if each else 5000)
    x = mx.random.uniform(nd.array(low), nd.array(low + 1), each).asnumpy()
    assert (low == np.floor(x).T).all()


@pytest.mark.parametrize("name", EXAMPLES)
def test_any_parameters_give_an_answer(name):
    values = [np.nan, -np.inf, -1, 0, 5e-324, 1e-30, 0.5, 1, 1e30, 1e308, np.inf]
    grid = np.array(list(itertools.product(values, repeat=len(EXAMPLES[name])))).T
    attrs = {"shape": 20, "dtype": "float64"}
    (x,) = call_imperative(mx, f"_sample_{name}", attrs, list(grid)).outputs
    assert np.isnan(x[np.isnan(grid).any(0)]).all()
    assert name in ("uniform", "normal") or not (x < 0).any()


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: mx.random.gamma(0), mx.MXNetError, "alpha must be positive, got 0"),
        (lambda: mx.random.poisson(np.nan), mx.MXNetError, "lam must be 0 or more, got nan"),
        (lambda: mx.random.negative_binomial(p=2), mx.MXNetError, "at most 1, got 2"),
        (lambda: mx.random.normal(nd.ones(2)), TypeError, "only loc is of that type"),
        (lambda: mx.random.randint(nd.ones(2), 3), TypeError, "must be numbers"),
        (lambda: mx.random.uniform(nd.ones(2), nd.ones(3)), mx.MXNetError, "must have shape"),
        (lambda: mx.random.multinomial(nd.ones((2, 0))), mx.MXNetError, "at least one class"),
        (lambda: mx.random.multinomial(nd.ones(257), dtype="uint8"), mx.MXNetError, "0 to 256"),
        (lambda: mx.random.multinomial(nd.ones(2051), dtype="float16"), mx.MXNetError, "to 2050"),
        (lambda: zipfian(3, (1, 4)), mx.MXNetError, "4 different classes out of 3"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_multinomial(rng):
    weights = rng.random((2, 100)) * (rng.random((2, 100)) < 0.5)
    weights[:, 64:] = 0
    classes, logs = (x.asnumpy() for x in mx.random.multinomial(nd.array(weights), N, True))
    np.testing.assert_allclose(np.exp(logs), np.take_along_axis(weights, classes, 1), rtol=1e-5)
    for drawn, row in zip(classes, weights, strict=True):
        counts = np.bincount(drawn, minlength=100)
        assert not counts[row == 0].any()
        assert_counts(counts[row > 0], row[row > 0])


def test_multinomial_stays_in_range_whatever_the_weights():
    weights = np.tile([[0], [-1], [np.nan], [np.inf], [3e38]], 40)
    classes = mx.random.multinomial(nd.array(weights), 50).asnumpy()
    assert set(classes.flat) <= set(range(40))


def test_the_gradient_of_multinomials_logarithms():
    chances = np.array([[0.25, 0.75, 0]])
    heads = [np.zeros((1, 9), np.int32), np.arange(9.0)[None]]
    attrs = {"shape": 9, "get_prob": True}
    result = call_symbolic(mx, "_sample_multinomial", attrs, [chances], heads=heads)
    sums = np.bincount(result.outputs[0][0], heads[1][0], 3)
    np.testing.assert_allclose(result.gradients[0][0], sums / [0.25, 0.75, 1])


def zipfian(classes, shape):
    return [x.asnumpy() for x in nd._internal._sample_unique_zipfian(classes, shape)]


def test_zipfian_chances_and_tries():
    chances = np.diff(np.log(np.arange(1, 8))) / np.log(7)
    classes, tries = zipfian(6, (N // 4, 2))
    assert_counts(np.bincount(classes[:, 0]), chances)
    assert_follows(tries[classes[:, 0] == 0] - 1, stats.geom(1 - chances[0]))


def test_zipfian_rows_have_no_class_twice():
    assert (np.sort(zipfian(50, (3, 50))[0]) == np.arange(50)).all()
    assert len(set(zipfian(2**62, (1, 1000))[0].flat)) == 1000


@pytest.mark.parametrize("size", [1, 2, 64, 65, 20_000])
def test_shuffle_moves_whole_rows(size):
    x = np.arange(2 * size).reshape(size, 2)
    y = mx.random.shuffle(nd.array(x)).asnumpy()
    np.testing.assert_array_equal(y[y[:, 0].argsort()], x)


def orders(size, count):
    places = nd.array(np.arange(size))
    return [mx.random.shuffle(places).asnumpy().astype(int) for _ in range(count)]


@pytest.mark.cpu
def test_every_order_is_as_likely():
    counts = collections.Counter(map(tuple, orders(4, 2400)))
    assert len(counts) == 24
    assert_counts(list(counts.values()), np.ones(24))
    signs = [round(np.linalg.det(np.eye(64)[order])) for order in orders(64, 200)]
    assert_counts([signs.count(1), signs.count(-1)], [1, 1])


def test_a_long_shuffle_leaves_no_pattern():
    (order,) = orders(N, 1)
    for other in [np.arange(N), np.roll(order, 1), np.roll(order, math.isqrt(N))]:
        cells = order * 16 // N * 16 + other * 16 // N
        assert_counts(np.bincount(cells), np.ones(256))


@pytest.mark.parametrize(
    "name, parameters, distribution",
    [
        ("uniform", (0, 2), stats.uniform(0, 2)),
        ("gamma", (1, 2), stats.gamma(1, 0, 0.5)),
        ("exponential", (2,), stats.expon(0, 0.5)),
        ("poisson", (0,), stats.poisson(0)),
        ("negative_binomial", (3, 1), stats.poisson(0)),
        ("generalized_negative_binomial", (3, 0), stats.poisson(3)),
    ],
)
def test_densities_at_the_edge_of_the_support_and_beyond(name, parameters, distribution):
    x = np.array([[-1.0, 0, 2, 3]])
    inputs = [x, *(np.array([value], float) for value in parameters)]
    expected = getattr(distribution, "pmf" if hasattr(distribution, "pmf") else "pdf")(x)
    result = call_symbolic(mx, f"_random_pdf_{name}", {}, inputs, heads=[(expected == 0) * 1.0])
    np.testing.assert_allclose(result.outputs[0], expected)
    assert (result.gradients[0] == 0).all()
