import pytest

from support.autograd import leaf


@pytest.fixture
def x():
    return leaf([1, 2, 3])


@pytest.fixture
def w():
    return leaf([4, 5, 6])
