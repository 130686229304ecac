import itertools

import numpy as np

from support.operator_cases import Case, Uniform

CUBE = (2, 3, 4)


def running(function, x, axis, exclusive, reverse):
    if axis is None:
        return running(function, x.ravel(), 0, exclusive, reverse)
    axes = sorted(i % x.ndim for i in np.array(axis, int, ndmin=1))
    front = range(len(axes))
    moved = np.moveaxis(x, axes, front)
    length = int(np.prod(moved.shape[: len(axes)]))
    runs = moved.reshape(length, *moved.shape[len(axes) :])[:: -1 if reverse else 1]
    start = np.full((1, *runs.shape[1:]), function.identity, x.dtype)
    results = function.accumulate(np.concatenate([start, runs]))
    results = (results[:-1] if exclusive else results[1:])[:: -1 if reverse else 1]
    return np.moveaxis(results.reshape(moved.shape), front, axes)


def scan(op, data, axis, exclusive=False, reverse=False, dtype=None, **more):
    function = {"cumsum": np.add, "cumprod": np.multiply}[op]
    given = {"dtype": dtype, "exclusive": exclusive, "reverse": reverse}
    attrs = {key: value for key, value in given.items() if value}
    if op == "cumprod" or exclusive or reverse or isinstance(axis, tuple) or (axis or 0) < 0:
        more["unlike_mxnet"] = "Plait's own"
    if dtype:
        more["out_dtype"] = lambda _: np.dtype(dtype)
    return Case(
        op,
        [data],
        lambda x: running(function, x, axis, exclusive, reverse),
        {"axis": axis, **attrs},
        integers=True,
        **more,
    )


def discounted_sum(factors, terms):
    sums = np.zeros_like(terms)
    for i in range(1, sums.shape[1]):
        sums[:, i] = terms[:, i - 1] + factors[:, i - 1] * sums[:, i - 1]
    return sums


CASES = [
    scan("cumsum", (3, 6001), 1, slack=4),
    scan("cumsum", (33, 515), 0, reverse=True),
    scan("cumprod", Uniform((2, 1100), 0.99, 1), 1, slack=4),
    Case(
        "_discounted_sum",
        [Uniform((2, 37, 2), -1, 1), (2, 37, 2)],
        discounted_sum,
        {"axis": 1, "exclusive": True},
        unlike_mxnet="Plait's own",
    ),
]
for op in ["cumsum", "cumprod"]:
    CASES += [
        scan(op, (2, 3), None),
        scan(op, CUBE, 1, dtype="float64"),
        scan(op, CUBE, (1, 2), exclusive=True),
        scan(op, (2, 3, 2, 2), (2, 0), reverse=True),
        scan(op, CUBE, ()),
    ]
    for flags in itertools.product([False, True], repeat=2):
        CASES += [scan(op, (2, 7), -1, *flags), scan(op, CUBE, 1, *flags)]


def vary(rng):
    shape = tuple(rng.integers(1, 6, rng.integers(1, 4)).tolist())
    order = rng.permutation(len(shape)).tolist()
    axes = tuple(order[: rng.integers(1, 4)])
    yield scan("cumsum", shape, rng.choice([None, order[0]]))
    yield scan("cumsum", shape, axes, *(rng.random(2) < 0.5).tolist())
    yield scan("cumprod", Uniform(shape, -1, 1), axes, *(rng.random(2) < 0.5).tolist())
