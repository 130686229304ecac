"""Stacks of matrices. See test_linalg.py for singular ones, and for those that hold NaN."""

import functools
import itertools

import numpy as np

from support.operator_cases import Case, Uniform

Internal = functools.partial(Case, unlike_mxnet="Plait's own")


def transposed(a, when=True):
    return a.swapaxes(-1, -2) if when else a


def symmetric(a):
    return (a + transposed(a)) / 2


def triangle(a, lower):
    return np.tril(a) if lower else np.triu(a)


class Regular(Uniform):
    """Far from singular: each row has a diagonal element that outweighs the others."""

    def draw(self, rng):
        rows, columns = self.shape[-2:]
        return rng.uniform(-1, 1, self.shape) / max(columns, 1) + 1.5 * np.eye(rows, columns)


class Shuffled(Regular):
    """The same with the rows in any order, so that elimination must swap them."""

    def draw(self, rng):
        return rng.permutation(super().draw(rng), axis=-2)


class Positive(Regular):
    """Symmetric and positive definite, with eigenvalues far apart."""

    def draw(self, rng):
        side = self.shape[-1]
        return symmetric(super().draw(rng)) + np.diag(rng.permutation(side) * 2.0)


def stacked(op, inputs, reference, attrs=None, **options):
    """A row that has an empty form only if its matrices have a batch axis."""
    options.setdefault("empty", None if len(getattr(inputs[0], "shape", inputs[0])) > 2 else ())
    return Case(op, inputs, reference, attrs or {}, **options)


def gemm(a, b, c=None, **attrs):
    axis = attrs.get("axis", -2)

    def reference(a, b, c=0):
        a = transposed(np.moveaxis(a, axis, -2), attrs.get("transpose_a"))
        b = transposed(np.moveaxis(b, axis, -2), attrs.get("transpose_b"))
        return attrs.get("alpha", 1) * np.moveaxis(a @ b, -2, axis) + attrs.get("beta", 1) * c

    op, inputs = ("_linalg_gemm", [a, b, c]) if c else ("_linalg_gemm2", [a, b])
    return Case(op, inputs, reference, attrs, empty=None if axis % len(a) else ())


def syrk(shape, **attrs):
    def reference(a):
        a = transposed(a, attrs.get("transpose"))
        return attrs.get("alpha", 1) * a @ transposed(a)

    return stacked("_linalg_syrk", [shape], reference, attrs)


def triangular(name, shape, **attrs):
    side = shape[-1 if attrs.get("rightside") else -2]

    def reference(a, b):
        a = transposed(triangle(a, attrs.get("lower", True)), attrs.get("transpose"))
        a = np.linalg.inv(a) if name == "trsm" else a
        return attrs.get("alpha", 1) * (b @ a if attrs.get("rightside") else a @ b)

    return stacked(f"_linalg_{name}", [Regular((*shape[:-2], side, side)), shape], reference, attrs)


def potrf(shape, **attrs):
    def reference(a):
        return transposed(np.linalg.cholesky(symmetric(a)), not attrs.get("lower", True))

    return stacked("_linalg_potrf", [Positive(shape)], reference, attrs)


def potri(shape, **attrs):
    def reference(a):
        factor = np.tril(transposed(a, not attrs.get("lower", True)))
        return np.linalg.inv(factor @ transposed(factor))

    return stacked("_linalg_potri", [Regular(shape)], reference, attrs)


def gelqf(shape):
    def reference(a):
        return tuple(map(transposed, np.linalg.qr(transposed(a))))

    return stacked("_linalg_gelqf", [Regular(shape)], reference, slack=2)


def syevd(shape):
    def reference(a):
        values, columns = np.linalg.eigh(symmetric(a))
        rows = transposed(columns)
        largest = np.take_along_axis(rows, np.abs(rows).argmax(-1)[..., None], -1)
        return rows * np.sign(largest), values

    return stacked("_linalg_syevd", [Positive(shape)], reference, slack=4)


def by_elimination(shape):
    def slogdet(a):
        return tuple(map(np.atleast_1d, np.linalg.slogdet(a)))

    yield stacked("_linalg_inverse", [Shuffled(shape)], np.linalg.inv)
    yield stacked("_linalg_det", [Shuffled(shape)], lambda a: np.atleast_1d(np.linalg.det(a)))
    yield stacked("_linalg_slogdet", [Shuffled(shape)], slogdet)


def cofactors(a):
    return np.linalg.det(a)[..., None, None] * transposed(np.linalg.inv(a))


def sumlogdiag(shape):
    def reference(a):
        return np.atleast_1d(np.log(np.diagonal(a, 0, -2, -1)).sum(-1))

    return stacked("_linalg_sumlogdiag", [Regular(shape)], reference)


def movers(kind, shape, **attrs):
    """The operator that takes a diagonal or a triangle out, and the one that puts it back."""
    offset = attrs.get("offset", 0)
    rows, columns = np.indices(shape[-2:])
    lower = offset < 0 if offset else attrs.get("lower", True)
    above = columns - rows - offset
    chosen = above == 0 if kind == "diag" else above <= 0 if lower else above >= 0
    places = (..., *(np.nonzero(chosen) if lower else np.nonzero(chosen.T)[::-1]))

    def make(packed):
        a = np.zeros(packed.shape[:-1] + shape[-2:], packed.dtype)
        a[places] = packed
        return a

    options = {"integers": True, "empty": None if len(shape) > 2 else ()}
    yield Case(f"_linalg_extract{kind}", [shape], lambda a: a[places], attrs, **options)
    yield Case(f"_linalg_make{kind}", [(*shape[:-2], int(chosen.sum()))], make, attrs, **options)


def khatri_rao(heights, columns):
    def reference(*matrices):
        krons = [functools.reduce(np.kron, [x[:, j] for x in matrices]) for j in range(columns)]
        return np.stack(krons, 1)

    return Case("khatri_rao", [(n, columns) for n in heights], reference, differentiable=False)


def split_heads(x, heads, parts):
    length, batch, features = x.shape
    width = features // heads // parts
    x = x.reshape(length, batch * heads, parts, width)
    return tuple(x.transpose(2, 1, 0, 3))


def join_heads(stacks, heads):
    parts, size, length, width = np.shape(stacks)
    return np.transpose(stacks, (2, 1, 0, 3)).reshape(length, size // heads, heads * parts * width)


def attention(queries, keys, batch, heads, width):
    def scores(q, k):
        return q @ transposed(k) / np.sqrt(width)

    def self_scores(x):
        return scores(*split_heads(x, heads, 3)[:2])

    def cross_scores(q, x):
        return scores(split_heads(q, heads, 1)[0], split_heads(x, heads, 2)[0])

    def context(parts):
        return lambda x, weights: join_heads([weights @ split_heads(x, heads, parts)[-1]], heads)

    def row(name, inputs, reference, empty):
        op = f"_contrib_interleaved_matmul_{name}"
        return Case(op, inputs, reference, {"heads": heads}, empty=empty, slack=2)

    qkv, kv = ((keys, batch, heads * parts * width) for parts in (3, 2))
    yield row("selfatt_qk", [qkv], self_scores, [0])
    yield row("selfatt_valatt", [qkv, (batch * heads, keys, keys)], context(3), ())
    yield row("encdec_qk", [(queries, batch, heads * width), kv], cross_scores, [1])
    yield row("encdec_valatt", [kv, (batch * heads, queries, keys)], context(2), ())


def flags(*names):
    for values in itertools.product([False, True], repeat=len(names)):
        yield dict(zip(names, values, strict=True))


SQUARES = (2, 4, 4)

CASES = [
    gemm((3, 4), (4, 2)),
    gemm((2, 4, 3), (2, 4, 5), transpose_a=True, alpha=-0.5),
    gemm((3, 2, 2, 4), (5, 2, 2, 4), transpose_b=True, axis=0),
    gemm((2, 3, 3), (2, 3, 3), (2, 3, 3), transpose_a=True, transpose_b=True, alpha=2, beta=-3),
    gemm((2, 3, 2, 4), (2, 4, 2, 5), (2, 3, 2, 5), axis=-3),
    gemm((3, 4), (4, 2), (3, 2), beta=0),
    syrk((2, 3, 5)),
    syrk((3, 5), transpose=True, alpha=0.3),
    *(
        triangular(name, (2, 3, 4), alpha=-1.5, **attrs, lower=len(set(attrs.values())) == 1)
        for name in ["trmm", "trsm"]
        for attrs in flags("transpose", "rightside")
    ),
    triangular("trmm", (3, 3)),
    triangular("trsm", (3, 3)),
    potrf(SQUARES),
    potrf((3, 3), lower=False),
    potrf((120, 3, 3)),
    potri(SQUARES),
    potri((3, 3), lower=False),
    gelqf((2, 3, 5)),
    gelqf((3, 3)),
    syevd(SQUARES),
    syevd((1, 1)),
    *by_elimination(SQUARES),
    *by_elimination((3, 3)),
    sumlogdiag(SQUARES),
    sumlogdiag((3, 3)),
    *movers("diag", SQUARES, offset=1),
    *movers("diag", (4, 4), offset=-2),
    *movers("trian", SQUARES),
    *movers("trian", (4, 4), offset=1),
    *movers("trian", (3, 3), offset=-1, lower=False),
    khatri_rao([3], 2),
    khatri_rao([2, 3, 4], 5),
    *attention(queries=3, keys=4, batch=2, heads=3, width=5),
    Internal("_cofactors", [Shuffled(SQUARES)], cofactors, slack=2),
    Internal(
        "_triangle",
        [SQUARES],
        lambda a: np.triu(a) * (1 - np.eye(4) / 2),
        {"lower": False, "diagonal": 0.5},
    ),
    Internal(
        "_split_heads",
        [(3, 2, 16)],
        lambda x: split_heads(x / 2, 2, 2),
        {"heads": 2, "num_args": 2, "scaled": True},
    ),
    Internal("_join_heads", [(4, 3, 5)] * 2, lambda *xs: join_heads(xs, 2), {"heads": 2}),
]


def vary(rng):
    def sizes(count, low=1, high=7):
        return tuple(rng.integers(low, high, count).tolist())

    def coins(*names):
        return {name: bool(rng.integers(2)) for name in names}

    def weight():
        return float(rng.integers(-8, 9)) / 4 or 1.0

    def matrices(rows, columns, is_transposed, batch, axis=None):
        rows, columns = (columns, rows) if is_transposed else (rows, columns)
        axis = len(batch) if axis is None else axis
        return (*batch[:axis], rows, *batch[axis:], columns)

    batch = sizes(rng.integers(3), high=4)
    m, n, depth = sizes(3)
    axis = int(rng.integers(len(batch) + 1))
    turns = coins("transpose_a", "transpose_b")
    a = matrices(m, depth, turns["transpose_a"], batch, axis)
    b = matrices(depth, n, turns["transpose_b"], batch, axis)
    yield gemm(a, b, **turns, alpha=weight(), axis=axis)
    c = matrices(m, n, False, batch, axis)
    yield gemm(a, b, c, **turns, alpha=weight(), beta=weight(), axis=axis - len(c))
    yield syrk((*batch, m, n), **coins("transpose"), alpha=weight())
    for name in ["trmm", "trsm"]:
        attrs = coins("transpose", "rightside", "lower")
        yield triangular(name, (*batch, m, n), **attrs, alpha=weight())

    squares = (*batch, n, n)
    yield potrf(squares, **coins("lower"))
    yield potri(squares, **coins("lower"))
    yield gelqf((*batch, min(m, n), max(m, n)))
    yield syevd(squares)
    yield from by_elimination(squares)
    yield sumlogdiag(squares)
    yield from movers("diag", squares, offset=int(rng.integers(1 - n, n)))
    yield from movers("trian", squares, offset=int(rng.integers(1 - n, n)) // 2, **coins("lower"))
    yield khatri_rao(sizes(rng.integers(1, 4)), n)
    yield from attention(*sizes(5, high=5))

    def batch_dot(a, b):
        return transposed(a, turns["transpose_a"]) @ transposed(b, turns["transpose_b"])

    a = matrices(m, depth, turns["transpose_a"], (2, *batch))
    b = matrices(depth, n, turns["transpose_b"], (2, *batch))
    yield Case("batch_dot", [a, b], batch_dot, turns)

    axes = (0 if turns["transpose_a"] else -1, -1 if turns["transpose_b"] else 0)
    a, b = (sizes(rng.integers(1, 3), high=5) for _ in range(2))
    a = (depth, *a) if turns["transpose_a"] else (*a, depth)
    b = (*b, depth) if turns["transpose_b"] else (depth, *b)
    yield Case("dot", [a, b], lambda a, b: np.tensordot(a, b, axes), turns)
