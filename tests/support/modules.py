"""Steps and compares modules, alone or as two workers in threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

from numpy.testing import assert_allclose

import plait as mx
from plait import nd


def parameters(module):
    weights, aux_states = module.get_params()
    return {name: array.asnumpy() for name, array in (weights | aux_states).items()}


def assert_same_parameters(module, expected):
    actual = parameters(module)
    for name, value in parameters(expected).items():
        assert_allclose(actual[name], value, atol=2e-5, err_msg=name)


def stepped(module, batches):
    for one in batches:
        module.forward_backward(one)
        module.update()
    return module


class ThreadStore(mx.kv.KVStore):
    """One of two stores, whose workers are threads."""

    num_workers, rank = 2, None

    def __init__(self, rank, board, barrier):
        super().__init__()
        self.rank, self.board, self.barrier = rank, board, barrier

    def exchange(self, key, arrays):
        self.board[self.rank] = key, sum(array.asnumpy() for array in arrays)
        self.barrier.wait()
        keys, values = zip(self.board[0], self.board[1], strict=True)
        self.barrier.wait()
        assert keys[0] == keys[1]
        return values

    def init(self, key, value):
        super().init(key, nd.array(self.exchange(key, [value])[0]))

    def pushpull(self, key, value, out=None, priority=0):
        lists = [item if isinstance(item, list) else [item] for item in value]
        sums = [nd.array(sum(self.exchange(*pair))) for pair in zip(key, lists, strict=True)]
        super().pushpull(key, sums, out)


def on_two_workers(work):
    shared = {}, threading.Barrier(2, timeout=20)
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, [ThreadStore(rank, *shared) for rank in range(2)]))
