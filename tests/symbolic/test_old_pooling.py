import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym
from support.c_models import create
from support.files import graph, node, pooling
from support.peers import run_in_peer

pytestmark = pytest.mark.filterwarnings("error")

DATA = node("null", "data")
# The first branch is one shorter than the second at every size, unless it rounds up.
BRANCHES = (DATA, pooling("a", 0, 3, 2), pooling("b", 0, 1, 2), node("Concat", "c", 1, 2))
DENSE = node("FullyConnected", "fc", 1, 2, param={"num_hidden": "1", "no_bias": "True"})
CHAIN = (DATA, pooling("p", 0, 2, 2), node("null", "w"), DENSE)
X = np.arange(25, dtype="float32").reshape(1, 1, 5, 5)


def warns():
    return pytest.warns(UserWarning, match="only under the old pooling rounding")


def test_legacy_has_the_old_formulas_sizes():
    for size, kernel, stride, pad in itertools.product(range(4, 10), (1, 2, 3), (1, 2, 4), (0, 1)):
        padded = size + 2 * pad
        count = min(padded - kernel + stride - 1, padded - 1) // stride + 1
        x = nd.arange(size).reshape(1, 1, size)
        attrs = {"kernel": kernel, "stride": stride, "pad": pad, "pooling_convention": "legacy"}
        line = np.pad(np.arange(size, dtype="float32"), pad)
        sums = [line[i * stride : i * stride + kernel].sum() for i in range(count)]
        assert_array_equal(nd.Pooling(x, pool_type="sum", **attrs).asnumpy()[0, 0], sums)


def test_branches_that_never_agree_are_mended_on_loading():
    with warns() as caught:
        net = sym.load_json(graph(*BRANCHES))
    assert caught[0].filename == __file__
    for each in (net, sym.load_json(net.tojson())):
        assert each.infer_shape(data=(1, 1, 8, 8))[1] == [(1, 2, 4, 4)]


def test_a_graph_that_states_a_version_never_rounds_up():
    net = sym.load_json(graph(*BRANCHES, mxnet_version=900))
    with pytest.raises(mx.MXNetError, match="node 'c'"):
        net.infer_shape(data=(1, 1, 8, 8))


@pytest.mark.parametrize("resave", [False, True])
def test_the_weights_decide_where_the_graph_cannot(resave):
    net = sym.load_json(graph(*CHAIN))
    net = sym.load_json(net.tojson()) if resave else net

    def total(inputs):
        arrays = {"data": nd.array(X), "w": nd.ones((1, inputs))}
        return net.bind(mx.cpu(), arrays).forward()[0].asscalar()

    with warns():
        assert total(9) == X[0, 0][np.ix_([1, 3, 4], [1, 3, 4])].sum()
    assert total(4) == X[0, 0][np.ix_([1, 3], [1, 3])].sum()
    with pytest.raises(mx.MXNetError, match=r"must have shape \(1, 4\)"):
        total(5)


def test_a_module_follows_the_weights_that_it_gets_after_binding():
    module = mx.mod.Module(sym.load_json(graph(*CHAIN)), label_names=None)
    module.bind([("data", X.shape)], for_training=False)
    with warns():
        module.set_params({"w": nd.ones((1, 9))}, {})
    with warns():
        totals = module.predict(np.concatenate([X, 2 * X])).asnumpy()
    assert_allclose(totals, [[144], [288]])


def test_the_c_predictor_follows_the_stored_weights():
    net, weights = sym.load_json(graph(*CHAIN)), {"arg:w": np.ones((1, 9), "float32")}
    with warns():
        predictor = create(net, weights, {"data": X.shape})
    with predictor:
        assert_array_equal(predictor.forward(data=X).output(), [[144]])


@pytest.mark.peers
def test_mxnet_runs_a_mended_graph():
    with warns():
        net = sym.load_json(graph(*BRANCHES))
    x = X[..., :4, :4]
    code = "out['y'] = mx.sym.load_json(str(text)).eval(data=mx.nd.array(x))[0]"
    theirs = run_in_peer("mxnet", code, text=net.tojson(), x=x)
    assert_array_equal(net.eval(data=nd.array(x))[0].asnumpy(), theirs["y"])
