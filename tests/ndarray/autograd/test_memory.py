"""What a recording keeps, and for how long."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import autograd, nd
from support.autograd import leaf
from support.child import run_child

MIB = 1 << 20


@pytest.fixture
def used():
    """Gives the MiB that are live, and their peak since the last call."""

    def measure():
        nd.waitall()
        stats = mx.storage.memory_stats()
        mx.storage.reset_peak()
        return round((stats.live - before) / MIB), round((stats.peak - before) / MIB)

    gc.collect()
    nd.waitall()
    before = mx.storage.memory_stats().live
    return measure


def test_only_what_rules_read_is_kept_and_only_until_backward(used):
    x = leaf(np.ones(MIB // 4))
    with autograd.record():
        y = x
        for _ in range(5):
            y = (y * 2 + 1).tanh()
        y = y.sum()
    assert used()[0] == 2 + 5
    y.backward()
    assert used()[0] == 2


def test_a_gradient_goes_straight_to_its_buffer_and_others_are_not_computed(used):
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


def test_long_chains_need_no_stack():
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
