"""What pooling does at the edges of an image, and with ties."""

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_imperative, call_symbolic


def pool(x, **attrs):
    return call_imperative(mx, "Pooling", attrs, [np.float32(x)[None, None]]).outputs[0][0, 0]


def pool_gradient(x, **attrs):
    heads = [np.ones_like(pool(x, **attrs))[None, None]]
    return call_symbolic(mx, "Pooling", attrs, [np.float32(x)[None, None]], True, heads).gradients[
        0
    ]


def test_padding_never_wins_a_maximum():
    np.testing.assert_array_equal(pool(-np.ones((3, 3)), kernel=(3, 3), pad=(1, 1)), -1)
    assert pool_gradient([-np.inf, -np.inf], kernel=(2,), pad=(1,)).tolist() == [[[2, 1]]]


def test_an_average_counts_padding_unless_told_not_to():
    attrs = {"kernel": (3, 3), "pad": (1, 1), "pool_type": "avg"}
    assert pool(np.ones((4, 4)), **attrs)[0, 0] == pytest.approx(4 / 9)
    assert pool(np.ones((4, 4)), **attrs, count_include_pad=False)[0, 0] == 1


@pytest.mark.parametrize("convention, result", [("valid", [2, 4]), ("full", [2, 4, 5])])
def test_pooling_conventions(convention, result):
    attrs = {"kernel": (3,), "stride": (2,), "pooling_convention": convention}
    assert pool(range(6), **attrs).tolist() == result


def test_same_takes_the_padding_that_mxnet_requires():
    attrs = {"kernel": (3,), "stride": (2,), "pad": (0, 0, 0), "pooling_convention": "same"}
    assert pool(range(7), **attrs).tolist() == [2, 4, 6, 6]


def test_the_first_of_equal_maxima_takes_the_gradient():
    assert pool_gradient([[0, 5], [5, 5]], kernel=(2, 2)).tolist() == [[[[0, 1], [0, 0]]]]


def test_nan_wins_a_maximum():
    x = [1, np.nan, 2, 3]
    np.testing.assert_array_equal(pool(x, kernel=(2,)), [np.nan, np.nan, 3])
    assert pool_gradient(x, kernel=(2,)).tolist() == [[[0, 2, 0, 1]]]
