"""Module, on a softmax regression whose training NumPy can follow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import plait as mx

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(10, 4)), RNG.integers(3, size=10)
WEIGHT, BIAS = RNG.normal(size=(3, 4)), RNG.normal(size=3)
PROBABILITIES = softmax(X @ WEIGHT.T + BIAS, axis=1)
SCORE_GRADS = PROBABILITIES - np.eye(3)[Y]


def network():
    scores = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=3, name="fc")
    return mx.sym.SoftmaxOutput(scores, name="softmax")


def params():
    return {"fc_weight": mx.nd.array(WEIGHT), "fc_bias": mx.nd.array(BIAS)}


def ready(module=None, size=10, **bind_arguments):
    module = module or mx.mod.Module(network())
    module.bind([("data", (size, 4))], [("softmax_label", (size,))], **bind_arguments)
    module.set_params(params(), {})
    return module


def batch(rows=slice(None)):
    return mx.io.DataBatch([mx.nd.array(X[rows])], [mx.nd.array(Y[rows])])


def value(module, name):
    return module.get_params()[0][name].asnumpy()


def descend(batches, rate, batch_size, momentum=0, wd=0):
    """The weight and bias after SGD on these slices of the data."""
    weight, bias, weight_step, bias_step = WEIGHT, BIAS, 0, 0
    for rows in batches:
        grads = (softmax(X[rows] @ weight.T + bias, axis=1) - np.eye(3)[Y[rows]]) / batch_size
        weight_step = momentum * weight_step - rate * (grads.T @ X[rows] + wd * weight)
        bias_step = momentum * bias_step - rate * grads.sum(axis=0)
        weight, bias = weight + weight_step, bias + bias_step
    return weight, bias


class TestTraining:
    def test_fit_is_sgd_on_the_mean_loss_with_no_decay_of_biases(self):
        module = mx.mod.Module(network())
        module.fit(
            mx.io.NDArrayIter(X, Y, 5),
            eval_data=mx.io.NDArrayIter(X, Y, 2),
            arg_params=params(),
            optimizer_params={"learning_rate": 0.3, "momentum": 0.9, "wd": 0.1},
            num_epoch=3,
        )
        weight, bias = descend([slice(5), slice(5, 10)] * 3, 0.3, 5, momentum=0.9, wd=0.1)
        assert_allclose(value(module, "fc_weight"), weight, atol=1e-5)
        assert_allclose(value(module, "fc_bias"), bias, atol=1e-5)

    def test_batches_may_change_size(self):
        module = ready(size=4)
        module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.9})
        batches = [slice(4), slice(4, 6), slice(10)]
        for rows in batches:
            module.forward_backward(batch(rows))
            module.update()
        assert_allclose(value(module, "fc_weight"), descend(batches, 0.3, 4, 0.9)[0], atol=1e-5)
        assert module.label_shapes == [("softmax_label", (10,))]

    @pytest.mark.parametrize(
        "fixed, grad_req",
        [
            (["fc_weight"], "write"),
            (None, {"fc_weight": "null"}),
            (None, ["null"] * 2 + ["add"] * 2),
        ],
    )
    def test_a_weight_without_gradient_stays(self, fixed, grad_req):
        module = ready(mx.mod.Module(network(), fixed_param_names=fixed), grad_req=grad_req)
        module.init_optimizer(optimizer_params={"learning_rate": 1, "wd": 1})
        module.forward_backward(batch())
        module.update()
        assert_array_equal(value(module, "fc_weight"), WEIGHT.astype(np.float32))
        assert_allclose(value(module, "fc_bias"), BIAS - SCORE_GRADS.mean(axis=0), atol=1e-5)

    def test_input_gradients(self):
        module = ready(inputs_need_grad=True)
        module.forward_backward(batch())
        assert_allclose(module.get_input_grads()[0].asnumpy(), SCORE_GRADS @ WEIGHT, atol=1e-5)

    def test_backward_from_given_output_gradients(self):
        scores = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=3, name="fc")
        module = ready(mx.mod.Module(scores, label_names=None), inputs_need_grad=True)
        module.forward(batch())
        module.backward([mx.nd.array(PROBABILITIES)])
        ((gradient,),) = module.get_input_grads(merge_multi_context=False)
        assert_allclose(gradient.asnumpy(), PROBABILITIES @ WEIGHT, atol=1e-5)

    def test_callbacks_run_in_order(self):
        calls = []

        def record(kind):
            return lambda param: calls.append((kind, param.epoch, param.nbatch))

        mx.mod.Module(network()).fit(
            mx.io.NDArrayIter(X, Y, 5),
            mx.io.NDArrayIter(X, Y, 10),
            batch_end_callback=[record("batch")],
            epoch_end_callback=lambda epoch, symbol, args, aux: calls.append((epoch, *args)),
            eval_batch_end_callback=record("eval batch"),
            eval_end_callback=record("eval"),
            begin_epoch=4,
            num_epoch=5,
        )
        training = [("batch", 4, 0), ("batch", 4, 1), (4, "fc_weight", "fc_bias")]
        assert calls == [*training, ("eval batch", 4, 0), ("eval", 4, 1)]

    def test_an_optimizer_that_does_not_average_gets_a_warning(self):
        with pytest.warns(UserWarning, match=r"usually be 0\.1, not 1"):
            ready().init_optimizer(optimizer=mx.optimizer.SGD())


class TestPrediction:
    def test_predict_drops_filler(self):
        predicted = ready().predict(mx.io.NDArrayIter(X, batch_size=4))
        assert_allclose(predicted.asnumpy(), PROBABILITIES, atol=1e-6)

    def test_forms_of_result(self):
        module, batches = ready(), mx.io.NDArrayIter(X, Y, 4)
        unmerged = module.predict(batches, merge_batches=False)
        assert [output.shape for (output,) in unmerged] == [(4, 3), (4, 3), (2, 3)]
        (merged,) = module.predict(batches, num_batch=2, always_output_list=True)
        assert merged.shape == (8, 3)
        assert [nbatch for _, nbatch, _ in module.iter_predict(batches)] == [0, 1, 2]

    def test_training_resumes_after_predicting_a_bare_array(self):
        module = ready(inputs_need_grad=True)
        assert_allclose(module.predict(X[:3]).asnumpy(), PROBABILITIES[:3], atol=1e-6)
        module.forward_backward(batch())
        assert_allclose(module.get_input_grads()[0].asnumpy(), SCORE_GRADS @ WEIGHT, atol=1e-5)

    @pytest.mark.parametrize("label_names", [["softmax_label"], None])
    def test_score_needs_no_bound_label(self, label_names):
        module = mx.mod.Module(network(), label_names=label_names)
        module.bind([("data", (1, 4))], for_training=False)
        module.set_params(params(), {})
        accuracy = np.mean(PROBABILITIES.argmax(axis=1) == Y)
        assert module.score(mx.io.NDArrayIter(X, Y, 5), "acc") == [("accuracy", accuracy)]

    def test_data_arrays_follow_the_order_of_data_shapes(self):
        difference = mx.sym.Variable("a") - mx.sym.Variable("b")
        module = mx.mod.Module(difference, data_names=["a", "b"], label_names=None)
        module.bind([("b", (1,)), ("a", (1,))], for_training=False)
        module.init_params()
        module.forward(mx.io.DataBatch([mx.nd.array([1]), mx.nd.array([5])]))
        assert module.get_outputs()[0].asnumpy() == [4]


class TestParameters:
    def test_the_initializer_fills_what_is_missing_and_heeds_variables(self):
        bias = mx.sym.Variable("fc_bias", init=mx.init.Constant(3))
        scores = mx.sym.FullyConnected(mx.sym.Variable("data"), bias=bias, num_hidden=3, name="fc")
        module = mx.mod.Module(scores, label_names=None)
        module.bind([("data", (1, 4))])
        module.init_params(mx.init.Zero(), {"fc_weight": mx.nd.ones((3, 4))}, allow_missing=True)
        assert (value(module, "fc_weight") == 1).all()
        assert (value(module, "fc_bias") == 3).all()

    def test_they_survive_reshape_rebind_and_a_second_init(self):
        module = ready()
        module.reshape([("data", (2, 4))])
        assert module.output_shapes == [("softmax_output", (2, 3))]
        module.bind([("data", (7, 4))], for_training=False, force_rebind=True)
        module.init_params(mx.init.Zero())
        assert_allclose(module.predict(X).asnumpy(), PROBABILITIES, atol=1e-6)

    def test_get_params_returns_copies(self):
        module = ready()
        module.get_params()[0]["fc_bias"][:] = 0
        assert_allclose(value(module, "fc_bias"), BIAS, atol=1e-6)

    def test_faulty_values_change_nothing(self):
        module = ready()
        with pytest.raises(ValueError, match=r"'fc_bias' needs shape \(3,\), but has \(4,\)"):
            module.set_params({"fc_weight": mx.nd.zeros((3, 4)), "fc_bias": mx.nd.zeros(4)}, {})
        assert_allclose(value(module, "fc_weight"), WEIGHT, atol=1e-6)

    def test_extra_values_are_logged_unless_allowed(self, caplog):
        for allow_extra in (False, True):
            ready().set_params({**params(), "spare": mx.nd.ones(1)}, {}, allow_extra=allow_extra)
        assert caplog.messages == ["The network has no use for the parameters ['spare']"]


class TestSharing:
    def test_two_modules_train_one_set_of_weights_with_one_momentum(self):
        first, second = trainable(), mx.mod.Module(network())
        second.bind([("data", (2, 4))], [("softmax_label", (2,))], shared_module=first)
        batches = [slice(4), slice(4, 6), slice(6, 10)]
        for module, rows in zip([first, second, first], batches, strict=True):
            module.forward_backward(batch(rows))
            module.update()
        assert_allclose(value(second, "fc_weight"), descend(batches, 0.3, 4, 0.9)[0], atol=1e-5)

    def test_a_module_that_predicts_sees_each_update(self):
        trained, reader = trainable(), mx.mod.Module(network())
        reader.bind([("data", (10, 4))], for_training=False, shared_module=trained)
        assert_allclose(reader.predict(X).asnumpy(), PROBABILITIES, atol=1e-6)
        trained.forward_backward(batch(slice(4)))
        trained.update()
        weight, bias = descend([slice(4)], 0.3, 4)
        assert_allclose(reader.predict(X).asnumpy(), softmax(X @ weight.T + bias, 1), atol=1e-5)


def trainable():
    module = ready(size=4)
    module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.9})
    return module


def other(name, classes=3):
    scores = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=classes, name=name)
    return mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"))


def fit(**arguments):
    mx.mod.Module(network()).fit(mx.io.NDArrayIter(X, Y, 5), **arguments)


def spent_iterator():
    batches = mx.io.NDArrayIter(X, Y, 10)
    batches.next()
    return batches


MISTAKES = [
    (lambda: mx.mod.Module(network(), ["image"]), ValueError, r"data_names has \['image'\]"),
    (lambda: mx.mod.Module(network(), "data"), TypeError, "list of names"),
    (lambda: mx.mod.Module(network(), fixed_param_names=["w"]), ValueError, r"has \['w'\]"),
    (lambda: mx.mod.Module(network(), context="cpu"), TypeError, "got 'cpu'"),
    (lambda: mx.mod.Module(network()).bind([("x", (1, 4))]), ValueError, r"describes \['x'\]"),
    (lambda: mx.mod.Module(network()).bind([(1, 4)]), TypeError, r"\(name, shape\) pairs"),
    (lambda: mx.mod.Module(network()).forward(batch()), RuntimeError, "call bind"),
    (lambda: ready().update(), RuntimeError, "call init_optimizer"),
    (lambda: ready().get_input_grads(), RuntimeError, "inputs_need_grad=True"),
    (lambda: ready(for_training=False).backward(), RuntimeError, "for_training=True"),
    (lambda: ready().set_params({}, {}), RuntimeError, r"lacks \['fc_weight', 'fc_bias'\]"),
    (lambda: ready().predict(np.ones((2, 5))), ValueError, r"'fc_weight' to have shape \(3, 5\)"),
    (lambda: ready().forward(mx.io.DataBatch([])), ValueError, "0 data arrays"),
    (lambda: ready().fit(spent_iterator(), num_epoch=1), ValueError, "no batch in epoch 0"),
    (lambda: fit(num_epoch=1, kvstore=3), TypeError, "a name, a KVStore or None, got 3"),
    (lambda: ready(shared_module=mx.mod.Module(network())), RuntimeError, "call bind"),
    (lambda: ready(shared_module="it"), TypeError, "must be a Module, got str"),
    (lambda: ready(other("fc", 2), shared_module=ready()), ValueError, r"have shape \(2, 4\)"),
    (lambda: ready(other("out"), shared_module=ready()), ValueError, r"lacks \['out_weight', "),
    (lambda: ready().borrow_optimizer(ready()), RuntimeError, "call init_optimizer"),
    (lambda: other("out").borrow_optimizer(trainable()), ValueError, r"lacks \['out_weight', "),
    (lambda: mx.mod.Module(network(), state_names=["h"]), ValueError, r"state_names has \['h'\]"),
    (lambda: ready().set_states(), ValueError, "either states or value"),
    (lambda: ready().prepare(batch(), lambda _: {"w": 0}), ValueError, r"gave \['w'\]"),
    (fit, ValueError, "num_epoch"),
]
UNSUPPORTED = [lambda: mx.mod.Module(network(), compression_params={"type": "2bit"})]


@pytest.mark.parametrize("mistake, error, message", MISTAKES)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.parametrize("attempt", UNSUPPORTED)
def test_unsupported_features_say_so(attempt):
    with pytest.raises(NotImplementedError, match="not supported"):
        attempt()
