"""The training toolkit beside MXNet 1.9.1: each program here runs under both."""

import numpy as np
import pytest

from support.peers import run_in_peer, run_in_plait

pytestmark = pytest.mark.peers


def assert_both_agree(snippet, tolerance):
    ours, theirs = run_in_plait(snippet), run_in_peer("mxnet", snippet)
    assert ours.keys() == theirs.keys()
    for case, expected in theirs.items():
        np.testing.assert_allclose(ours[case], expected, tolerance, tolerance, err_msg=case)


def test_a_seed_gives_the_same_batches():
    snippet = """
        for handle in ("pad", "discard", "roll_over"):
            np.random.seed(0)
            batches = mx.io.NDArrayIter(np.arange(11), None, 4, True, handle)
            out[handle] = []
            for _ in range(5):
                out[handle] += [[*batch.data[0].asnumpy(), batch.pad] for batch in batches]
                batches.reset()
    """
    assert_both_agree(snippet, tolerance=0)


def test_fit_ends_at_the_same_parameters():
    snippet = """
        rng = np.random.RandomState(0)
        x = mx.sym.Convolution(mx.sym.Variable("data"), kernel=(3, 3), num_filter=4, name="conv")
        x = mx.sym.Activation(mx.sym.BatchNorm(x, fix_gamma=False, name="norm"), act_type="tanh")
        weight = mx.sym.Variable("fc_weight", lr_mult=0.5)
        x = mx.sym.FullyConnected(x, weight, num_hidden=3, name="fc")
        module = mx.mod.Module(mx.sym.SoftmaxOutput(x, name="softmax"))
        batches = mx.io.NDArrayIter(rng.randn(22, 2, 6, 6), rng.randint(3, size=22), 8)
        first = {"conv_weight": rng.randn(4, 2, 3, 3), "fc_weight": rng.randn(3, 64) / 8}
        module.fit(
            batches,
            arg_params={name: mx.nd.array(value) for name, value in first.items()},
            allow_missing=True,
            optimizer_params={"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01},
            num_epoch=3,
        )
        for params in module.get_params():
            out.update({name: value.asnumpy() for name, value in params.items()})
        out["score"] = module.score(batches, "ce")[0][1]
    """
    assert_both_agree(snippet, tolerance=1e-4)
