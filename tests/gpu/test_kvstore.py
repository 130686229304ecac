"""Stores with values on GPUs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from plait.kvstore._access import values_of
from support.child import run_child
from support.gpus import LIBRARY, OPEN_EMULATOR, needs_emulator
from support.ranks import needs_mpi, run_ranks

pytestmark = pytest.mark.gpu


def gpus(*ids):
    """The last GPU stands in for any that the machine lacks."""
    return [mx.gpu(min(i, mx.context.num_gpus() - 1)) for i in ids]


@pytest.mark.parametrize("kind", ["local", "device"])
@pytest.mark.parametrize("ids", [(0, 1), (1, 0), (1, 1, 0), (1,)], ids=str)
def test_sums_follow_the_work_before_them_and_precede_that_after(kind, ids, rng):
    layouts = [((40, 3), "float32"), ((7,), "float16"), ((0,), "float32"), ((), "int64")]
    values = [[rng.integers(0, 9, shape).astype(dtype) for _ in ids] for shape, dtype in layouts]
    terms = [
        [nd.array(x, gpu, x.dtype) for x, gpu in zip(xs, gpus(*ids), strict=True)] for xs in values
    ]
    keys, store = list(range(len(terms))), mx.kv.create(kind)
    store.init(keys, terms)
    for _ in range(4):
        for arrays in terms:
            for array in arrays:
                array += 1
        store.pushpull(keys, terms)

    for xs, arrays in zip(values, terms, strict=True):
        for _ in range(4):
            xs = [sum(x + 1 for x in xs)] * len(ids)
        for array in arrays:
            assert_array_equal(array.asnumpy(), xs[0])


def test_an_optimizer_runs_where_the_first_value_was():
    first, second = gpus(1, 0)
    store, seen = mx.kv.create("device"), []
    store.init("w", nd.ones(3, first))
    store.push("w", [nd.ones(3, first), nd.ones(3, second)])

    def update(key, total, value):
        seen.append((total.context, value.context))
        value -= total

    store._set_updater(update)
    outs = [nd.empty(3, first), nd.empty(3, second)]
    store.pushpull("w", [nd.full(3, 2, second), nd.full(3, 5, first)], outs)
    assert seen == [(first, first)]
    assert_array_equal([out.asnumpy() for out in outs], np.full((2, 3), -5))


def test_a_value_that_is_restored_reaches_every_gpu():
    store, terms = mx.kv.create("device"), [nd.ones(2, gpu) for gpu in gpus(0, 1)]
    store.init(0, terms)
    store.push(0, terms)
    values_of(store)[0][:] = 7  # As resuming does.
    store.pull(0, terms)
    assert_array_equal([term.asnumpy() for term in terms], np.full((2, 2), 7))


def test_a_failed_term_spoils_its_sum_and_no_later_one():
    store, terms = mx.kv.create("device"), [nd.ones(2, gpu) for gpu in gpus(0, 1)]
    store.init(0, terms)
    failed = nd.take(nd.ones(2), nd.array([0, 9]), mode="raise").copyto(terms[1].context)
    store.pushpull(0, [terms[0], failed], out := nd.empty(2))
    with pytest.raises(mx.MXNetError, match="take"):
        out.wait_to_read()
    store.pushpull(0, terms)
    assert_array_equal(terms[1].asnumpy(), [2, 2])


def test_nccl_gives_each_gpu_the_sum():
    if mx.context.num_gpus() < 2:
        pytest.skip("NCCL needs two GPUs")
    (sums,) = mx._core.sum_across_gpus([[nd.full(5, 1 + i, mx.gpu(i)) for i in range(2)]])
    if not sums:
        pytest.skip("NCCL is not installed, or the back end was built without nccl.h")
    assert [(x.context, *x.asnumpy()) for x in sums] == [(mx.gpu(i), *[3] * 5) for i in range(2)]


@needs_emulator
@pytest.mark.parametrize(
    "nccl, calls, warnings", [("", 6, 0), ("absent", 0, 0), ("broken", 0, 1)], ids=str
)
def test_nccl_adds_up_and_copies_stand_in_for_it(nccl, calls, warnings):
    if b"ncclAllReduce" not in LIBRARY.read_bytes():
        pytest.skip("the back end was built without nccl.h")
    program = """
        import warnings
        store = mx.kv.create("nccl")
        terms = [mx.nd.full(5, i, mx.gpu(i)) for i in (3, 1, 2)]
        store.init(0, terms)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            store.pushpull(0, terms)
            store.pushpull(0, terms)
        assert all((term.asnumpy() == 18).all() for term in terms)
        assert not emulator.plait_emulator_has_context(0)
        print(emulator.plait_emulator_calls(b"ncclAllReduce"), len(caught))
    """
    printed = run_child(OPEN_EMULATOR, program, PLAIT_EMULATOR_NCCL=nccl, PLAIT_EMULATOR_GPUS=4)
    assert printed == f"{calls} {warnings}"


@needs_mpi
def test_ranks_add_up_values_on_gpus():
    program = """
        gpus = [mx.gpu(0), mx.gpu(mx.context.num_gpus() - 1)]
        for kind in ("dist_sync", "dist_device_sync"):
            store = mx.kv.create(kind)
            dense = [mx.nd.full((3, 1), 1 + 10 * store.rank + i, gpu) for i, gpu in enumerate(gpus)]
            rows = [mx.nd.sparse.row_sparse_array(([[1]], [store.rank]), (3, 1), g) for g in gpus]
            store.init(["dense", "rows"], [dense, rows])
            store.pushpull("dense", dense)
            store.push("rows", rows)
            store.row_sparse_pull("rows", rows[1], row_ids=mx.nd.arange(3, ctx=gpus[1]))
            print([x.asnumpy().ravel().tolist() for x in (*dense, rows[1])])
    """
    assert run_ranks(2, program) == [str([[26.0] * 3, [26.0] * 3, [2.0, 2.0, 0.0]])] * 4
