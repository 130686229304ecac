"""`autograd.Function`: operations with a gradient of their own."""

import weakref

import pytest

import plait as mx
from plait import autograd, nd
from support.autograd import check, modes


class Product(autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(a, b)
        self.modes = [modes()]
        return a * b, a

    def backward(self, dy, da):
        self.modes.append(modes())
        a, b = self.saved_tensors
        dy *= 2
        return dy * b / 2 + da, dy * a / 2


class Answering(autograd.Function):
    def __init__(self, answer):
        self.answer = answer

    def forward(self, x):
        self.y = x + 1
        return self.y

    def backward(self, dy):
        return self.answer(dy)


def test_it_takes_part_in_a_pass(x, w):
    function, head = Product(), nd.ones(3)
    with autograd.record():
        y, _ = function(x * 2, w)
        z = y + x
    z.backward(head, train_mode=False)
    check(x.grad, [9, 11, 13])
    check(w.grad, [2, 4, 6])
    check(head, 1)
    assert function.modes == [(False, True), (False, False)]
    with pytest.raises(mx.MXNetError, match="one recorded call"):
        function(x, w)


@pytest.mark.parametrize("answer", [lambda dy: dy[0] * 5, lambda dy: dy[None] * 5])
def test_its_answer_broadcasts(answer, x):
    with autograd.record():
        y = Answering(answer)(x)
    y.backward()
    check(x.grad, [5, 5, 5])


def test_what_it_saved_must_not_change(x, w):
    with autograd.record():
        y, _ = Product()(x, w)
    w += 1
    with pytest.raises(mx.MXNetError, match=r"\[Product\].*overwritten"):
        y.backward()


def test_it_has_no_second_derivative(x, w):
    with autograd.record():
        y, _ = Product()(x, w)
    (first,) = autograd.grad(y, x, create_graph=True)
    check(first, [4, 5, 6])
    with pytest.raises(mx.MXNetError, match=r"\[Product\].*second derivative"):
        first.backward()


@pytest.mark.parametrize(
    "answer, error, message",
    [
        (lambda dy: (dy, dy), mx.MXNetError, "must return 1 gradient"),
        (lambda dy: dy[1:], mx.MXNetError, r"shape \(3,\) for input 0"),
        (lambda dy: dy.asnumpy(), TypeError, "must be NDArrays"),
        (lambda dy: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_wrong_answer(answer, error, message, x):
    with autograd.record():
        y = Answering(answer)(x)
    with pytest.raises(error, match=message):
        y.backward()
    assert modes() == (False, False)


@pytest.mark.parametrize("write", ["y += f(y, y)[0]", "y[1:] = f(y[:2], y[:2])[0]"])
def test_one_whose_result_is_written_to_its_input_is_freed(write, x):
    with autograd.record():
        scope = {"f": Product(), "y": x * 2}
        exec(write, scope)
    alive = weakref.ref(scope["f"])
    scope.clear()
    assert not alive()


def test_one_that_keeps_its_output_is_freed_with_it(x):
    function = Answering(None)
    with autograd.record():
        y = function(x)
    alive = weakref.ref(function)
    del function
    assert alive()
    del y
    assert not alive()


def test_it_has_no_symbol(x):
    with autograd.record():
        y = Answering(None)(x)
    with pytest.raises(mx.MXNetError, match=r"\[Answering\]"):
        autograd.get_symbol(y)
