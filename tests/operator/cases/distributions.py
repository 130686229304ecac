"""Densities, and draws in settings that leave nothing to chance. See test_distributions.py too."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from support.operator_cases import Case, Uniform, Whole

SHAPE = (3, 7)


class Constant(Whole):
    """An input that is `low` throughout."""

    def draw(self, rng):
        return np.full(self.shape, self.low)


class OneHot(Whole):
    def draw(self, rng):
        return np.eye(self.shape[-1])[rng.integers(self.shape[-1], size=self.shape[:-1])]


class EqualRows(Uniform):
    def draw(self, rng):
        return np.broadcast_to(rng.uniform(self.low, self.high, self.shape[1:]), self.shape)


@dataclass(frozen=True)
class Certain:
    """Settings in which a distribution has one value."""

    name: str
    value: float
    attrs: dict
    #: The same for the form that takes arrays, in which the value is 0 or else the first of them.
    arrays: tuple


CERTAIN = [
    Certain("uniform", 2, {"low": 2, "high": 2}, (2, 2)),
    Certain("normal", -3, {"loc": -3, "scale": 1e-30}, (-3, 0)),
    Certain("gamma", 2, {"alpha": 2.0**100, "beta": 2.0**-99}, (2, 0)),
    Certain("exponential", 0, {"lam": np.inf}, (np.inf,)),
    Certain("poisson", 0, {"lam": 0}, (0,)),
    Certain("negative_binomial", 0, {"k": 3, "p": 1}, (3, 1)),
    Certain("generalized_negative_binomial", 0, {"mu": 0, "alpha": 2}, (0, 2)),
]


def as_dtype(dtype):
    return lambda _: np.dtype(dtype)


def draws(row, shape, each):
    value = row.value if row.name in ("uniform", "normal") else 0
    yield Case(
        f"_random_{row.name}",
        [],
        lambda: np.full(shape, row.value),
        {**row.attrs, "shape": shape},
        out_dtype=as_dtype("float32"),
    )
    yield Case(
        f"_random_{row.name}_like", [shape], lambda x: np.full(x.shape, row.value), row.attrs
    )
    yield Case(
        f"_sample_{row.name}",
        [Constant(shape, x, x) for x in row.arrays],
        lambda x, *_: np.full(x.shape + each, value),
        {"shape": each, "dtype": "float64"},
        out_dtype=as_dtype("float64"),
    )


def multinomial(shape, each, dtype):
    def reference(x):
        classes = np.expand_dims(x.argmax(-1), tuple(range(-len(each), 0)))
        return np.atleast_1d(np.broadcast_to(classes, x.shape[:-1] + each))

    return Case(
        "_sample_multinomial",
        [OneHot(shape, 0, 2)],
        reference,
        {"shape": each, "dtype": dtype},
        out_dtype=as_dtype(dtype),
        differentiable=False,
        empty=None if len(shape) > 1 else (),
    )


def multinomial_grad(dy, chances, classes):
    return (dy[..., None] * (classes[..., None] == np.arange(4))).sum(1) / chances


def shuffle(shape):
    return Case("_shuffle", [EqualRows(shape)], lambda x: x, differentiable=False, integers=True)


def one_class(rows):
    return Case(
        "_sample_unique_zipfian",
        [],
        lambda: (np.zeros((rows, 1)), np.ones(rows)),
        {"range_max": 1, "shape": (rows, 1)},
        out_dtype=as_dtype("int64"),
    )


def log_negative_binomial(x, k, p):
    return np.log(special.binom(x + k - 1, x) * p**k * (1 - p) ** x)


#: The logarithm, the range of the samples, and those of the parameters.
DENSITIES = {
    "uniform": (lambda x, low, high: 0 * x - np.log(high - low), (0, 1), (-2, -0.5), (1.5, 3)),
    "normal": (
        lambda x, mu, sigma: -(((x - mu) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi)),
        *[(-2, 2), (-1, 1), (0.5, 2)],
    ),
    "gamma": (
        lambda x, a, b: np.log(b**a * x ** (a - 1) / special.gamma(a)) - b * x,
        *[(0.3, 3), (0.5, 4), (0.5, 2)],
    ),
    "exponential": (lambda x, lam: np.log(lam) - lam * x, (0.1, 3), (0.5, 2)),
    "poisson": (lambda x, lam: np.log(lam**x / special.factorial(x)) - lam, None, (0.5, 5)),
    "negative_binomial": (log_negative_binomial, None, (0.5, 5), (0.2, 0.8)),
    "generalized_negative_binomial": (
        lambda x, mu, alpha: log_negative_binomial(x, 1 / alpha, 1 / (1 + mu * alpha)),
        *[None, (0.5, 5), (0.3, 2)],
    ),
}


def density_row(name, inputs, logarithm, is_log, **options):
    def reference(*arrays):
        return logarithm(*arrays) if is_log else np.exp(logarithm(*arrays))

    options["covers"] = [f"_{name}_pdf_grad"]
    return Case(f"_random_pdf_{name}", inputs, reference, {"is_log": is_log}, **options)


def density(name, batch, each, is_log):
    formula, samples, *parameters = DENSITIES[name]
    inputs = [Uniform(batch + each, *samples) if samples else Whole(batch + each, 0, 7)]
    inputs += [Uniform(batch, *bounds) for bounds in parameters]

    def logarithm(x, *parameters):
        return formula(x, *(p.reshape(p.shape + (1,) * len(each)) for p in parameters))

    return density_row(name, inputs, logarithm, is_log)


def dirichlet(batch, each, length, is_log):
    def logarithm(x, alpha):
        alpha = alpha.reshape(alpha.shape[:-1] + (1,) * len(each) + (length,))
        terms = (alpha - 1) * np.log(x) - special.gammaln(alpha)
        return np.atleast_1d(terms.sum(-1) + special.gammaln(alpha.sum(-1)))

    inputs = [Uniform((*batch, *each, length), 0.1, 0.6), Uniform((*batch, length), 0.5, 3)]
    return density_row("dirichlet", inputs, logarithm, is_log, empty=None if batch else ())


CASES = [
    *(case for row in CERTAIN for case in draws(row, SHAPE, (2,))),
    Case(
        "_random_randint",
        [],
        lambda: np.full(SHAPE, -5),
        {"low": -5, "high": -4, "shape": SHAPE},
        out_dtype=as_dtype("int32"),
    ),
    multinomial((5,), (), "int32"),
    multinomial((2, 3, 70), (2, 2), "float32"),
    Case(
        "_multinomial_grad",
        [(3, 6), Uniform((3, 4), 0.5, 1), Whole((3, 6), -1, 5)],
        multinomial_grad,
        {"shape": 6},
        differentiable=False,
        unlike_mxnet="Plait's own",
    ),
    shuffle((5, 2, 3)),
    one_class(3),
    *(density(name, (3,), (4,), is_log=False) for name in DENSITIES),
    *(density(name, (2, 2), (), is_log=True) for name in DENSITIES),
    density("normal", (2,), (600,), is_log=True),
    dirichlet((2,), (3,), 4, is_log=False),
    dirichlet((), (), 3, is_log=True),
]


def vary(rng):
    def shape(least_rank):
        return tuple(rng.integers(1, 5, rng.integers(least_rank, 3)).tolist())

    for row in CERTAIN:
        yield from draws(row, shape(1), shape(0))
    low, extents = int(rng.integers(-100, 100)), shape(1)
    attrs = {"low": low, "high": low + 1, "shape": extents, "dtype": "int64"}
    yield Case(
        "_random_randint", [], lambda: np.full(extents, low), attrs, out_dtype=as_dtype("int64")
    )
    yield multinomial(shape(1), shape(0), str(rng.choice(["int32", "uint8", "float64"])))
    yield shuffle(shape(1))
    yield one_class(int(rng.integers(1, 9)))
    for name in DENSITIES:
        yield density(name, shape(1), shape(0), bool(rng.integers(2)))
    yield dirichlet(shape(1), shape(0), int(rng.integers(2, 6)), bool(rng.integers(2)))
