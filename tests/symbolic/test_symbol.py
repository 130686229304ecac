import copy
import pickle

import numpy as np
import pytest

import plait as mx
from plait import nd, sym


@pytest.fixture
def net():
    with mx.name.NameManager():
        x = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, no_bias=True)
        x = sym.BatchNorm(x, name="bn")
        return sym.SoftmaxOutput(sym.FullyConnected(x, num_hidden=10), name="softmax")


def test_lists_variables_in_mxnets_order(net):
    assert net.list_arguments() == [
        *("data", "convolution0_weight", "bn_gamma", "bn_beta"),
        *("fullyconnected0_weight", "fullyconnected0_bias", "softmax_label"),
    ]
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.list_outputs() == ["softmax_output"]


def test_infers_weights_labels_and_states(net):
    arguments, outputs, states = net.infer_shape(data=(2, 3, 7, 7))
    assert arguments == [(2, 3, 7, 7), (4, 3, 3, 3), (4,), (4,), (10, 100), (10,), (2,)]
    assert (outputs, states) == ([(2, 10)], [(4,), (4,)])
    arguments, outputs, states = net.infer_type(data="float16")
    assert arguments[:3] == [np.float16, np.float16, np.float32]
    assert (outputs, states) == ([np.float16], [np.float32] * 2)


def test_inference_runs_backwards_and_on_partial_shapes():
    total = sym.exp(sym.var("a", shape=(0, 3))) + sym.zeros((5, 0)) + sym.var("b")
    assert total.infer_shape() == ([(5, 3), (5, 3)], [(5, 3)], [])


@pytest.mark.parametrize(
    "op, a, b, expected",
    [
        ("broadcast_add", (0, 3), (1, 3), (0, 3)),
        ("broadcast_mul", (0, 1), (2, 5, 0), (2, 5, 0)),
        ("dot", (0, 3), (0, 2), (0, 2)),
        ("batch_dot", (0, 0, 3), (4, 3, 2), (4, 0, 2)),
    ],
)
def test_unknown_extents_pass_through(op, a, b, expected):
    result = getattr(sym, op)(sym.var("a", shape=a), sym.var("b", shape=b))
    assert result.infer_shape_partial()[1] == [expected]


def test_what_stays_unknown_is_named(net):
    with pytest.warns(UserWarning, match="cannot infer the shapes of data"):
        assert net.infer_shape() == (None, None, None)
    assert net.infer_shape_partial()[0][0] == ()
    with pytest.raises(mx.MXNetError, match="cannot infer the shapes of data"):
        net.simple_bind(mx.cpu())


def test_errors_name_the_operator_the_node_and_the_values(net):
    expected = r"\[FullyConnected\] node 'fullyconnected0', inputs .*\(10, 100\), got \(10, 9\)"
    with pytest.raises(mx.MXNetError, match=expected):
        net.infer_shape(data=(2, 3, 7, 7), fullyconnected0_weight=(10, 9))
    with pytest.raises(
        mx.MXNetError, match=r"\[FullyConnected\] node 'fc': bad attribute num_hidden=1.5"
    ):
        sym.FullyConnected(net, num_hidden=1.5, name="fc")
    with pytest.raises(mx.MXNetError, match=r"node 'r': input 'data' must be one output"):
        sym.relu(sym.Group([net, net]), name="r")
    with pytest.raises(mx.MXNetError, match="no input 'bias'"):
        sym.FullyConnected(net, bias=net, num_hidden=1, no_bias=True)


def test_internals_groups_and_children(net):
    bn = net.get_internals()["bn_output"]
    assert bn.name == "bn"
    assert bn.get_children().list_outputs()[:2] == ["convolution0_output", "bn_gamma"]
    group = sym.Group([bn, net])
    assert (group.name, len(group), group[-1].name) == (None, 2, "softmax")
    assert group[:1].list_outputs() == ["bn_output"]


def test_arithmetic_nodes_get_mxnets_names():
    x = sym.var("x")
    with mx.name.NameManager():
        made = [x + x, x * 2, -x, 1 - x, x**2, sym.maximum(x, 0), sym.contrib.boolean_mask(x, x)]
    assert [symbol.name for symbol in made] == [
        *("_plus0", "_mulscalar0", "_mulscalar1", "_rminusscalar0", "_powerscalar0"),
        *("_maximumscalar0", "boolean_mask0"),
    ]


X = np.array([3.0, 0.5, 4.0, 1.0])
PLAIN_FUNCTIONS = {
    "arange": (lambda x: sym.arange(1, 4, 2, repeat=2), [[1, 1, 3, 3]]),
    "arange to fit": (lambda x: sym.arange(2, infer_range=True) + x, [X + [2, 3, 4, 5]]),  # noqa: RUF005
    "linspace": (lambda x: sym.linspace(0, 1, 2, endpoint=False), [[0, 0.5]]),
    "eye": (lambda x: sym.eye(2, 3, 1), [np.eye(2, 3, 1)]),
    "hypot": (lambda x: sym.hypot(2, sym.hypot(x, x)), [np.sqrt(2 * X**2 + 4)]),
    "pow": (lambda x: sym.pow(sym.hypot(0, 2), x), [2**X]),
    "histogram": (lambda x: sym.histogram(x, 2, (0, 8)), np.histogram(X, 2, (0, 8))),
    "edges": (lambda x: sym.histogram(x, sym.arange(1, 6, 2)), np.histogram(X, [1, 3, 5])),
    "sections": (lambda x: sym.split_v2(x, 2), np.split(X, 2)),
    "indices": (lambda x: x.split_v2((1, 3)), np.split(X, (1, 3))),
}


@pytest.mark.parametrize("name", PLAIN_FUNCTIONS)
def test_plain_functions(name):
    make, expected = PLAIN_FUNCTIONS[name]
    for actual, values in zip(make(sym.var("x")).eval(x=nd.array(X)), expected, strict=True):
        np.testing.assert_allclose(actual.asnumpy(), values, rtol=1e-6)


def test_an_attribute_that_could_not_be_loaded_again_is_refused(net):
    with pytest.raises(mx.MXNetError, match="must be written __mood__"):
        sym.FullyConnected(net, num_hidden=2, attr={"mood": "calm"})


def test_composition_leaves_the_original_alone():
    inner = sym.var("x") * 2 + sym.var("y")
    outer = inner(x=sym.var("z") - 1)
    assert (inner.list_arguments(), outer.list_arguments()) == (["x", "y"], ["z", "y"])
    assert outer.eval(z=nd.array([4]), y=nd.array([10]))[0].asscalar() == 16
    with pytest.raises(mx.MXNetError, match="no variable 'w'; the symbol has x, y"):
        inner(w=inner)


def test_composition_may_rename_the_last_node():
    layer = sym.FullyConnected(num_hidden=2, name="fc")
    stacked = layer(fc_data=sym.var("x") + 1, name="top")
    assert (layer.name, stacked.list_outputs()) == ("fc", ["top_output"])
    assert stacked.list_arguments() == ["x", "fc_weight", "fc_bias"]
    with pytest.raises(mx.MXNetError, match="node 'top'"):
        stacked.infer_shape(x=(1, 3), fc_weight=(2, 4))


def test_a_later_attribute_reaches_every_user_of_the_node_but_no_copy():
    x = sym.var("x")
    total = sym.sum(x, name="total")
    copies = copy.copy(total), copy.deepcopy(total)
    x._set_attr(lr_mult="2")
    assert total.attr_dict()["x"]["__lr_mult__"] == "2"
    assert [duplicate.attr_dict() for duplicate in copies] == [{}, {}]
    with pytest.raises(mx.MXNetError, match="must be written __axis__"):
        total._set_attr(axis="0")
    with pytest.raises(ValueError, match="must be a string"):
        total._set_attr(lr_mult=2)


def test_a_group_has_children_but_no_attributes():
    x, y = sym.var("x"), sym.var("y")
    total = sym.elemwise_add(x, y, lr_mult=2)
    group = sym.Group([total, sym.exp(y), total, x])
    assert group.get_children().list_outputs() == ["x", "y", "y"]
    assert (group.attr("lr_mult"), x.get_children()) == (None, None)


def test_partial_type_inference_leaves_the_undecided():
    total = sym.cast(sym.var("x"), "float64") + sym.var("y")
    assert total.infer_type_partial() == ([None, np.float64], [np.float64], [])
    assert total.infer_type_partial(x="int8")[0] == [np.int8, np.float64]


def test_the_current_scopes():
    with mx.name.Prefix("net_") as manager, mx.AttrScope(__a__="1"), mx.AttrScope(__b__="2"):
        assert mx.name.NameManager.current is manager
        assert mx.AttrScope.current.get(None) == {"__a__": "1", "__b__": "2"}
    assert mx.AttrScope.current.get(None) == {}


@pytest.mark.parametrize("ask", [bool, sym.Symbol.asnumpy, sym.Symbol.backward])
def test_a_symbol_is_no_array(ask):
    with pytest.raises(mx.base.NotImplementedForSymbol, match="a Symbol has no"):
        ask(sym.var("x"))


def test_the_debug_text_lists_the_nodes():
    text = sym.sum(sym.var("x"), axis=1, name="total").debug_str()
    assert text == "x = Variable()\ntotal = sum(x, axis=1)\noutputs: total_output"


def test_attributes_and_scopes_survive_pickling():
    with mx.AttrScope(ctx_group="a", __mood__="calm"), mx.AttrScope(ctx_group="b"):
        weight = sym.var("w", lr_mult=0.5, dtype="float64")
        with mx.name.Prefix("net_"):
            out = sym.FullyConnected(sym.var("x"), weight, num_hidden=np.int64(3), wd_mult=0)
    attrs = pickle.loads(pickle.dumps(out)).attr_dict()
    assert attrs == out.attr_dict()
    assert (attrs["w"]["__lr_mult__"], attrs["w"]["__dtype__"]) == ("0.5", "1")
    assert (weight.attr("ctx_group"), weight.attr("__mood__"), weight.attr("x")) == (
        "b",
        "calm",
        None,
    )
    assert attrs["net_fullyconnected0"]["num_hidden"] == "3"
    assert attrs["net_fullyconnected0_bias"]["__wd_mult__"] == "0"


def test_a_graph_100000_deep_saves_binds_runs_and_is_freed():
    x = sym.var("x")
    for _ in range(100_000):
        x = x + 1
    executor = sym.load_json(x.tojson()).simple_bind(mx.cpu(), x=(1,))
    assert executor.forward(is_train=True)[0].asscalar() == 100_000
    executor.backward()
    assert executor.grad_dict["x"].asscalar() == 1
