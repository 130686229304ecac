"""Recording and backward passes, against results worked out by hand."""

import contextlib
import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import autograd, nd
from support.child import run_child


def leaf(values, grad_req="write", **options):
    x = nd.array(values, **options)
    x.attach_grad(grad_req)
    return x


@pytest.fixture
def x():
    return leaf([1, 2, 3])


@pytest.fixture
def w():
    return leaf([4, 5, 6])


def check(array, expected):
    assert_allclose(array.asnumpy(), expected, rtol=1e-5)


def modes():
    return autograd.is_recording(), autograd.is_training()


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


class TestViewsAndCopies:
    def test_views(self):
        x = leaf(np.arange(6))
        with autograd.record():
            table = x.reshape(3, -1)
            y = table[1:3].sum() + table[1] * table[0][1] + table.flatten()[2]
        y.backward()
        check(x.grad, [0, 5, 3, 3, 3, 3])

    def test_copies_change_device_and_dtype(self, x):
        target = nd.zeros(3, dtype="float16")
        with autograd.record():
            moved = x.as_in_context(mx.cpu(1)).astype("float64") * 3
            y = moved.copyto(target) * nd.array(x, dtype="float16")
        (gradient,) = autograd.grad(y, x)
        assert (gradient.context, gradient.dtype) == (mx.cpu(0), np.float32)
        check(gradient, [6, 12, 18])

    @pytest.mark.gpu
    def test_gradients_cross_between_devices(self, x):
        w = leaf([4, 5, 6], ctx=mx.gpu())
        with autograd.record():
            y = (x.as_in_context(mx.gpu()) * w).copyto(mx.cpu()) * x
        y.backward()
        check(x.grad, [8, 20, 36])
        check(w.grad, [1, 4, 9])

    def test_in_place_operators_and_out(self, x, w):
        total, product = nd.zeros(3), nd.empty(3)
        with autograd.record():
            total += x
            total *= w
            nd.elemwise_mul(total, x, out=product)
            nd.relu(product, out=product)
        product.backward()
        check(x.grad, [8, 20, 36])
        check(w.grad, [1, 4, 9])

    def test_a_write_to_a_view_reaches_its_base_and_the_other_views(self, x, w):
        with autograd.record():
            y = x * 2
            tail = y[1:]
            y[0] = 0
            y[2:] = w[:1]
            z = y.sum() + tail.sum() * 10
        z.backward()
        check(x.grad, [0, 22, 0])
        check(w.grad, [11, 0, 0])

    def test_a_recurrence_that_fills_one_array(self, w):
        states = nd.ones((4, 3))
        with autograd.record():
            for t in range(1, 4):
                states[t] = states[t - 1] * w
        states.backward()
        check(w.grad, [1 + 2 * v + 3 * v * v for v in (4, 5, 6)])

    def test_rows_that_were_taken_before_recording_are_assigned_back(self, x):
        table = nd.array([[1, 1, 1], [10, 10, 10]])
        rows = list(table)
        with autograd.record():
            for i, row in enumerate(rows):
                row *= x
                table[i] = row
        table.backward()
        check(x.grad, 11)

    def test_lists_of_arrays(self, x, w):
        table = nd.zeros((2, 3))
        with autograd.record():
            table[:] = [w * 2, [7, 8, 9]]
            y = nd.array([(x[0], x[1] * 3), ([5], x[0])])
        autograd.backward([table, y])
        check(y, [[[1], [6]], [[5], [1]]])
        check(x.grad, [2, 3, 0])
        check(w.grad, 2)

    def test_division_of_a_slice_in_place(self, x, w):
        with autograd.record():
            y = x * 1
            y[1:] /= w[1:]
        y.backward()
        check(w.grad, [0, -2 / 25, -3 / 36])

    @pytest.mark.parametrize("write", ["x += 1", "x[:] = 0", "x[1:] = w[1:]", "nd.relu(w, out=x)"])
    def test_a_leaf_cannot_be_overwritten_while_recording(self, write, x, w):
        with autograd.record(), pytest.raises(mx.MXNetError, match=r"autograd\.pause"):
            exec(write, {"x": x, "w": w, "nd": nd})
        check(x, [1, 2, 3])


class TestOverwriting:
    @pytest.mark.parametrize(
        "write",
        [
            "c += 1",
            "c[2] = 0",
            "c.reshape(3, 1)[:] = 0",
            "nd.relu(c, out=c.detach())",
            "mx.engine.push(lambda c: None, writes=[c])",
        ],
    )
    def test_a_saved_array_that_changed_is_an_error_that_changes_nothing(self, write, x, w):
        c = nd.ones(3)
        with autograd.record():
            y = x * c + w
        exec(write, {"c": c, "nd": nd, "mx": mx})
        with pytest.raises(mx.MXNetError, match=r"\[broadcast_mul\].*input 'rhs'.*overwritten"):
            y.backward()
        check(w.grad, 0)
        check(autograd.grad(y, w)[0], 1)

    def test_a_saved_output(self, x):
        with autograd.record():
            y = x.exp()
            y += 1
        with pytest.raises(mx.MXNetError, match=r"\[exp\].*the output.*overwritten"):
            y.backward()

    def test_what_no_rule_reads_may_change_and_a_wait_is_no_write(self, x):
        c = nd.array([7, 8, 9])
        with autograd.record():
            y = x * c
        x[:] = 0
        y[:] = 0
        c.wait_to_write()
        y.backward()
        check(x.grad, [7, 8, 9])

    def test_only_writes_to_the_saved_part_count(self, x):
        table = nd.ones((3, 3))
        with autograd.record():
            y = x * table[1]
        table[0] = table[2] = 5
        y.backward(retain_graph=True)
        check(x.grad, 1)
        table[1, 2] = 5
        with pytest.raises(mx.MXNetError, match="overwritten"):
            y.backward()

    def test_writes_count_when_they_are_pushed(self, x):
        c, gate = nd.zeros(3), threading.Event()
        mx.engine.push(lambda c: gate.wait(30), writes=[c])
        try:
            c += 2
            with autograd.record():
                y, z = x * c, x * c
            y.backward()
            c += 2
            with pytest.raises(mx.MXNetError, match="overwritten"):
                z.backward()
        finally:
            gate.set()
        check(x.grad, 2)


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


class TestFunction:
    def test_it_takes_part_in_a_pass(self, x, w):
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
    def test_its_answer_broadcasts(self, answer, x):
        with autograd.record():
            y = Answering(answer)(x)
        y.backward()
        check(x.grad, [5, 5, 5])

    def test_what_it_saved_must_not_change(self, x, w):
        with autograd.record():
            y, _ = Product()(x, w)
        w += 1
        with pytest.raises(mx.MXNetError, match=r"\[Product\].*overwritten"):
            y.backward()

    def test_it_has_no_second_derivative(self, x, w):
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
    def test_a_wrong_answer(self, answer, error, message, x):
        with autograd.record():
            y = Answering(answer)(x)
        with pytest.raises(error, match=message):
            y.backward()
        assert modes() == (False, False)

    @pytest.mark.parametrize("write", ["y += f(y, y)[0]", "y[1:] = f(y[:2], y[:2])[0]"])
    def test_one_whose_result_is_written_to_its_input_is_freed(self, write, x):
        with autograd.record():
            scope = {"f": Product(), "y": x * 2}
            exec(write, scope)
        alive = weakref.ref(scope["f"])
        scope.clear()
        assert not alive()

    def test_one_that_keeps_its_output_is_freed_with_it(self, x):
        function = Answering(None)
        with autograd.record():
            y = function(x)
        alive = weakref.ref(function)
        del function
        assert alive()
        del y
        assert not alive()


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

    def test_a_function_is_refused(self, x):
        with autograd.record():
            y = Answering(None)(x)
        with pytest.raises(mx.MXNetError, match=r"\[Answering\]"):
            autograd.get_symbol(y)


class TestMemory:
    MIB = 1 << 20

    @pytest.fixture
    def used(self):
        """Gives the MiB that are live, and their peak since the last call."""

        def measure():
            nd.waitall()
            stats = mx.storage.memory_stats()
            mx.storage.reset_peak()
            return round((stats.live - before) / self.MIB), round((stats.peak - before) / self.MIB)

        gc.collect()
        nd.waitall()
        before = mx.storage.memory_stats().live
        return measure

    def test_only_what_rules_read_is_kept_and_only_until_backward(self, used):
        x = leaf(np.ones(self.MIB // 4))
        with autograd.record():
            y = x
            for _ in range(5):
                y = (y * 2 + 1).tanh()
            y = y.sum()
        assert used()[0] == 2 + 5
        y.backward()
        assert used()[0] == 2

    def test_a_gradient_goes_straight_to_its_buffer_and_others_are_not_computed(self, used):
        weight, frozen = leaf(np.ones((1024, 1024))), nd.ones((1024, 1024))
        with autograd.record():
            y = nd.dot(nd.dot(nd.dot(nd.ones((1, 1024)), weight), frozen), weight)
        used()
        y.backward()
        assert used()[1] < 12 + 4 + 4  # The second term may pass through scratch memory.
        with autograd.record():
            y = nd.dot(nd.dot(nd.ones((1, 1024)), weight), frozen)
        used()
        y.backward()
        assert used()[1] < 12 + 4
        assert_array_equal(weight.grad.asnumpy(), 1024)

    def test_long_chains_need_no_stack(self):
        code = """
            class Same(mx.autograd.Function):
                def forward(self, x):
                    self.save_for_backward(x)
                    return x + 0

            def chain(step, length):
                with mx.autograd.record():
                    y = x
                    for _ in range(length):
                        y = step(y)
                return y

            def work():
                chain(lambda y: y + x, 100_000).backward()
                print(x.grad.asscalar(), len(mx.autograd.get_symbol(chain(abs, 20_000))))
                chain(lambda y: y * x, 100_000)
                chain(lambda y: Same()(y), 10_000)

            x = mx.nd.ones(1)
            x.attach_grad()
            threading.stack_size(256 << 10)
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        """
        assert run_child(code) == "100001.0 1"
