"""Buckets, chains, Python losses and FeedForward, each beside a plain Module or NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym
from plait.io import DataBatch, DataDesc, NDArrayIter
from support.modules import assert_same_parameters, on_two_workers, parameters, stepped

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 4)), RNG.integers(3, size=12)
STEPS = RNG.normal(size=(12, 5, 4))
SHAPES = {"hidden_weight": (5, 4), "hidden_bias": (5,), "fc_weight": (3, 5), "fc_bias": (3,)}
VALUES = {name: RNG.normal(size=shape) for name, shape in SHAPES.items()}
SETTINGS = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.1}
DATA = sym.var("data")
CPUS = [mx.cpu(0), mx.cpu(1)]
LABELS = [("softmax_label", (6,))]


def start():
    return {name: nd.array(value) for name, value in VALUES.items()}


def body(x=DATA):
    return sym.tanh(sym.FullyConnected(x, num_hidden=5, name="hidden"), name="body")


def scores(x):
    return sym.FullyConnected(x, num_hidden=3, name="fc")


def head(x):
    return sym.SoftmaxOutput(scores(x), name="softmax")


def ready(module, shape=(6, 4), **arguments):
    module.bind([("data", shape)], LABELS, **arguments)
    module.set_params(start(), {})
    module.init_optimizer(optimizer_params=SETTINGS)
    return module


def fitted(module, **arguments):
    arguments = {"optimizer_params": SETTINGS} | arguments
    module.fit(NDArrayIter(X, Y, 6), arg_params=start(), num_epoch=3, **arguments)
    return module


def unrolled(length):
    """The sum over the steps, spelled out."""
    steps = sym.split(DATA, length, axis=1, squeeze_axis=True)
    return head(body(sym.add_n(*steps))), ["data"], ["softmax_label"]


def bucket(length, rows=slice(6)):
    data = nd.array(STEPS[rows, :length])
    return DataBatch([data], [nd.array(Y[rows])], bucket_key=length)


def bucketing(sym_gen=unrolled, **arguments):
    return ready(mx.mod.BucketingModule(sym_gen, 5, **arguments), (6, 5, 4))


def any_length(**arguments):
    return ready(mx.mod.Module(head(body(DATA.sum(axis=1))), **arguments), (6, 5, 4))


def scaled_if_long(length):
    """Only the default bucket has `long_gamma`."""
    x = DATA.sum(axis=1)
    if length == 5:
        x = sym.broadcast_mul(x, sym.var("long_gamma", shape=(4,)))
    return head(body(x)), ["data"], ["softmax_label"]


class TestBuckets:
    @pytest.mark.parametrize(
        "context", [mx.cpu(), CPUS, pytest.param(mx.gpu(), marks=pytest.mark.gpu)], ids=str
    )
    def test_they_train_one_set_of_weights(self, context):
        batches = [bucket(n, slice(n, n + 6)) for n in (2, 5, 3, 2, 5, 4)]
        fixed = {"fixed_param_names": ["fc_bias"]}
        module = stepped(bucketing(context=context, **fixed), batches)
        one = stepped(any_length(**fixed), batches)
        assert_same_parameters(module, one)
        assert module.data_shapes == [("data", (6, 4, 4))]
        assert_allclose(
            module.get_outputs()[0].asnumpy(), one.get_outputs()[0].asnumpy(), atol=1e-5
        )

    def test_more_of_them_take_little_more_memory(self):
        def wide(length):
            x = sym.tile(DATA.sum(axis=1), (1, 2**14))
            for _ in range(3):
                x = x * sym.softmax(x)
            return head(body(x)), ["data"], ["softmax_label"]

        def live_bytes():
            nd.waitall()
            return mx.storage.memory_stats().live

        before = live_bytes()
        module = mx.mod.BucketingModule(wide, 5)
        module.bind([("data", (6, 5, 4))], LABELS, inputs_need_grad=True)
        module.init_params()
        module.init_optimizer(optimizer_params=SETTINGS)
        stepped(module, [bucket(5)])
        for_one = live_bytes() - before
        stepped(module, map(bucket, [4, 3, 2, 1]))
        assert live_bytes() - before < 1.5 * for_one

    def test_a_weight_that_a_bucket_lacks_rests(self):
        module = mx.mod.BucketingModule(scaled_if_long, 5)
        module.bind([("data", (6, 5, 4))], LABELS, grad_req={"long_gamma": "write"})
        module.init_params(mx.init.Xavier())
        module.init_optimizer(optimizer_params=SETTINGS)
        before = parameters(stepped(module, [bucket(5)]))
        after = parameters(stepped(module, [bucket(2)]))
        assert [name for name in before if (before[name] == after[name]).all()] == ["long_gamma"]

    def test_workers_in_different_buckets_add_up_their_gradients(self):
        def made():
            module = mx.mod.BucketingModule(scaled_if_long, 5)
            module.bind([("data", (6, 5, 4))], LABELS)
            module.init_params(arg_params=start(), allow_missing=True)
            return module

        def work(store):
            module = modules[store.rank]
            module.init_optimizer(store)
            module.forward_backward(bucket(5, slice(6, 12)))  # Its gradients must not linger.
            return parameters(stepped(module, [bucket([2, 5][store.rank])]))

        modules, alone = [made(), made()], [made(), made()]
        for module, length in zip(alone, [2, 5], strict=True):
            module.init_optimizer()
            stepped(module, [bucket(length)])
        short, long = map(parameters, alone)
        for result in on_two_workers(work):
            for name, value in result.items():
                assert_allclose(value, (short[name] + long[name]) / 2, atol=1e-6)

    def test_states_and_monitors_reach_later_buckets(self):
        def running(length):
            return DATA.sum(axis=1) + sym.var("total"), ["data"], None

        module = mx.mod.BucketingModule(running, 5, state_names=["total"])
        module.bind([("data", (6, 5, 4))], for_training=False)
        module.init_params()
        monitor = mx.mon.Monitor(1, lambda x: nd.array([len(x)]), pattern="sum0_output")
        module.install_monitor(monitor)
        monitor.tic()
        for length in 5, 2:
            module.forward(bucket(length))
            module.set_states(module.get_outputs())
        expected = STEPS[:6].sum(axis=1) + STEPS[:6, :2].sum(axis=1)
        assert_allclose(module.get_states()[0].asnumpy(), expected, atol=1e-5)
        assert len(monitor.toc()) == 2

    def test_prepare_leaves_the_current_bucket_and_a_rebind_keeps_the_weights(self):
        module = stepped(bucketing(), [bucket(2)])
        expected = parameters(module)
        module.prepare(bucket(3))
        assert module.data_shapes == [("data", (6, 2, 4))]
        module.bind([("data", (1, 5, 4))], for_training=False, force_rebind=True)
        module.switch_bucket(2, [("data", (1, 2, 4))])
        assert module.output_shapes == [("softmax_output", (1, 3))]
        np.testing.assert_equal(parameters(module), expected)

    def test_a_checkpoint_brings_its_graphs(self, tmp_path):
        def doubled(length):
            return head(body(2 * DATA.sum(axis=1))), ["data"], ["softmax_label"]

        module = stepped(bucketing(), [bucket(2)])
        module.save_checkpoint(tmp_path / "net", 7)
        files = ["net-0007.params", "net-2-symbol.json", "net-5-symbol.json", "net.buckets"]
        assert sorted(path.name for path in tmp_path.iterdir()) == files
        loaded = mx.mod.BucketingModule.load(tmp_path / "net", 7, doubled, 5)
        loaded.bind([("data", (6, 5, 4))], for_training=False)
        for length, is_saved in (2, True), (5, True), (3, False):
            for one in module, loaded:
                one.forward(bucket(length), is_train=False)
            outputs = [one.get_outputs()[0].asnumpy() for one in (module, loaded)]
            assert np.allclose(*outputs, atol=1e-6) == is_saved

        nd.save(tmp_path / "net.buckets", {"keys": nd.ones(1)})
        with pytest.raises(ValueError, match=r"net\.buckets must hold one vector"):
            mx.mod.BucketingModule.load(tmp_path / "net", 7, doubled, 5)

    def test_keys_need_not_be_integers(self, tmp_path):
        def by_pair(key):
            return unrolled(key[0])

        module = ready(mx.mod.BucketingModule(by_pair, (5, "a")), (6, 5, 4))
        module.save_checkpoint(tmp_path / "net", 0)
        loaded = mx.mod.BucketingModule.load(tmp_path / "net", 0, by_pair, (5, "a"))
        np.testing.assert_equal(parameters(loaded), parameters(module))


def chain(last=None, **placement):
    last = last or mx.mod.Module(head(DATA))
    first = mx.mod.Module(body(), label_names=None, **placement)
    return mx.mod.SequentialModule().add(first).add(last, take_labels=True, auto_wiring=True)


def whole():
    return mx.mod.Module(head(body()))


def softmax_gradient(scores, labels):
    return scores.softmax().asnumpy() - np.eye(3)[labels.asnumpy().astype(int)]


class TestChains:
    @pytest.mark.parametrize(
        "context", [mx.cpu(), CPUS, pytest.param(mx.gpu(), marks=pytest.mark.gpu)], ids=str
    )
    def test_a_chain_trains_as_one_graph(self, context, caplog):
        module, one = fitted(chain(context=context)), fitted(whole())
        assert_same_parameters(module, one)
        batches = NDArrayIter(X, Y, 5)
        assert_allclose(
            module.predict(batches).asnumpy(), one.predict(batches).asnumpy(), atol=1e-5
        )
        assert module.score(batches, "acc") == one.score(batches, "acc")
        module.set_params({**start(), "spare": nd.ones(1)}, {})
        assert caplog.messages == ["The network has no use for the parameters ['spare']"]

    def test_its_modules_may_share_an_optimizer(self):
        def adam():
            return {"optimizer": mx.optimizer.Adam(0.1, rescale_grad=1 / 6)}

        assert_same_parameters(fitted(chain(), **adam()), fitted(whole(), **adam()))

    def test_gradients_add_up_only_at_the_ends(self):
        batch = DataBatch([nd.array(X[:6])], [nd.array(Y[:6])])
        modules = [ready(m, inputs_need_grad=True, grad_req="add") for m in (chain(), whole())]
        gradients = [stepped(m, [batch] * 2).get_input_grads()[0].asnumpy() for m in modules]
        assert_allclose(*gradients, atol=1e-5)
        assert_same_parameters(*modules)

    def test_names_and_dtypes_pass_along(self):
        second = mx.mod.Module(sym.var("body_output") * 2, ["body_output"], None)
        module = mx.mod.SequentialModule().add(mx.mod.Module(body(), label_names=None)).add(second)
        module.bind([DataDesc("data", (6, 4), "float64")], for_training=False)
        module.init_params(arg_params=start(), allow_extra=True)
        assert module.predict(X).dtype == np.float64
        assert module.label_shapes is None

    def test_a_loss_in_python(self):
        module = mx.mod.SequentialModule().add(mx.mod.Module(scores(body()), label_names=None))
        loss = mx.mod.PythonLossModule(grad_func=softmax_gradient)
        module.add(loss, take_labels=True, auto_wiring=True)
        one = fitted(whole())
        assert_same_parameters(fitted(module), one)
        assert module.output_shapes == [("pyloss_output", (6, 3))]
        assert module.score(NDArrayIter(X, Y, 6), "acc") == one.score(NDArrayIter(X, Y, 6), "acc")


class TestFeedForward:
    def test_it_trains_saves_and_predicts_as_a_module(self, tmp_path):
        one = fitted(whole())
        model = mx.model.FeedForward.create(
            head(body()), NDArrayIter(X, Y, 6), num_epoch=3, arg_params=start(), **SETTINGS
        )
        model.save(tmp_path / "net")
        loaded = mx.model.FeedForward.load(tmp_path / "net", 3, numpy_batch_size=5)
        expected = one.predict(X).asnumpy()
        for rows in slice(None), slice(2):
            assert_allclose(loaded.predict(X[rows]), expected[rows], atol=1e-5)
        _, data, labels = loaded.predict(NDArrayIter(X, Y, 5), return_data=True)
        assert_allclose(data, X, 1e-6)
        assert_array_equal(labels, Y)
        assert loaded.score(NDArrayIter(X, Y, 6)) == np.mean(expected.argmax(axis=1) == Y)

        loaded.arg_params["fc_weight"] = nd.zeros((3, 5))
        assert np.ptp(loaded.predict(X), axis=0).max() == 0

    def test_arrays_and_epochs_of_a_given_size(self):
        calls = []
        model = mx.model.FeedForward(head(body()), num_epoch=2, epoch_size=5, numpy_batch_size=4)
        model.fit(
            X,
            Y[:, None],
            eval_data=(X, Y),
            batch_end_callback=lambda param: calls.append(param.nbatch),
            eval_end_callback=lambda param: calls.append(param.eval_metric.num_inst),
        )
        assert calls == [0, 1, 2, 3, 4, 12] * 2


def wider_when_short(length):
    return head(body(sym.tile(DATA.sum(axis=1), (1, 6 - length)))), ["data"], ["softmax_label"]


def after_forward(loss):
    loss.bind([("data", (6, 4))], LABELS)
    loss.forward(DataBatch([nd.array(X[:6])], [nd.array(Y[:6])]))
    return loss


MISTAKES = [
    (lambda: mx.mod.BucketingModule(unrolled), ValueError, "needs a default_bucket_key"),
    (lambda: mx.mod.BucketingModule(DATA, 5), TypeError, "sym_gen must be a function"),
    (lambda: mx.mod.BucketingModule(lambda _: DATA, 5), TypeError, "sym_gen must return"),
    (lambda: mx.mod.BucketingModule(unrolled, 5).forward(bucket(2)), RuntimeError, "call bind"),
    (lambda: mx.mod.BucketingModule.load_dict({}, None, 5, {}), ValueError, "needs sym_gen"),
    (lambda: bucketing(fixed_param_names=["w"]), ValueError, r"has \['w'\]"),
    (
        lambda: bucketing(wider_when_short).forward(bucket(4)),
        ValueError,
        r"bucket 4, beside the default 5: .*'hidden_weight' to have shape \(5, 8\)",
    ),
    (
        lambda: bucketing(lambda n: scaled_if_long(7 - n)).forward(bucket(2)),
        ValueError,
        r"bucket 2, .* lacks \['long_gamma'\]",
    ),
    (lambda: ready(mx.mod.SequentialModule()), RuntimeError, "call add"),
    (lambda: chain().add(DATA), TypeError, "got Symbol"),
    (lambda: chain().add(whole(), labels=True), TypeError, r"got \['labels'\]"),
    (lambda: ready(chain(), shared_module=whole()), ValueError, "no shared_module"),
    (lambda: ready(chain(), grad_req=["write"]), TypeError, "a string or a dict"),
    (lambda: ready(chain().add(whole())), ValueError, r"describes \['softmax_output'\]"),
    (lambda: chain(whole()).fit(NDArrayIter(X, Y), num_epoch=1), ValueError, "named.*hidden_w"),
    (
        lambda: ready(chain(mx.mod.Module(DATA + sym.var("b"), ["data", "b"], None))),
        ValueError,
        "auto_wiring cannot pair",
    ),
    (lambda: mx.mod.PythonLossModule(data_names=["a", "b"]), ValueError, "one input"),
    (lambda: after_forward(mx.mod.PythonLossModule()).backward(), NotImplementedError, "grad_func"),
    (
        lambda: after_forward(mx.mod.PythonLossModule(grad_func=lambda _, y: y)).backward(),
        ValueError,
        r"shape \(6, 4\), got \(6,\)",
    ),
    (lambda: mx.model.FeedForward(head(DATA), num_epoch=1).fit(X), ValueError, "labels as y"),
    (lambda: mx.model.FeedForward(head(DATA)).predict(X), RuntimeError, "call fit or load"),
]


@pytest.mark.parametrize("mistake, error, message", MISTAKES)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
