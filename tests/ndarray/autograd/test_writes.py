"""Gradients through views and writes, and the writes that make a recording useless."""

import threading

import numpy as np
import pytest

import plait as mx
from plait import autograd, nd
from support.autograd import check, leaf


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
