"""Recording and backward passes, against results worked out by hand."""

import contextlib
import threading

import numpy as np
import pytest

import plait as mx
from plait import autograd, nd
from support.autograd import check, leaf, modes


class TestModes:
    def test_scopes_nest_and_survive_errors(self):
        with autograd.record():
            assert modes() == (True, True)
            with autograd.predict_mode():
                assert modes() == (True, False)
            with contextlib.suppress(KeyError), autograd.pause():
                assert modes() == (False, False)
                with autograd.train_mode():
                    assert modes() == (False, True)
                    raise KeyError
            assert modes() == (True, True)
        assert modes() == (False, False)

    def test_setters_return_the_old_value(self):
        assert [autograd.set_recording(on) for on in (1, 1, 0)] == [False, True, True]
        assert [autograd.set_training(on) for on in (1, 0, 0)] == [False, True, False]

    def test_each_thread_has_its_own(self):
        seen = []
        with autograd.record():
            thread = threading.Thread(target=lambda: seen.append(modes()))
            thread.start()
            thread.join()
            mx.engine.push(lambda: seen.append(modes()))
            nd.waitall()
        assert seen == [(False, False)] * 2

    def test_threads_differentiate_through_one_leaf(self, w):
        results = {}

        def work(factor):
            total = nd.zeros(3)
            for _ in range(300):
                with autograd.record():
                    y = w * w * factor
                total += autograd.grad(y, w)[0]
            results[factor] = total

        threads = [threading.Thread(target=work, args=(factor,)) for factor in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        for factor in range(4):
            check(results[factor], 600 * factor * w.asnumpy())

    def test_dropout_steps_back_through_the_forward_mask(self):
        x = leaf(np.ones(1000))
        with autograd.record():
            y = nd.Dropout(x, p=0.5)
        y.backward(train_mode=False)
        assert set(y.asnumpy()) == {0, 2}
        check(x.grad, y.asnumpy())

    @pytest.mark.parametrize("training", [False, True])
    def test_batch_norm_steps_back_in_its_forward_mode(self, training):
        x = leaf([[1], [3]])
        one, zero = nd.ones(1), nd.zeros(1)
        with autograd.record(training):
            y = nd.BatchNorm(x, one, zero, zero.copy(), one * 4, eps=0)
        y.backward(train_mode=not training)
        check(x.grad, [[0], [0]] if training else [[0.5], [0.5]])


class TestBackward:
    def test_terms_add_up(self, x, w):
        with autograd.record():
            h = x * w
            y = h * h + h + x
        y.backward()
        check(x.grad, [37, 106, 223])
        check(w.grad, [9, 42, 111])

    def test_several_heads_with_their_gradients(self, x):
        given = nd.array([7, 8, 9], dtype="float64")
        with autograd.record():
            y = x * 2
            z = y + 1
        autograd.backward([y, z, x, z], [None, given, None, given])
        check(x.grad, [31, 35, 39])
        check(given, [7, 8, 9])

    def test_a_null_request_takes_the_gradient_away(self, x, w):
        x.attach_grad("null")
        with autograd.record():
            y = x * w
        y.backward()
        assert x.grad is None
        check(w.grad, [1, 2, 3])

    @pytest.mark.parametrize("grad_req, expected", [("write", 2), ("add", 9), ("null", 5)])
    def test_requests(self, grad_req, expected, x, w):
        gradient = nd.full(3, 5)
        autograd.mark_variables(x, gradient, grad_req)
        for _ in range(2):
            with autograd.record():
                y = x + w + x
            y.backward()
        check(gradient, [expected] * 3)

    @pytest.mark.parametrize(
        "block", [nd.BlockGrad, lambda x: x > 1, lambda x: x.astype("int32").astype("float32")]
    )
    def test_a_blocked_gradient_is_zero(self, block, x, w):
        x.grad[:] = 5
        with autograd.record():
            y = block(x) * w
        y.backward()
        check(x.grad, 0)

    def test_detached_and_paused_work_is_constant(self, x):
        with autograd.record():
            with autograd.pause():
                c = x * 2
            y = x * x.detach() + c
        y.backward()
        check(x.grad, [1, 2, 3])
        assert y.grad is None

    def test_the_recording_is_freed_unless_retained(self, x):
        with autograd.record():
            h = x * x
            y, z = h * 2, h * 3
        y.backward(retain_graph=True)
        y.backward()
        check(x.grad, [4, 8, 12])
        for head in (y, z):
            with pytest.raises(mx.MXNetError, match="retain_graph=True"):
                head.backward()

    def test_a_state_from_the_last_step_is_constant(self, w):
        state = nd.ones(3)
        for _ in range(2):
            with autograd.record():
                state = state * w
            state.backward()
        check(w.grad, [4, 5, 6])

    def test_a_gradient_may_be_read_by_the_pass_that_writes_it(self, x):
        x.grad[:] = 3
        with autograd.record():
            y = x * x.grad + x * 5
        y.backward(x.grad)
        check(x.grad, 24)

    def test_an_operator_with_no_gradient_fails_only_if_one_is_needed(self, x, w):
        with autograd.record():
            stepped = nd.sgd_update(x, w, lr=1)
            y = nd.BlockGrad(stepped) * w
        with pytest.raises(mx.MXNetError, match=r"\[sgd_update\].* no gradient"):
            stepped.backward()
        y.backward()
        check(w.grad, -3)

    def test_a_shape_that_depends_on_values(self, x):
        with autograd.record():
            y = nd.contrib.boolean_mask(x, nd.array([1, 0, 1])).square()
        y.backward()
        check(x.grad, [2, 0, 6])

    @pytest.mark.parametrize(
        "call, error, message",
        [
            (lambda x: nd.ones(3).backward(), mx.MXNetError, "autograd.record"),
            (lambda x: x.backward(nd.ones(2)), mx.MXNetError, r"\(3,\).*\(2,\)"),
            (lambda x: x.backward([1, 2, 3]), TypeError, "out_grad"),
            (lambda x: autograd.backward([x, x], [x]), ValueError, "head_grads must have 2"),
            (lambda x: autograd.backward([None]), TypeError, "heads must be NDArrays"),
            (lambda x: x.attach_grad("over"), ValueError, "grad_req"),
            (lambda x: autograd.mark_variables(x, nd.ones(2)), mx.MXNetError, "like its variable"),
            (lambda x: autograd.grad(x, nd.ones(3)), mx.MXNetError, "attach_grad"),
            (lambda x: autograd.grad(x, leaf([1])), mx.MXNetError, "not computed from it"),
            (lambda x: autograd.get_symbol(nd.ones(3)), mx.MXNetError, "no recording"),
        ],
    )
    def test_misuse(self, call, error, message, x):
        with pytest.raises(error, match=message):
            call(x)


class TestGrad:
    def test_it_leaves_attached_gradients_alone(self, x, w):
        with autograd.record():
            h = x * w
            y = h + x
        head = nd.array([1, 2, 3])
        by_x, by_h = autograd.grad(y, [x, h], head)
        by_h += 1
        check(by_x, [5, 12, 21])
        check(by_h, [2, 3, 4])
        check(head, [1, 2, 3])
        check(x.grad, 0)

    def test_derivatives_of_every_order(self, x):
        with autograd.record():
            y = x**3 + x.exp()
        for polynomial in ([3, 12, 27], [6, 12, 18], 6):
            (y,) = autograd.grad(y, [x], create_graph=True)
            check(y, polynomial + np.exp([1, 2, 3]))

    def test_a_gradient_penalty(self, rng):
        data, weight = rng.normal(size=(4, 3)), rng.normal(size=(2, 3))
        x, w = leaf(data, dtype="float64"), leaf(weight, dtype="float64")
        with autograd.record():
            score = nd.FullyConnected(x, w, num_hidden=2, no_bias=True).tanh()
            penalty = autograd.grad(score, x, create_graph=True)[0].square().sum()
        penalty.backward()

        y = np.tanh(data @ weight.T)
        slope = 1 - y * y
        outer = 2 * slope @ weight
        check(w.grad, slope.T @ outer + (outer @ weight.T * -2 * y * slope).T @ data)

    def test_second_derivatives_through_views_and_writes(self, x):
        with autograd.record():
            y = x * x
            y[1:] *= x[:2]  # a², ab², bc²
            (first,) = autograd.grad(y, x, create_graph=True)
        check(first, [6, 13, 12])
        first.backward()
        check(x.grad, [6, 12, 10])


class TestSymbol:
    def test_it_computes_the_same(self, x):
        c = nd.array([1, -2, 3])
        with autograd.record():
            y = nd.relu(x * c + c)
            y[:1] = y[2:] * 2
            y = y.reshape(-1, 1)
        symbol = autograd.get_symbol(y)
        assert symbol.list_arguments() == ["var0", "var1"]
        again = mx.sym.load_json(symbol.tojson())
        check(again.bind(mx.cpu(), [x, c]).forward()[0], [[24], [0], [12]])
