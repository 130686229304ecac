"""The operators behind sparse arrays. tests/ndarray/test_sparse.py has the arrays themselves."""

import numpy as np

from support.operator_cases import Case, Whole, given

OWN = "Plait's own"
NOT_DENSE = "MXNet's is not dense"


def parts(rows, columns, spare=0):
    """A random matrix's, with some empty rows and room for `spare` more entries."""
    rng = np.random.default_rng(rows)
    stored = (rng.random((rows, columns)) < 0.4) & (np.arange(rows) % 3 != 1)[:, None]
    indices = (*np.nonzero(stored)[1], *[-1] * spare)
    indptr = (0, *stored.sum(1).cumsum())
    return [
        Whole((rows, columns), 0, 1),
        Whole((len(indices),), -3, 4),
        given(indices),
        given(indptr),
    ]


def dense(matrix, data, indices, indptr):
    y = np.zeros_like(matrix)
    for row in range(len(y)):
        entries = slice(int(indptr[row]), int(indptr[row + 1]))
        y[row, indices[entries].astype(int)] = data[entries]
    return y


def csr_dot(rows, columns, rest, transpose_a=False, spare=0):
    def reference(*inputs):
        return np.tensordot(dense(*inputs[:4]), inputs[4], (0 if transpose_a else 1, 0))

    inputs = [*parts(rows, columns, spare), (rows if transpose_a else columns, *rest)]
    attrs = {"transpose_a": transpose_a}
    return Case("_csr_dot", inputs, reference, attrs, empty=[], unlike_mxnet=OWN)


def distinct(first, second):
    ids = np.concatenate([first.ravel(), second.clip(0, 6)]).astype(np.int64)
    rows = np.unique(ids[ids >= 0])
    return rows, np.where(ids >= 0, np.searchsorted(rows, ids), -1)


def retain(shape, count):
    def reference(x, ids):
        return (x.T * np.isin(np.arange(len(x)), ids)).T

    inputs = [shape, Whole((count,), -1, shape[0])]
    return Case("_sparse_retain", inputs, reference, empty=[1], unlike_mxnet=NOT_DENSE)


def square_sum(shape, axis, keepdims=False):
    def reference(x):
        return np.square(x).sum(axis, keepdims=keepdims)

    attrs = {"axis": axis, "keepdims": keepdims}
    return Case("_square_sum", [shape], reference, attrs, unlike_mxnet=NOT_DENSE)


def getnnz(shape, axis):
    return Case(
        "_contrib_getnnz",
        [Whole(shape, -1, 2)],
        lambda x: np.atleast_1d(np.count_nonzero(x, axis)),
        {"axis": axis},
        out_dtype=lambda _: np.dtype("int64"),
        integers=True,
        differentiable=False,
        unlike_mxnet=NOT_DENSE,
    )


CASES = [
    square_sum((4, 45), 0),
    square_sum((3, 5), 1, keepdims=True),
    getnnz((3, 500), None),
    getnnz((4, 5), 1),
    Case("_csr_to_dense", parts(7, 5, 2), dense, empty=[], unlike_mxnet=OWN),
    csr_dot(7, 5, (3,), spare=2),
    csr_dot(7, 5, (2, 3), transpose_a=True, spare=2),
    csr_dot(6, 9, ()),
    csr_dot(6, 9, (1,), transpose_a=True),
    csr_dot(60, 40, (150,)),
    csr_dot(60, 40, (150,), transpose_a=True),
    Case(
        "_distinct_ids",
        [Whole((2, 4), -1, 7), Whole((5,), -4, 12)],
        distinct,
        {"length": 7, "clipped": (1,)},
        out_dtype=lambda _: np.dtype("int64"),
        differentiable=False,
        unlike_mxnet=OWN,
    ),
    retain((6, 2, 3), 4),
    retain((5,), 3),
    Case("cast_storage", [(3, 4)], lambda x: x, {"stype": "default"}, integers=True),
]


def vary(rng):
    def shape():
        return tuple(rng.integers(1, 6, 2).tolist())

    yield retain(shape(), 3)
    yield square_sum(shape(), int(rng.integers(2)), bool(rng.integers(2)))
    yield getnnz(shape(), int(rng.integers(2)))
    yield Case("cast_storage", [shape()], lambda x: x, {"stype": "default"})
