"""Checkpoints of whole runs. tests/hard_cases/test_resuming.py kills real processes."""

import collections
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import plait as mx
from plait.resume import Checkpointer
from support.states import assert_same

# ruff: noqa: NPY002  # The global generator is part of what a checkpoint keeps.

X = np.random.default_rng(0).normal(size=(20, 4))
Y = np.arange(20) % 3


class Stop(Exception):
    pass


def seed(number):
    mx.random.seed(number)
    np.random.seed(number)
    random.seed(number)


def body(x, width=5, p=0.3):
    x = mx.sym.BatchNorm(mx.sym.FullyConnected(x, num_hidden=width, name="fc"), name="norm")
    return mx.sym.Dropout(x, p=p)


def head(x):
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=3, name="out"), name="softmax")


def adam(**options):
    options |= {"learning_rate": 0.01, "lr_scheduler": mx.lr_scheduler.FactorScheduler(2, 0.9)}
    return {"optimizer": "adam", "optimizer_params": options}


def shuffled(x=X, batch_size=4):
    return mx.io.NDArrayIter(x, Y[: len(x)], batch_size, shuffle=True)


# Each job gives a module, its data, and more arguments for `fit`.


def plain(**options):
    return mx.mod.Module(head(body(mx.sym.var("data"))), **options), shuffled(), adam()


def two_contexts():
    return plain(context=[mx.cpu(0), mx.cpu(1)])


def optimizer_in_the_store():
    store = mx.kv.create()
    store.set_optimizer(mx.optimizer.Adam())
    return *plain()[:2], {"kvstore": store}


def data_read_ahead():
    return plain()[0], mx.io.PrefetchingIter(mx.io.ResizeIter(shuffled(), 7)), adam()


def sequential():
    module = mx.mod.SequentialModule()
    module.add(mx.mod.Module(body(mx.sym.var("data")), label_names=None))
    module.add(mx.mod.Module(head(mx.sym.var("data"))), take_labels=True, auto_wiring=True)
    return module, shuffled(), adam()


def sequential_with_one_optimizer():
    return *sequential()[:2], {"optimizer": mx.optimizer.Adam(rescale_grad=1 / 4)}


def bucketing():
    def graph(length):
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=3, output_dim=2, name="words")
        scores = mx.sym.FullyConnected(body(words.reshape((-1, 2))), num_hidden=3, name="out")
        label = mx.sym.var("softmax_label").reshape((-1,))
        return mx.sym.SoftmaxOutput(scores, label, name="softmax"), ["data"], ["softmax_label"]

    sentences = [[(i + j) % 3 for j in range(2 + i % 2)] for i in range(12)]
    data = mx.rnn.BucketSentenceIter(sentences, 2, [2, 3], invalid_label=0)
    return mx.mod.BucketingModule(graph, 3), data, adam() | {"eval_metric": mx.metric.Perplexity(0)}


def sparse_table():
    table = mx.sym.var("table_weight", stype="row_sparse")
    x = mx.sym.Embedding(mx.sym.var("data"), table, input_dim=9, output_dim=2, sparse_grad=True)
    module = mx.mod.Module(head(x), context=[mx.cpu(0), mx.cpu(1)])
    return module, shuffled(np.abs(X * 3).astype(int) % 9), adam()


def streaming():
    cell = mx.rnn.FusedRNNCell(3, mode="lstm")
    outputs, _ = cell.unroll(2, mx.sym.var("data"), merge_outputs=True)
    module, data = mx.mod.Module(head(outputs)), shuffled(X.reshape(20, 2, 2))
    module.bind(data.provide_data, data.provide_label)
    module.reset_state()
    return module, data, adam() | {"epoch_end_callback": lambda *_: module.reset_state()}


def carried_by_hand():
    memory = mx.sym.var("memory", shape=(4, 4))
    module = mx.mod.Module(head(mx.sym.var("data") + memory), state_names=["memory"])

    def carry(_):
        module.set_states([module.get_states()[0] / 2 + 1])

    return module, shuffled(), adam() | {"batch_end_callback": carry}


class Noisy(mx.io.NDArrayIter):
    def getdata(self):
        return [x + np.random.normal() + random.random() for x in super().getdata()]


class Tally(mx.metric.EvalMetric):
    def reset(self):
        super().reset()
        self.seen = collections.defaultdict(int)

    def update(self, labels, preds):
        self.seen[len(self.seen)] += preds[0].asnumpy().max()
        self.sum_metric, self.num_inst = sum(self.seen.values()), 1


class Restless(mx.optimizer.Optimizer):
    def create_state(self, index, weight):
        return []

    def update(self, index, weight, grad, state):
        self.calls = getattr(self, "calls", 0) + 1
        state.append(grad.copy())
        weight -= mx.nd.add_n(*state) / self.calls


def classes_of_the_user():
    arguments = {"eval_metric": Tally("tally"), "optimizer": Restless(rescale_grad=1 / 4)}
    return *plain(context=mx.cpu(1))[:2], arguments


def data_that_draws_and_a_callback_that_acts():
    module = plain()[0]

    def act(param):
        module._optimizer.set_learning_rate(mx.random.uniform(0, 0.1).asscalar())
        if param.nbatch == 1:
            param.eval_metric.reset_local()

    return module, Noisy(X, Y, 4), {"batch_end_callback": act, "eval_data": shuffled()}


def run(job, checkpoint=None, stop_at=None, num_epoch=3):
    """The metric after each batch, and the parameters at the end."""
    module, data, arguments = job()
    log = []

    def note(param):
        if (param.epoch, param.nbatch) == stop_at:
            raise Stop
        metric = param.eval_metric
        log.append((param.epoch, param.nbatch, str(metric.get()), str(metric.get_global())))

    own = arguments.get("batch_end_callback")
    arguments = {"eval_metric": ["acc", "ce"], "num_epoch": num_epoch} | arguments
    arguments["batch_end_callback"] = [note, own] if own else note
    module.fit(data, checkpoint=checkpoint, **arguments)
    return log, module.get_params()


@pytest.mark.parametrize(
    "job",
    [
        plain,
        two_contexts,
        optimizer_in_the_store,
        data_read_ahead,
        sequential,
        sequential_with_one_optimizer,
        bucketing,
        sparse_table,
        streaming,
        carried_by_hand,
        classes_of_the_user,
        data_that_draws_and_a_callback_that_acts,
    ],
)
@pytest.mark.parametrize("stop_at, start_at", [((1, 3), (1, 2)), ((2, 1), (2, 0))])
def test_a_resumed_fit_is_the_same_as_one_with_no_checkpoint(job, stop_at, start_at, tmp_path):
    seed(0)
    log, params = run(job)
    seed(0)
    with pytest.raises(Stop):
        run(job, Checkpointer(tmp_path, batches=2), stop_at)
    seed(1)
    assert_same(run(job, tmp_path), ([line for line in log if line[:2] >= start_at], params))


def test_a_finished_run_is_only_restored_and_can_be_extended(tmp_path):
    seed(0)
    log, params = run(plain, num_epoch=4)
    seed(0)
    _, first = run(plain, tmp_path)
    assert_same(run(plain, tmp_path), ([], first))
    assert_same(run(plain, tmp_path, num_epoch=4), (log[15:], params))
    assert os.listdir(tmp_path) == ["save-4.rank-0-of-1.plait"]


def test_a_run_moves_to_other_contexts(tmp_path):
    _, params = run(two_contexts, tmp_path)
    assert_same(run(lambda: plain(context=mx.cpu(3)), tmp_path)[1], params)


def test_the_first_release_of_the_format_still_resumes(tmp_path):
    """Never write this file again. It is what `run(plain, ...)` left on stopping at (1, 3)."""
    name = "save-4.rank-0-of-1.plait"
    shutil.copy(Path(__file__).with_name("stored") / name, tmp_path)
    log, params = run(plain, tmp_path)
    seed(0)
    expected_log, expected = run(plain)
    assert [line[:2] for line in log] == [line[:2] for line in expected_log[7:]]
    for name in "fc_weight", "norm_gamma", "out_weight":
        np.testing.assert_allclose(params[0][name], expected[0][name], atol=1e-4)


def other_network(**options):
    return mx.mod.Module(head(body(mx.sym.var("data"), **options))), shuffled(), adam()


@pytest.mark.parametrize(
    "job, cause",
    [
        (lambda: other_network(width=6), r"node 3 of 'module' is .*num_hidden=5.* but .*=6\) here"),
        (lambda: other_network(p=0.5), r"Dropout\(.*p=0.3\) in the checkpoint, but .*p=0.5"),
        (lambda: (plain()[0], shuffled(X[:, :3]), adam()), r"fc_weight .* is float32 \(5, 4\)"),
        (lambda: plain(fixed_param_names=["fc_bias"]), "fixed weights"),
        (lambda: (*plain()[:2], {}), "optimizer of 'module' is Adam in the checkpoint, but SGD"),
        (lambda: (*plain()[:2], adam(beta1=0.5)), "beta1 of 'module' is 0.9 .* but 0.5 here"),
        (lambda: (*plain()[:2], {"optimizer": "adam"}), "schedule .* FactorScheduler .* None"),
        (lambda: (plain()[0], shuffled(X[:16]), adam()), "examples = 20, but this has 16"),
        (sequential, r"lacks the parts \['module/0', 'module/1'\]"),
    ],
)
def test_another_run_is_refused_by_name_and_its_checkpoint_kept(job, cause, tmp_path):
    run(plain, tmp_path, num_epoch=1)
    with pytest.raises(ValueError, match=f"cannot resume from .*save-1.*{cause}"):
        run(job, tmp_path)
    assert run(plain, tmp_path)[0][0][:2] == (1, 0)


def test_damage_is_an_error_and_not_a_fresh_start(tmp_path):
    run(plain, tmp_path, num_epoch=1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(mx.MXNetError, match=r"save-1.*cut off"):
        run(plain, tmp_path)
    path.rename(tmp_path / "save-1.rank-0-of-2.plait")
    with pytest.raises(ValueError, match="number of workers is 2 in the checkpoint, but 1 here"):
        run(plain, tmp_path)


def test_an_iterator_with_no_position_fails_before_any_training(tmp_path):
    class Lost(mx.io.NDArrayIter):
        get_state = mx.io.DataIter.get_state

    with pytest.raises(NotImplementedError, match="Lost cannot tell its position"):
        run(lambda: (plain()[0], Lost(X, Y, 4), {}), tmp_path, stop_at=(0, 0))


def imperative(folder, stop_at=None):
    weights = {"w": mx.random.normal(shape=(4, 1)), "b": mx.nd.zeros(1)}
    for weight in weights.values():
        weight.attach_grad()
    updater = mx.optimizer.get_updater(mx.optimizer.Adam())
    store = mx.kv.create()
    store.init("scale", mx.nd.ones(1))
    store.set_optimizer(mx.optimizer.SGD(momentum=0.9))
    generators = [np.random.default_rng(np.random.randint(99)), random.Random(random.random())]
    data, totals, scale = shuffled(), np.zeros(2), mx.nd.ones(1)
    parts = {"weights": weights, "more": [updater, store, generators, data, totals]}
    checkpointer = Checkpointer(folder, parts, batches=2)
    for epoch in range(checkpointer.resume(0), 3):
        for batch in data:
            if (epoch, totals[0]) == stop_at:
                raise Stop
            store.pull("scale", scale)
            with mx.autograd.record():
                x = mx.nd.Dropout(batch.data[0] * scale) + sum(g.random() for g in generators)
                loss = (mx.nd.dot(x, weights["w"]) + weights["b"]).square().sum()
            loss.backward()
            for name, weight in weights.items():
                updater(name, weight.grad, weight)
            store.push("scale", loss / 100)
            totals += 1, loss.asscalar()
            checkpointer.step(epoch)
        data.reset()
        checkpointer.save(epoch + 1)
    return weights, totals


def test_an_imperative_loop_resumes(tmp_path):
    seed(0)
    expected = imperative(tmp_path / "a")
    seed(0)
    with pytest.raises(Stop):
        imperative(tmp_path / "b", stop_at=(1, 8))
    seed(1)
    assert_same(imperative(tmp_path / "b"), expected)


def test_an_executor_keeps_its_arrays_and_its_place_in_a_stream(tmp_path):
    def bound():
        outputs, _ = mx.rnn.FusedRNNCell(3).unroll(2, mx.sym.var("data"), merge_outputs=True)
        executor = outputs.simple_bind(mx.cpu(), data=(1, 2, 4))
        for array in executor.arg_arrays:
            mx.random.normal(out=array)
        executor.reset_state()
        checkpointer = Checkpointer(tmp_path, {"executor": executor})
        checkpointer.resume()
        return executor, checkpointer

    first, checkpointer = bound()
    first.forward()
    checkpointer.save()
    assert_same(bound()[0].forward(), first.forward())


def test_step_saves_by_batches_or_by_time(tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    checkpointer = Checkpointer(tmp_path, batches=3, seconds=10)
    assert checkpointer.resume("nothing") == "nothing"
    saved = []
    for now[0] in 1, 2, 3, 12, 13, 14, 15:
        saved.append(checkpointer.step(now[0]))
    assert saved == [False, False, True, False, True, False, False]
    assert Checkpointer(tmp_path).resume() == 13


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda path: Checkpointer(path).save(), RuntimeError, "call resume first"),
        (lambda path: Checkpointer(path, {"n": [1]}).resume(), TypeError, "'n/0' is a int"),
        (lambda path: Checkpointer(path, [X]), TypeError, "parts must be a dict"),
        (lambda path: Checkpointer(path, batches=0), ValueError, "batches must be positive"),
        (lambda path: Checkpointer(path, {"m": plain()[0]}).resume(), RuntimeError, "not bound"),
        (lambda path: run(plain, Checkpointer(path, {"module": X})), ValueError, "fit adds"),
    ],
)
def test_mistakes_are_named(mistake, error, message, tmp_path):
    with pytest.raises(error, match=message):
        mistake(tmp_path)


def test_a_run_that_was_started_twice_keeps_the_later_save(tmp_path):
    ahead, behind = (mx.resume.Checkpointer(tmp_path / "run") for _ in range(2))
    ahead.resume()
    behind.resume()
    ahead.save("first")
    ahead.save("second")
    with pytest.raises(mx.MXNetError, match="another run has saved in"):
        behind.save("stale")
    assert mx.resume.Checkpointer(tmp_path / "run").resume() == "second"
