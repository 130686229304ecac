import numpy as np
import pytest

import plait as mx
from plait import nd
from support.sparse import check

VALUES = np.arange(8, dtype=np.float32).reshape(4, 2)


@pytest.fixture(params=["local", "device"])
def store(request):
    store = mx.kv.create(request.param)
    store.init([3, "w"], [nd.array(VALUES), nd.array(VALUES).tostype("row_sparse")])
    return store


def pulled(store, key):
    out = nd.empty((4, 2))
    store.pull(key, out)
    return out


@pytest.mark.parametrize("kind", ["local", "device", "nccl"])
def test_it_is_alone(kind):
    store = mx.kv.create(kind.upper())
    store.barrier()
    assert (store.type, store.rank, store.num_workers) == (kind, 0, 1)


def test_a_push_replaces_the_value_with_the_sum_over_devices(store):
    terms = [nd.full((4, 2), i + 1, mx.cpu(i)) for i in range(3)]
    store.push([3, "w"], [terms, terms[1]])
    terms[1][:] = 0
    outs = [[nd.empty((4, 2), mx.cpu(i)) for i in range(2)] for _ in range(2)]
    store.pull([3, "w"], outs)
    for total, arrays in zip((6, 2), outs, strict=True):
        for array in arrays:
            check(array, "default", np.full((4, 2), total))


def test_pushpull_and_broadcast(store):
    terms, out = [nd.ones((4, 2)), nd.array(VALUES)], nd.empty((4, 2))
    store.pushpull(3, terms)
    check(terms[0], "default", VALUES + 1)
    store.pushpull(3, terms, out)
    check(out, "default", 2 * VALUES + 2)
    store.broadcast("new", terms[1], out)
    terms[1][:] = 0
    for array in (out, pulled(store, "new")):
        check(array, "default", VALUES + 1)


@pytest.mark.parametrize("key", [3, "w"])
def test_an_optimizer_takes_the_pushes_as_gradients(store, key):
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.5))
    rows = [nd.sparse.row_sparse_array(([[2, 4]], [row]), (4, 2)) for row in (0, 3)]
    store.push(key, rows)
    store.push(key, rows[1])
    check(pulled(store, key), "default", VALUES - np.outer([1, 0, 0, 2.5], [1, 2]))


def test_a_function_may_update(store):
    def add(key, total, stored):
        stored += total * key

    store._set_updater(add)
    store.push(3, nd.ones((4, 2)))
    check(pulled(store, 3), "default", VALUES + 3)


@pytest.mark.parametrize("key", [3, "w"])
def test_rows_are_pulled(store, key):
    outs = [nd.ones((4, 2)).tostype("row_sparse") for _ in range(2)]
    store.pull(key, outs)
    check(outs[0], "row_sparse", np.ones((4, 2)))
    store.row_sparse_pull(key, outs, row_ids=[nd.array([[3, 1], [1, 1]]), nd.array([])])
    check(outs[0], "row_sparse", VALUES * [[0], [1], [0], [1]], rows=[1, 3])
    check(outs[1], "row_sparse", 0 * VALUES, rows=[])
    store.pull(key, outs, ignore_sparse=False)
    check(outs[1], "row_sparse", VALUES)


ROWS = nd.sparse.zeros("row_sparse", (4, 2))


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda s: s.init(3, nd.ones(1)), mx.MXNetError, "key 3 has a value already"),
        (lambda s: s.pull("3", nd.ones(1)), mx.MXNetError, "key '3' has no value"),
        (lambda s: s.push(3, nd.ones(1)), mx.MXNetError, r"holds shape \(4, 2\), got \(1,\)"),
        (lambda s: s.push([3, "w"], [ROWS]), ValueError, "need a list of 2 values"),
        (lambda s: s.push(1.5, ROWS), TypeError, "int or a string"),
        (lambda s: s.pull(3), TypeError, "expected an NDArray"),
        (
            lambda s: s.row_sparse_pull(3, nd.ones((4, 2)), 0, nd.ones(1)),
            mx.MXNetError,
            "must be row",
        ),
        (
            lambda s: s.row_sparse_pull(3, ROWS, 0, nd.array([4])),
            mx.MXNetError,
            "index 4 is out of",
        ),
        (lambda s: s.row_sparse_pull(3, ROWS, 0, [nd.ones(1)] * 2), ValueError, "row_ids has 2"),
        (lambda s: mx.kv.create("horovod"), NotImplementedError, "use 'local'"),
        (lambda s: mx.kv.create("dist_async"), NotImplementedError, "not offered.*'dist_sync'"),
    ],
)
def test_faults_are_named(store, call, error, message):
    with pytest.raises(error, match=message):
        call(store)
