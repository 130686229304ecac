"""Helpers for the tests of autograd."""

from numpy.testing import assert_allclose

from plait import autograd, nd


def leaf(values, grad_req="write", **options):
    x = nd.array(values, **options)
    x.attach_grad(grad_req)
    return x


def check(array, expected):
    assert_allclose(array.asnumpy(), expected, rtol=1e-5)


def modes():
    return autograd.is_recording(), autograd.is_training()
