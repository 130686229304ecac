"""Checkpoints, and the callbacks that save and report during `fit`."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from support.files import array_file, header

X = np.random.default_rng(0).normal(size=(10, 4))
Y = np.arange(10) % 3


@pytest.fixture
def module():
    x = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=3, name="fc")
    return mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.BatchNorm(x, name="norm"), name="softmax"))


def fit(module, num_epoch=1, **arguments):
    module.fit(mx.io.NDArrayIter(X, Y, 2), num_epoch=num_epoch, **arguments)


def test_a_loaded_module_predicts_the_same(module, tmp_path):
    fit(module)
    module.save_checkpoint(tmp_path / "net", 7)
    mx.mod.Module.load(tmp_path / "net", 7).save_checkpoint(tmp_path / "copy", 0)
    loaded = mx.mod.Module.load(tmp_path / "copy", 0, label_names=None)
    loaded.bind([("data", X.shape)], for_training=False)
    for theirs, ours in zip(loaded.get_params(), module.get_params(), strict=True):
        assert theirs.keys() == ours.keys()
        for name in ours:
            assert_array_equal(theirs[name].asnumpy(), ours[name].asnumpy())
    # With no gradients to give, BatchNorm is folded into the weights, which rounds differently.
    assert_allclose(loaded.predict(X).asnumpy(), module.predict(X).asnumpy(), rtol=1e-5)


def test_parameter_files_mark_weights_and_states(module, tmp_path):
    fit(module)
    expected = module.predict(X).asnumpy()
    path = tmp_path / "net.params"
    module.save_params(path)
    weights = ["arg:fc_weight", "arg:fc_bias", "arg:norm_gamma", "arg:norm_beta"]
    assert list(mx.nd.load(str(path))) == [*weights, "aux:norm_moving_mean", "aux:norm_moving_var"]
    module.init_params(force_init=True)
    module.load_params(path)
    assert_array_equal(module.predict(X).asnumpy(), expected)


def test_a_checkpoint_that_lacks_a_weight_does_not_bind(module, tmp_path):
    mx.model.save_checkpoint(tmp_path / "net", 0, module.symbol, {}, {})
    with pytest.raises(RuntimeError, match=r"lacks \['fc_weight'"):
        mx.mod.Module.load(tmp_path / "net", 0).bind([("data", X.shape)])


def test_unmarked_names_are_sorted_by_the_graph_or_else_by_their_endings(tmp_path):
    net = mx.sym.BatchNorm(mx.sym.var("data"), moving_mean=mx.sym.var("mu"), name="bn")
    net.save(tmp_path / "net-symbol.json")
    stored = {"bn_gamma": 1, "arg:bn_beta": 2, "bn_beta": 3, "mu": 4, "bn_moving_var": 5}
    mx.nd.save(tmp_path / "net-0000.params", {k: mx.nd.array([v]) for k, v in stored.items()})
    _, weights, states = mx.model.load_checkpoint(tmp_path / "net", 0)
    assert {k: v.asscalar() for k, v in weights.items()} == {"bn_gamma": 1, "bn_beta": 2}
    assert set(states) == {"mu", "bn_moving_var"}
    assert set(mx.model.load_params(tmp_path / "net", 0)[1]) == {"bn_moving_var"}


def test_a_record_of_no_array_is_no_weight(tmp_path):
    (tmp_path / "net-0000.params").write_bytes(array_file(header("V2", ()), names=[b"arg:w"]))
    assert mx.model.load_params(tmp_path / "net", 0) == ({}, {})


def test_a_list_of_arrays_is_refused_by_name(tmp_path):
    mx.nd.save(str(tmp_path / "net-0001.params"), [mx.nd.ones(1)])
    with pytest.raises(ValueError, match=r"net-0001\.params is not a parameter file"):
        mx.model.load_params(tmp_path / "net", 1)


def test_checkpoint_callbacks_number_files_by_epochs_done(module, tmp_path):
    callbacks = [
        mx.callback.do_checkpoint(tmp_path / "a", period=2),
        mx.callback.module_checkpoint(module, tmp_path / "b", period=3),
    ]
    fit(module, num_epoch=4, epoch_end_callback=callbacks)
    files = ["a-0002.params", "a-0004.params", "a-symbol.json", "b-0003.params", "b-symbol.json"]
    assert sorted(path.name for path in tmp_path.iterdir()) == files


def logged_by_fit(module, caplog, callback):
    """The log of an epoch whose five batches score 0, 1, 2, 3 and 4, with timings masked."""
    scores = iter(range(5))
    caplog.set_level("INFO")
    fit(module, eval_metric=mx.metric.np(lambda *_: next(scores), "m"), batch_end_callback=callback)
    return [re.sub(r"(Speed: |cost=)[\d.]+", r"\1#", message) for message in caplog.messages]


def test_speedometer_resets_its_own_view_of_the_metric_only(module, caplog):
    assert logged_by_fit(module, caplog, mx.callback.Speedometer(2, frequent=2)) == [
        "Epoch[0] Batch [0-2]\tSpeed: # samples/sec\tm=1.000000",
        "Epoch[0] Batch [2-4]\tSpeed: # samples/sec\tm=3.500000",
        "Epoch[0] Train-m=2.000000",
        "Epoch[0] Time cost=#",
    ]


def test_log_train_metric(module, caplog):
    assert logged_by_fit(module, caplog, mx.callback.log_train_metric(3))[:2] == [
        "Iter[0] Batch[0] Train-m=0.000000",
        "Iter[0] Batch[3] Train-m=1.500000",
    ]
