"""The ranks of a job agree on their checkpoint, wherever one of them dies."""

import os

from support.child import child_command
from support.ranks import launch, needs_mpi, run_ranks

pytestmark = needs_mpi

SETUP = """
    import hashlib, signal
    store = mx.kv.create("dist_sync")

    def train(checkpoint):
        mx.random.seed(store.rank)
        np.random.seed(store.rank)
        x = mx.sym.BatchNorm(mx.sym.Dropout(mx.sym.var("data")), name="norm")
        x = mx.sym.FullyConnected(x, num_hidden=3, name="out")
        module = mx.mod.Module(mx.sym.SoftmaxOutput(x, name="softmax"))
        data = mx.io.NDArrayIter(np.random.normal(size=(20, 4)), np.arange(20) % 3, 4, True)
        module.fit(data, kvstore=store, optimizer="adam", num_epoch=3, checkpoint=checkpoint)
        arrays = [array for group in module.get_params() for array in group.values()]
        return hashlib.sha256(b"".join(x.asnumpy().tobytes() for x in arrays)).hexdigest()
"""

# Rank 1 dies once rank 0 has written its half of the fifth save.
DIE = """
    save = mx._state_file.save

    def save_or_die(path, *rest):
        if path.name == "save-5.rank-1-of-2.plait":
            while not os.path.exists("run/save-5.rank-0-of-2.plait"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        save(path, *rest)

    mx._state_file.save = save_or_die
    train(mx.resume.Checkpointer("run", batches=2))
"""


def test_half_a_save_does_not_count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert launch(2, child_command(SETUP, DIE)).returncode != 0
    assert sorted(name.removesuffix("-of-2.plait") for name in os.listdir("run")) == [
        "save-4.rank-0",
        "save-4.rank-1",
        "save-5.rank-0",
    ]
    # The ranks' clocks disagree, and rank 0's decides.
    resumed = """
        checkpoint = mx.resume.Checkpointer("run", seconds=[1e-9, 1e9][store.rank])
        print(train(checkpoint) == train(None))
    """
    assert run_ranks(2, SETUP, resumed) == ["True", "True"]
    assert sorted(os.listdir("run")) == [f"save-12.rank-{rank}-of-2.plait" for rank in range(2)]


def test_one_full_disk_raises_on_every_rank_and_a_lost_file_is_no_fresh_start(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    code = """
        import resource

        def attempt(action):
            try:
                action()
            except mx.MXNetError as error:
                print(store.rank, error)

        checkpointer = mx.resume.Checkpointer(f"disk{store.rank}", {"store": store})
        checkpointer.resume()
        checkpointer.save("one")
        checkpointer.save("two")
        if store.rank == 1:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        attempt(lambda: checkpointer.save("three"))
        assert checkpointer.resume() == "two"
        if store.rank == 1:
            os.remove("disk1/save-2.rank-1-of-2.plait")
        attempt(checkpointer.resume)
    """
    lines = run_ranks(2, SETUP, code)
    causes = ["another rank failed", "numbers [2, 0]", "numbers [2, 0]", "File too large"]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))
    assert os.listdir("disk0") == ["save-2.rank-0-of-2.plait"]
