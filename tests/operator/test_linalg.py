"""Matrices that are singular, not finite, empty or large, and shapes that do not fit."""

import re

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_imperative, call_symbolic

FACTORISATIONS = ["potrf", "potri", "gelqf", "syevd", "inverse", "det", "slogdet"]


def linalg(name, *inputs, **attrs):
    return call_imperative(
        mx, f"_linalg_{name}", attrs, [np.array(x, float) for x in inputs]
    ).outputs


def gradient(name, a, *heads):
    arrays = [np.array(x, float) for x in (a, *heads)]
    return call_symbolic(mx, f"_linalg_{name}", {}, arrays[:1], heads=arrays[1:]).gradients[0]


@pytest.mark.parametrize(
    "name, matrix, message",
    [
        ("potrf", [[1, 2], [2, 1]], "matrix 1 is not positive definite"),
        ("potri", [[1, 0], [2, 0]], "matrix 1 is singular"),
        ("inverse", [[1, 2], [2, 4]], "matrix 1 is singular"),
    ],
)
def test_a_matrix_with_no_answer_is_named(name, matrix, message):
    with pytest.raises(mx.MXNetError, match=rf"\[_linalg_{name}\].*{message}"):
        linalg(name, [np.eye(2), matrix])
    with pytest.raises(mx.MXNetError, match=message):
        mx.nd.waitall()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", FACTORISATIONS)
def test_a_matrix_that_is_not_finite_gives_nan_and_spares_the_others(name, value):
    stack = np.stack([np.eye(40) * 2] * 2)
    stack[1, 7, 3] = value
    for y, alone in zip(linalg(name, stack), linalg(name, stack[:1]), strict=True):
        np.testing.assert_array_equal(y[:1], alone)
        assert np.isnan(y[1]).all()


@pytest.mark.parametrize("name", ["potrf", "potri", "syevd", "trmm", "trsm"])
def test_the_other_triangle_is_not_read(name):
    others = [np.ones((2, 3))] * name.startswith("tr")
    clean, dirty = (linalg(name, [[4, corner], [1, 3]], *others) for corner in (0, np.nan))
    np.testing.assert_array_equal(dirty[0], clean[0])
    assert np.isfinite(clean[0]).all()


def test_gemm_with_beta_0_does_not_read_c():
    assert linalg("gemm", [[2]], [[3]], [[np.nan]], beta=0)[0] == 6


def test_determinants_do_not_overflow_on_the_way():
    a = np.diag([1e200, 1e200, -1e-200, 1e-200])
    assert linalg("det", a)[0] == pytest.approx(-1)
    assert np.ravel(linalg("slogdet", a[:3, :3] * 1e100)) == pytest.approx([-1, 500 * np.log(10)])


def test_determinants_of_singular_and_empty_matrices():
    assert np.ravel(linalg("slogdet", [[1, 2], [2, 4]])).tolist() == [0, -np.inf]
    assert linalg("det", np.zeros((2, 0, 0)))[0].tolist() == [1, 1]


@pytest.mark.parametrize(
    "matrix, cofactors",
    [
        ([[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        ([[0, 1], [0, 0]], [[0, 0], [-1, 0]]),
        (np.ones((3, 3)), np.zeros((3, 3))),
        (np.zeros((3, 3)), np.zeros((3, 3))),
        ([[0]], [[1]]),
    ],
)
def test_the_gradient_of_a_zero_determinant(matrix, cofactors):
    np.testing.assert_allclose(gradient("det", matrix, [1]), cofactors, atol=1e-14)


def test_equal_eigenvalues_have_a_finite_gradient():
    actual = gradient("syevd", np.eye(2), [[1, 2], [3, 4]], [1, 1])
    np.testing.assert_allclose(actual, np.eye(2))


def test_matrices_large_enough_for_blocked_routines(rng):
    x = rng.normal(size=(150, 170))
    a = x @ x.T + np.eye(150)
    (factor,), (q, lower), (u, values) = linalg("potrf", a), linalg("gelqf", x), linalg("syevd", a)
    for actual, expected in [
        (factor @ factor.T, a),
        (lower @ q, x),
        (u.T * values @ u, a),
        (linalg("potri", factor)[0] @ a, np.eye(150)),
        (linalg("inverse", x[:, :150])[0] @ x[:, :150], np.eye(150)),
    ]:
        np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(
    "name, shapes, attrs, message",
    [
        ("potrf", [(3,)], {}, "at least 2 axes, got (3,)"),
        ("det", [(2, 3)], {}, "must be square, got 2 by 3"),
        ("gelqf", [(3, 2)], {}, "no more rows than columns, got 3 by 2"),
        ("gemm2", [(2, 3), (2, 3)], {}, "inner dimensions must match, got 3 and 2"),
        ("gemm2", [(2, 3, 3), (1, 3, 3)], {}, "batch axis 0, got 2 and 1"),
        ("gemm2", [(3, 3), (3, 3)], {"axis": -1}, "axis=-1 is the last axis"),
        ("gemm", [(2, 3), (3, 2), (1, 2)], {}, "'C' must have shape (2, 2)"),
        ("trsm", [(2, 2), (2, 3)], {"rightside": True}, "'A' must have shape (3, 3)"),
        ("extractdiag", [(3, 3)], {"offset": -4}, "offset=-4 is outside matrices of side 3"),
        ("makediag", [(3,)], {"offset": -(2**63)}, "is too far out"),
        ("maketrian", [(4,)], {}, "no triangle has 4 elements"),
    ],
)
def test_shapes_that_do_not_fit(name, shapes, attrs, message):
    with pytest.raises(mx.MXNetError, match=re.escape(message)):
        linalg(name, *map(np.ones, shapes), **attrs)
