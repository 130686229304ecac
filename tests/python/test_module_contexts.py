"""Several contexts, and several workers, give what one context gives on the whole batch."""

import logging
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym
from plait.io import DataBatch, DataDesc
from support.modules import assert_same_parameters, on_two_workers, parameters, stepped
from support.ranks import needs_mpi, run_ranks

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(20, 4)), RNG.integers(3, size=20)
DATA = sym.var("data")
CPU = mx.cpu()
CPUS = [mx.cpu(0), mx.cpu(1), mx.cpu(2)]


@pytest.fixture(
    params=[
        pytest.param(CPUS, id="cpus"),
        pytest.param([mx.gpu(0), CPU, mx.gpu(0)], id="mixed", marks=pytest.mark.gpu),
    ]
)
def contexts(request):
    return request.param


def scores(x=DATA):
    hidden = sym.tanh(sym.FullyConnected(x, num_hidden=5, name="hidden"))
    return sym.FullyConnected(hidden, num_hidden=3, name="fc")


def classifier(x=DATA):
    return sym.SoftmaxOutput(scores(x), name="softmax")


def ready(net, data=(("data", (10, 4)),), labels=None, bind=None, **arguments):
    """With the same parameters each time."""
    names = [[desc[0] for desc in descs or ()] for descs in (data, labels)]
    module = mx.mod.Module(net, *names, **arguments)
    module.bind(data, labels, **bind or {})
    mx.random.seed(1)
    module.init_params(mx.init.Normal(0.5))
    return module


def labelled(net=None, **arguments):
    net = classifier() if net is None else net
    return ready(net, labels=[("softmax_label", (10,))], **arguments)


def batch(rows=slice(10)):
    return DataBatch([nd.array(X[rows])], [nd.array(Y[rows])])


def fitted(module, **arguments):
    module.fit(mx.io.NDArrayIter(X, Y, 10), num_epoch=3, **arguments)
    return module


class TestContexts:
    @pytest.mark.parametrize(
        "store", [lambda: None, lambda: "local", lambda: "device", mx.kv.create]
    )
    def test_training(self, contexts, store):
        def train(kvstore, **placement):
            schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.1)
            settings = {"learning_rate": 0.1, "lr_scheduler": schedule, "wd": 0.1}
            module = labelled(fixed_param_names=["hidden_bias"], **placement)
            return fitted(module, kvstore=kvstore, optimizer="adam", optimizer_params=settings)

        module, one = train(store(), context=contexts, work_load_list=[1, 2, 4]), train(None)
        assert_same_parameters(module, one)
        batches = mx.io.NDArrayIter(X, Y, 8)
        assert_allclose(
            module.predict(batches).asnumpy(), one.predict(batches).asnumpy(), atol=1e-4
        )
        assert module.score(batches, "acc") == one.score(batches, "acc")

    @pytest.mark.parametrize(
        "size, loads, shares",
        [
            (10, None, [3, 4, 3]),
            (10, [1, 1, 3], [2, 2, 6]),
            (3, [9, 1, 1], [1] * 3),
            (2, None, [1] * 2),
        ],
    )
    def test_shares(self, size, loads, shares):
        module = ready(DATA * 2, [("data", (size, 4))], context=CPUS, work_load_list=loads)
        assert module.data_shapes == [("data", (size, 4))]
        assert [shape for _, shape in module.output_shapes] == [(size, 4)]
        module.forward(batch(slice(size)))
        (parts,) = module.get_outputs(merge_multi_context=False)
        assert [(len(x), x.context) for x in parts] == list(zip(shares, CPUS, strict=False))
        assert_allclose(module.get_outputs()[0].asnumpy(), 2 * X[:size], 1e-6)

    @pytest.mark.parametrize("grad_req", ["write", "add"])
    @pytest.mark.parametrize("store", [lambda: None, mx.kv.create])
    def test_batches_of_any_size(self, contexts, grad_req, store):
        modules = [labelled(context=c, bind={"grad_req": grad_req}) for c in (contexts, CPU)]
        for module in modules:
            module.init_optimizer(store(), optimizer_params={"learning_rate": 0.1})
            stepped(module, map(batch, [slice(10), slice(1), slice(3, 20), slice(2), slice(7)]))
        assert_same_parameters(*modules)
        assert modules[0].label_shapes == [("softmax_label", (7,))]

    def test_inputs_and_outputs_follow_their_layouts(self, contexts, rng):
        steps, scale = rng.normal(size=(2, 7, 3)), rng.normal(size=3)
        product = sym.broadcast_mul(DATA, sym.var("scale"))
        descs = [DataDesc("data", (2, 7, 3), layout="TNC"), DataDesc("scale", (3,), layout="C")]
        net = sym.Group([product, sym.sum(product, axis=0), sym.sum(product)])
        module = ready(net, descs, bind={"inputs_need_grad": True}, context=contexts)
        module.forward(DataBatch([nd.array(steps), nd.array(scale)]))
        by_step, summed, totals = (output.asnumpy() for output in module.get_outputs())
        assert_allclose(by_step, steps * scale, 1e-5)
        assert_allclose(summed, (steps * scale).sum(axis=0), atol=1e-5)
        assert totals.shape == (3,)
        assert_allclose(totals.sum(), (steps * scale).sum(), atol=1e-5)

        heads = rng.normal(size=(2, 7, 3)), rng.normal(size=(7, 3))
        module.backward([*map(nd.array, heads), None])
        of_product = heads[0] + heads[1] + 1
        of_steps, of_scale = (gradient.asnumpy() for gradient in module.get_input_grads())
        assert_allclose(of_steps, of_product * scale, atol=1e-5)
        assert_allclose(of_scale, (of_product * steps).sum(axis=(0, 1)), atol=1e-5)

    def test_time_major_labels_meet_their_own_outputs(self, rng):
        labels = rng.integers(3, size=(4, 6))
        net = sym.SoftmaxOutput(DATA.reshape((-1, 3)), sym.var("label").reshape((-1,)))
        descs = (
            [DataDesc("data", (4, 6, 3), layout="TNC")],
            [DataDesc("label", (4, 6), layout="TN")],
        )
        module, metric = ready(net, *descs, context=CPUS), mx.metric.Perplexity(None)
        module.forward(DataBatch([nd.array(50 * np.eye(3)[labels])], [nd.array(labels)]))
        module.update_metric(metric, [nd.array(labels)])
        assert metric.get()[1] == pytest.approx(1)

    def test_a_batch_may_come_in_parts(self):
        parts = [batch(rows) for rows in (slice(1), slice(1, 8), slice(8, 10))]
        module, one, metric = labelled(context=CPUS), labelled(), mx.metric.Accuracy()
        for trained, fed in (module, parts), (one, batch()):
            trained.init_optimizer()
            stepped(trained, [fed])
        assert_same_parameters(module, one)
        module.update_metric(metric, [part.label for part in parts], pre_sliced=True)
        assert metric.get()[1] == np.mean(one.get_outputs()[0].asnumpy().argmax(1) == Y[:10])

    def test_auxiliary_states_are_averaged(self, contexts):
        module = ready(sym.BatchNorm(DATA, momentum=0.5, name="bn"), context=contexts)
        module.forward(batch(slice(9)), is_train=True)
        assert_allclose(parameters(module)["bn_moving_mean"], X[:9].mean(axis=0) / 2, atol=1e-6)
        states = {"bn_moving_mean": nd.array(X[0]), "bn_moving_var": nd.array(X[1] ** 2)}
        module.set_params({}, states, allow_missing=True)
        assert_array_equal(parameters(module)["bn_moving_mean"], X[0].astype("float32"))

    @pytest.mark.parametrize("merge", [False, True])
    def test_states_carry_outputs_on(self, contexts, merge):
        module = ready(DATA + sym.var("total"), state_names=["total"], context=contexts)
        assert parameters(module) == {}
        module.set_states(value=1)
        for rows in slice(10), slice(10, 20):
            module.forward(batch(rows))
            module.set_states(module.get_outputs(merge))
        assert_allclose(module.get_states()[0].asnumpy(), 1 + X[:10] + X[10:], atol=1e-6)

    def test_streaming(self, rng):
        net = sym.RNN(DATA, state_size=3, num_layers=1, mode="gru", name="gru")
        descs, steps = [DataDesc("data", (2, 5, 4), layout="TNC")], rng.normal(size=(5, 5, 4))
        module, one = (ready(net, descs, context=c, state_names=["gru_state"]) for c in (CPUS, CPU))
        module.reset_state()
        module.predict(steps[:2])
        state = module.get_state()
        module.predict(steps[:4])
        module.set_state(state)
        expected = one.predict(steps).asnumpy()[2:]
        assert_allclose(module.predict(steps[2:]).asnumpy(), expected, atol=1e-5)

    @pytest.mark.parametrize(
        "groups", [{"end": [mx.cpu(3), mx.cpu(4)]}, [{"end": mx.cpu(3)}, {"end": mx.cpu(4)}]]
    )
    def test_each_context_has_its_groups(self, groups):
        inner = scores()
        with mx.AttrScope(ctx_group="end"):
            net = sym.SoftmaxOutput(sym.FullyConnected(inner, num_hidden=3), name="softmax")
        module = fitted(labelled(net, context=CPUS[:2], group2ctxs=groups))
        assert_same_parameters(module, fitted(labelled(net)))
        assert [part.context for part in module.get_outputs(False)[0]] == [mx.cpu(3), mx.cpu(4)]

    def test_a_monitor_sees_every_context(self):
        module = labelled(context=CPUS)
        monitor = mx.mon.Monitor(1, lambda x: nd.array([len(x)]), pattern="fc_output")
        module.install_monitor(monitor)
        monitor.tic()
        module.forward(batch())
        assert [float(text) for _, _, text in monitor.toc()] == [3, 4, 3]


class TestStores:
    @pytest.mark.gpu
    @pytest.mark.parametrize("kvstore", ["local", "device"])
    def test_two_gpus(self, kvstore):
        if mx.context.num_gpus() < 2:
            pytest.skip("needs two GPUs")
        module = fitted(labelled(context=[mx.gpu(0), mx.gpu(1)]), kvstore=kvstore)
        batches = [batch(slice(1)), batch()]
        assert_same_parameters(stepped(module, batches), stepped(fitted(labelled()), batches))

    @pytest.mark.parametrize("count", [1, 3])
    def test_its_own_optimizer_does_the_updates(self, count):
        store, settings = mx.kv.create(), {"learning_rate": 0.2, "momentum": 0.9}
        store.set_optimizer(mx.optimizer.SGD(rescale_grad=0.1, **settings))
        module = fitted(labelled(context=CPUS[:count]), kvstore=store)
        one = fitted(labelled(), optimizer_params=settings)
        assert_same_parameters(module, one)
        store.pull("fc_bias", stored := nd.zeros(3))
        assert_array_equal(stored.asnumpy(), parameters(module)["fc_bias"])

        for trained in module, one:
            trained.set_params({"fc_bias": nd.ones(3)}, {}, allow_missing=True)
            stepped(trained, [batch()])
        assert_same_parameters(module, one)

    def test_an_optimizer_given_to_the_module_wins_and_the_store_can_serve_again(self):
        store = mx.kv.create()
        store.set_optimizer(mx.optimizer.SGD(learning_rate=9))
        for _ in range(2):
            module = fitted(labelled(context=CPUS), kvstore=store, optimizer="adam")
            assert_same_parameters(module, fitted(labelled(), optimizer="adam"))

    @pytest.mark.parametrize("where", ["module", "sums", "updates"])
    @pytest.mark.parametrize("stype", ["default", "row_sparse"])
    @pytest.mark.parametrize("by_rows", [False, True])
    def test_tables(self, where, stype, by_rows, rng):
        ids = rng.integers(30, size=(20, 4))
        table = sym.var("table_weight", stype=stype)
        net = classifier(sym.Embedding(DATA, table, 30, 2, sparse_grad=True))
        optimizers = [mx.optimizer.SGD(0.9, learning_rate=0.5, rescale_grad=0.1) for _ in "ab"]
        store = None if where == "module" else mx.kv.create()
        if where == "updates":
            store.set_optimizer(optimizers[0])
        rows_of = (lambda batch: {"table_weight": batch.data[0]}) if by_rows else None
        module, one = labelled(net, context=CPUS), labelled(net)
        batches = mx.io.NDArrayIter(ids, Y, 10)
        module.fit(
            batches, kvstore=store, optimizer=optimizers[0], num_epoch=2, sparse_row_id_fn=rows_of
        )
        one.fit(batches, optimizer=optimizers[1], num_epoch=2)
        predicted = module.predict(batches, sparse_row_id_fn=rows_of).asnumpy()
        assert_allclose(predicted, one.predict(batches).asnumpy(), atol=1e-5)
        assert_same_parameters(module, one)

    def test_a_row_that_was_read_takes_its_lazy_step_though_its_gradient_is_zero(self):
        net = sym.Embedding(DATA, sym.var("table_weight"), 3, 1, sparse_grad=True) * 0
        module = ready(net, [("data", (3,))], context=CPUS)
        expected = parameters(module)["table_weight"] * [[0.5], [1], [0.5]]
        module.init_optimizer(mx.kv.create(), optimizer_params={"learning_rate": 1, "wd": 0.5})
        stepped(module, [DataBatch([nd.array([0, 2, 2])])])
        assert_allclose(parameters(module)["table_weight"], expected, 1e-6)

    def test_prepare_fetches_only_the_rows_that_it_is_told_for_only_that_batch(self):
        store = mx.kv.create()
        store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
        net = sym.Embedding(DATA, sym.var("weight", stype="row_sparse"), 3, 1, sparse_grad=True)
        module, ids = ready(net, [("data", (3,))]), DataBatch([nd.arange(3)])
        expected = parameters(module)["weight"] - 1
        module.init_optimizer(store)
        stepped(module, [ids])
        module.prepare(ids, lambda _: {"weight": nd.array([1])})
        for kept in [[0], [1], [0]], 1:
            module.forward(ids)
            assert_allclose(module.get_outputs()[0].asnumpy(), expected * kept, 1e-6)


class TestWorkers:
    def test_they_follow_rank_0_and_match_one_process(self, caplog):
        modules, one = [labelled(), labelled(context=CPUS)], labelled()
        modules[1].init_params(mx.init.One(), force_init=True)
        own = np.arange(20) % 10 < 4

        def work(store):
            rows, size = [(own, 4), (~own, 6)][store.rank]
            batches = mx.io.NDArrayIter(X[rows], Y[rows], size)
            modules[store.rank].fit(batches, kvstore=store, num_epoch=3, force_rebind=True)

        with caplog.at_level(logging.INFO):
            on_two_workers(work)
        assert sum("Train-accuracy" in line for line in caplog.messages) == 3
        fitted(one)
        for module in modules:
            assert_same_parameters(module, one)

    def test_they_end_each_epoch_together_and_alike(self):
        modules = [labelled(classifier(sym.BatchNorm(DATA, name="bn", momentum=0))) for _ in "ab"]

        def work(store):
            rows = slice(10) if store.rank == 0 else slice(None, None, -1)
            batches = mx.io.NDArrayIter(X[rows], Y[rows], 10)
            modules[store.rank].fit(batches, kvstore=store, num_epoch=2)

        with pytest.warns(UserWarning, match="rank 1 has more batches"):
            on_two_workers(work)
        first, second = map(parameters, modules)
        np.testing.assert_equal(first, second)
        assert_allclose(first["bn_moving_mean"], X.mean(axis=0), atol=1e-6)

    @needs_mpi
    def test_ranks_with_unequal_data_and_seeds_save_one_checkpoint(self, tmp_path):
        code = """
            import warnings, zlib
            import numpy as np

            warnings.simplefilter("ignore")
            table = mx.sym.var("table_weight", stype="row_sparse")
            net = mx.sym.Embedding(mx.sym.var("data"), table, 40, 3, sparse_grad=True)
            net = mx.sym.FullyConnected(mx.sym.BatchNorm(net), num_hidden=3)
            for has_optimizer in False, True:
                store = mx.kv.create("dist_sync")
                if has_optimizer:
                    store.set_optimizer(mx.optimizer.Adam())
                mx.random.seed(store.rank)
                ids = np.random.default_rng(store.rank).integers(40, size=(8 + 4 * store.rank, 2))
                module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
                module.fit(
                    mx.io.NDArrayIter(ids, ids[:, 0] % 3, 4),
                    kvstore=store,
                    sparse_row_id_fn=lambda batch: {"table_weight": batch.data[0]},
                    epoch_end_callback=mx.callback.do_checkpoint(prefix + str(has_optimizer)),
                    num_epoch=10,
                )
                saved = mx.model.load_params(prefix + str(has_optimizer), 10)
                for groups in module.get_params(), saved:
                    arrays = [x.asnumpy() for group in groups for x in group.values()]
                    print(has_optimizer, zlib.crc32(b"".join(x.tobytes() for x in arrays)))
        """
        lines = run_ranks(3, f"prefix = {str(tmp_path / 'net')!r}", code)
        assert list(Counter(lines).values()) == [6, 6]


def with_state():
    return ready(DATA + sym.var("total"), state_names=["total"], context=CPUS)


def after_forward():
    module = ready(scores(), context=CPUS)
    module.forward(batch())
    return module


MISTAKES = [
    (lambda: labelled(context=[]), TypeError, r"got \[\]"),
    (lambda: labelled(context=CPUS, work_load_list=[1, 1]), ValueError, "number for each"),
    (lambda: labelled(context=CPUS, work_load_list=[1, 0, 1]), ValueError, "positive"),
    (lambda: labelled(context=CPUS, group2ctxs=[{}]), ValueError, "1 dicts for 3 contexts"),
    (lambda: labelled(context=CPUS, group2ctxs={"a": CPUS[:2]}), ValueError, "one context or 3"),
    (lambda: labelled(context=CPUS, data=[("data", (9, 4))]), ValueError, "'data': 9, 'softmax_"),
    (lambda: labelled(context=CPUS).forward([batch()]), ValueError, "1 batches for 3 contexts"),
    (lambda: after_forward().backward(nd.ones((4, 3))), ValueError, "expected 10 along axis 0"),
    (lambda: with_state().set_states([]), ValueError, r"0 states for \['total'\]"),
    (lambda: with_state().set_states([nd.ones((10, 1))]), ValueError, "'total' needs shapes"),
    (
        lambda: labelled(context=CPUS, bind={"shared_module": labelled()}),
        ValueError,
        r"runs on \[cpu\(0\)\]",
    ),
    (
        lambda: ready(
            sym.sequence_context(DATA, sym.var("offsets"), length=1),
            [("data", (3, 2)), ("offsets", (3,))],
            context=CPUS,
        ),
        ValueError,
        "packed sequences",
    ),
]


@pytest.mark.parametrize("mistake, error, message", MISTAKES)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
