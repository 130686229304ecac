"""Whole training jobs under mpirun."""

import json
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.child import child_command, run_child
from support.ranks import launch, needs_mpi, run_ranks

pytestmark = needs_mpi

# Fifty steps on batches of 16, which the ranks share. Each starts from weights of its own.
TRAINING = """
    store = mx.kv.create(os.environ["KIND"])
    rank, ranks = store.rank, store.num_workers
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(160, 2, 6, 6)), rng.integers(0, 5, 160)
    batches = mx.io.NDArrayIter(x[rank::ranks], y[rank::ranks], 16 // ranks)

    net = mx.sym.tanh(mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4))
    net = mx.sym.sigmoid(mx.sym.FullyConnected(net, num_hidden=32))
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=5), name="softmax")
    module = mx.mod.Module(net)
    mx.random.seed(rank)

    def fit(**options):
        settings = {"learning_rate": 0.1, "momentum": 0.9, "wd": 1e-3}
        module.fit(batches, kvstore=store, num_epoch=5, initializer=mx.init.Xavier(),
                   optimizer_params=settings, **options)
        weights = [value.asnumpy().ravel() for value in module.get_params()[0].values()]
        np.save(f"{os.environ['FOLDER']}/{rank}-of-{ranks}", np.concatenate(weights))
"""


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The weights that one process ends with."""
    folder = tmp_path_factory.mktemp("alone")
    run_child(TRAINING, "fit()", KIND="local", FOLDER=folder)
    return np.load(folder / "0-of-1.npy")


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_match_one_process_on_the_combined_batch(ranks, alone, tmp_path):
    run_ranks(ranks, TRAINING, "fit()", KIND="dist_sync", FOLDER=tmp_path)
    first, *others = (np.load(tmp_path / f"{rank}-of-{ranks}.npy") for rank in range(ranks))
    assert_allclose(first, alone, rtol=0, atol=1e-5)
    for weights in others:
        assert_array_equal(weights, first)


KILLED = """
    steps = []

    def count(at):
        steps.append(10 * at.epoch + at.nbatch)
        if rank == 1 and steps[-1] == int(os.environ["LAST_STEP"]):
            os.kill(os.getpid(), 9)

    saves = mx.resume.Checkpointer(os.environ["FOLDER"] + "/run", batches=4, seconds=None)
    fit(checkpoint=saves, batch_end_callback=count)
    print(steps[0])
"""


def test_a_killed_rank_ends_the_job_which_then_resumes(alone, tmp_path):
    settings = {"KIND": "dist_sync", "FOLDER": tmp_path}
    job = launch(2, child_command(TRAINING, KILLED), timeout=30, LAST_STEP=26, **settings)
    assert job.returncode == 128 + signal.SIGKILL

    first, other = map(int, run_ranks(2, TRAINING, KILLED, LAST_STEP=-1, **settings))
    assert 26 - 4 <= first == other <= 26 + 1
    assert_allclose(np.load(tmp_path / "1-of-2.npy"), alone, rtol=0, atol=1e-5)


# Each of the six weights is a bucket. A step is held at its start until all of it has been pushed.
TRACED = """
    net = mx.sym.var("data")
    for layer in range(6):
        net = mx.sym.Convolution(net, kernel=(3, 3), pad=(1, 1), num_filter=176, name=f"c{layer}")
        net = mx.sym.tanh(net)
    module = mx.mod.Module(mx.sym.MakeLoss(net), label_names=None)
    module.bind([("data", (2, 176, 14, 14))])
    module.init_params()
    module.init_optimizer(store := mx.kv.create("dist_sync"))
    data = mx.nd.ones((2, 176, 14, 14))
    store.barrier()

    mx.profiler.set_config(filename=f"{os.environ['FOLDER']}/{store.rank}.json")
    mx.profiler.set_state("run")
    for _ in range(3):
        pushed = threading.Event()
        mx.engine.push(lambda _: pushed.wait(), writes=[data])
        module.forward_backward(mx.io.DataBatch([data]))
        module.update()
        pushed.set()
        mx.nd.waitall()
    mx.profiler.dump()
"""


@pytest.mark.alone
def test_the_trace_shows_exchanges_during_the_backward_pass(tmp_path):
    run_ranks(2, TRACED, FOLDER=tmp_path, PLAIT_NUM_THREADS=1, PLAIT_MAX_PENDING_BYTES=1 << 30)
    events = json.loads((tmp_path / "0.json").read_text())["traceEvents"]
    tasks = sorted((e for e in events if "node" in e.get("args", ())), key=lambda e: e["ts"])
    exchanges = [e for e in tasks if e["name"] == "all-reduce" and "weight" in e["args"]["node"]]
    assert [e["args"]["node"] for e in exchanges] == [f"'c{5 - i}_weight'" for i in range(6)] * 3

    # One thread computes, so the order of its tasks does not depend on the load.
    gradients = [e for e in tasks if e["name"] == "_convolution_weight_grad"]
    assert [e["args"]["node"] for e in gradients] == [f"c{5 - i}_backward" for i in range(6)] * 3
    # A loaded machine may be slow to wake the service thread, but not in every step.
    steps = zip(exchanges[::6], gradients[5::6], strict=True)
    assert any(
        first_exchange["ts"] < last_gradient["ts"] for first_exchange, last_gradient in steps
    )
