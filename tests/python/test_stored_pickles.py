"""A pickle names the modules that rebuild its objects, so those must stay where they are."""

import pickle
from pathlib import Path

import pytest

import plait as mx

DENSE = [[0, 1.5, 0], [0, 0, 0], [2, 0, -3]]


@pytest.fixture(scope="module")
def stored():
    """Written by an earlier release. Never write it again."""
    return pickle.loads((Path(__file__).parent / "stored" / "objects.pickle").read_bytes())


@pytest.mark.parametrize(
    "name, stype, dtype",
    [("dense", "default", "float16"), ("csr", "csr", "float32"), ("row_sparse", "row_sparse", "f")],
)
def test_arrays(stored, name, stype, dtype):
    values = stored[name].asnumpy()
    assert (stored[name].stype, values.dtype, values.tolist()) == (stype, dtype, DENSE)


def test_the_symbol_of_twice_x_plus_one(stored):
    assert stored["symbol"].eval(x=mx.nd.array([3, -1]))[0].asnumpy().tolist() == [7, -1]


def test_the_sampler_whose_weight_is_all_on_its_third_class(stored):
    assert stored["sampler"].sample(20).asnumpy().tolist() == [2] * 20
