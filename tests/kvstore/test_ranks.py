"""The distributed stores' methods, and how their jobs start and end."""

import os
import shutil
from pathlib import Path

import pytest

import plait as mx
from support.child import child_command, run_child
from support.ranks import CONFINED, launch, needs_mpi, run_ranks

JOIN = """
    from numpy.testing import assert_array_equal
    from plait import nd
    store = mx.kv.create(os.environ.get("KIND", "dist_sync"))
    rank = store.rank
"""

DENSE = """
    def value(key, rank):
        shape, dtype = KEYS[key]
        return np.random.default_rng([rank, len(shape)]).integers(0, 40, shape).astype(dtype)

    KEYS = {  # Two small ones fill a bucket, and the largest takes several messages.
        0: ((3, 2), "float32"), "large": ((1100, 1001), "float32"), 1: ((), "float64"),
        "a": ((150_000,), "float32"), "b": ((150_001,), "float32"), "empty": ((0, 3), "float32"),
        "half": ((5,), "float16"), "bytes": ((7,), "uint8"), "long": ((2, 2), "int64"),
    }
    keys = list(KEYS)
    own = [nd.array(value(key, rank), dtype=KEYS[key][1]) for key in keys]
    outs = [x.zeros_like() for x in own]

    def expect(result):
        for key, out in zip(keys, outs):
            assert_array_equal(out.asnumpy(), result(key), str(key))

    store.broadcast(keys, own, outs)
    expect(lambda key: value(key, 0))
    store.pushpull(keys, own, outs)
    expect(lambda key: sum(value(key, r) for r in range(3)))
    store.push(keys, [[x, x.copyto(mx.cpu(1))] if rank == 1 else x for x in own])
    for x in own:
        x[:] = 0
    store.pull(keys, outs)
    expect(lambda key: sum(value(key, r) for r in (0, 1, 1, 2)))
"""

SPARSE = """
    def rows(ids, value):
        return nd.sparse.row_sparse_array((np.full((len(ids), 2), value, "f"), ids), (6, 2))

    def expect_rows(array, ids, values):
        assert array.indices.asnumpy().tolist() == ids
        assert_array_equal(array.data.asnumpy(), np.outer(values, [1, 1]))

    out = rows([], 0)
    store.init(["table", "weight"], [rows([rank, 5], rank + 1), nd.full((2,), rank + 10)])
    store.pull("table", out, ignore_sparse=False)
    expect_rows(out, [0, 5], [1, 1])
    store.push("table", rows([], 0))
    store.pull("table", out, ignore_sparse=False)
    expect_rows(out, [], [])

    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
    gradient = [rows([1, 3], 2), [rows([3], 4), rows([4], 8)], rows([], 0)][rank]
    weight = nd.empty((2,))
    for _ in range(2):
        store.push(["weight", "table"], [nd.full((2,), rank), gradient])
    store.row_sparse_pull("table", out, row_ids=nd.array([4, 3, rank]))
    expect_rows(out, [rank, 3, 4], [-2 * (rank == 1), -6, -8])
    store.pull("weight", weight)
    assert_array_equal(weight.asnumpy(), [7, 7])
"""


@needs_mpi
@pytest.mark.parametrize(
    "kind, engine", [("dist_sync", "ThreadedEngine"), ("dist_device_sync", "NaiveEngine")]
)
def test_three_ranks_add_up_their_values(kind, engine):
    report = "print(store.type, rank, store.num_workers)"
    lines = run_ranks(3, JOIN, DENSE, SPARSE, report, KIND=kind, MXNET_ENGINE_TYPE=engine)
    assert lines == [f"{kind} {rank} 3" for rank in range(3)]


@needs_mpi
def test_a_barrier_waits_asleep_and_a_forked_child_is_no_rank(tmp_path):
    program = """
        if os.fork() == 0:
            try:
                store.barrier()
            except mx.MXNetError as error:
                print(error)
            sys.exit()
        assert os.wait()[1] == 0

        store.barrier()
        if rank == 1:
            time.sleep(0.6)
            open(os.environ["MARK"], "w").close()
        start = time.process_time()
        store._barrier()
        assert os.path.exists(os.environ["MARK"])
        assert time.process_time() - start < 0.2
    """
    lines = run_ranks(2, JOIN, program, MARK=tmp_path / "mark")
    assert lines == ["a forked child is no rank, and cannot exchange values"] * 2


FAULTS = {  # What the ranks do, and what the job's error says.
    "keys": (
        "store.push(['v', 'vw'[rank]], [x, x])",
        "rank 0 pushes the key 'v' with shape (2,) of float32, but rank 1 pushes the key 'w'",
    ),
    "shapes": (
        "store.init(7, nd.ones(3 + rank))",
        "key 7 with shape (3,) of float32, but rank 1 initializes the key 7 with shape (4,)",
    ),
    "storage": (
        "store.push('w', x.tostype(['default', 'row_sparse'][rank]))",
        "but rank 1 pushes some rows of the key 'w'",
    ),
    "fewer batches": (
        "sys.exit() if rank else store.push('w', x)",
        "but rank 1 has come to the end of its program",
    ),
    "failed gradient": (
        "store.push('w', nd.take(x, nd.array([0, 9 * rank]), mode='raise'))",
        "rank 1 ends the job: [take]",
    ),
    "exception": ("1 / (1 - rank)", "rank 1 ends the job: ZeroDivisionError"),
}


@needs_mpi
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_the_job_though_no_rank_waits(fault):
    deed, message = FAULTS[fault]
    start = "x = nd.ones(2); store.init(['v', 'w'], [x, x])"
    job = launch(2, child_command(JOIN, start, deed, "time.sleep(100)"), timeout=30)
    assert job.returncode == 1
    assert message in job.stderr


@needs_mpi
def test_a_process_without_mpirun_is_a_job_of_one():
    program = """
        store.init(0, nd.zeros(1))
        store.pushpull(0, [nd.ones(1)] * 2, out := nd.empty(1))
        store.barrier()
        print(store.type, rank, store.num_workers, out.asscalar())
    """
    assert run_child(JOIN, program, **CONFINED) == "dist_sync 0 1 2.0"


REFUSAL = """
    try:
        mx.kv.create("dist_sync")
    except mx.MXNetError as error:
        print(error)
"""


@needs_mpi
def test_mxnets_launcher_does_not_leave_workers_to_train_alone():
    assert "mpirun -n" in run_child(REFUSAL, DMLC_NUM_WORKER=4, **CONFINED)


def test_without_mpi_it_says_what_to_install(tmp_path):
    left_out = shutil.ignore_patterns("libplait_mpi.so", "__pycache__")
    package = Path(mx.__file__).parent
    shutil.copytree(package, tmp_path / "plait", ignore=left_out, copy_function=os.symlink)
    assert "apt install libopenmpi-dev" in run_child(REFUSAL, PYTHONPATH=tmp_path)


def shares(count, *options):
    """Each rank's threads and cores."""
    report = "print((mx._core.thread_budget(), sorted(os.sched_getaffinity(0))), end=',\\n')"
    lines = run_ranks(count, report, options=options, PLAIT_NUM_THREADS="", OMP_NUM_THREADS="")
    return eval("".join(lines))


@needs_mpi
@pytest.mark.skipif(
    not 2 <= mx._core.thread_budget() == os.cpu_count(), reason="needs a whole machine of 2 cores"
)
def test_ranks_share_out_the_cores():
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2
    assert shares(1) == ((len(cores), cores),)
    (threads, first), (_, second) = shares(2)
    assert threads == len(first) == len(second) == half
    assert not set(first) & set(second)
    assert shares(2, "--bind-to", "none") == ((half, cores),) * 2
    assert shares(1, "--bind-to", "hwthread") == ((1, cores[:1]),)
