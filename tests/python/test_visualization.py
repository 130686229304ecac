import inspect
import json
import shutil
import sys

import pytest

import plait as mx
from plait import sym
from support.peers import run_in_peer

# MXNet counts every parameter of this one.
NETWORK = """
x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), stride=(2, 2), num_filter=4, name="conv")
x = mx.sym.BatchNorm(x, name="norm")
x = mx.sym.Concat(mx.sym.Activation(x, act_type="relu", name="act"), x, name="both")
x = mx.sym.Pooling(mx.sym.LeakyReLU(x, name="leak"), kernel=(2, 2), pool_type="max", name="pool")
x = mx.sym.FullyConnected(mx.sym.Flatten(x, name="flat"), num_hidden=5, name="long_" * 12)
net = mx.sym.SoftmaxOutput(x, name="softmax")
shape = {"data": (2, 3, 9, 9)}
"""
USES = """
import contextlib, io
with contextlib.redirect_stdout(io.StringIO()) as printed:
    mx.viz.print_summary(net, shape)
    mx.viz.print_summary(net, shape, 70, [20, 35, 45, 70])
out["summary"] = printed.getvalue()
out["plain"] = mx.viz.plot_network(net).source.strip()
out["full"] = mx.viz.plot_network(
    net, "title", "png", shape, {"data": "float32"}, {"shape": "egg", "fillcolor": "red"}
).source.strip()
"""


@pytest.fixture
def graphviz():
    return pytest.importorskip("graphviz")


def summary(capsys, *arguments):
    mx.viz.print_summary(*arguments)
    lines = capsys.readouterr().out.splitlines()
    return [line.split() for line in lines if line[0] not in "_="][1:]


def test_signatures_are_mxnets():
    assert mx.viz is mx.visualization
    names = [list(inspect.signature(getattr(mx.viz, f)).parameters) for f in mx.viz.__all__]
    assert names == [
        ["symbol", "title", "save_format", "shape", "dtype", "node_attrs", "hide_weights"],
        ["symbol", "shape", "line_length", "positions"],
    ]


@pytest.mark.peers
def test_the_output_is_mxnets(graphviz):
    ours = {"mx": mx, "out": {}}
    exec(NETWORK + USES, ours)
    assert ours["out"] == {k: str(v) for k, v in run_in_peer("mxnet", NETWORK + USES).items()}


def test_every_parameter_counts_once(capsys):
    x = sym.Embedding(sym.var("data"), input_dim=10, output_dim=4, name="embed")
    x = sym.LayerNorm(sym.LeakyReLU(x, act_type="prelu", name="prelu"), name="norm")
    shared = sym.var("w")
    first = sym.FullyConnected(x, shared, num_hidden=4, flatten=False, name="first")
    second = sym.FullyConnected(first, shared, num_hidden=4, flatten=False, name="second")
    net = sym.elemwise_add(second, sym.var("other"), name="sum")
    assert summary(capsys, net, {"data": (2, 3)}) == [
        ["data(null)", "3", "0"],
        ["embed(Embedding)", "3x4", "40", "data"],
        ["prelu(LeakyReLU)", "3x4", "3", "embed"],
        ["norm(LayerNorm)", "3x4", "8", "prelu"],
        ["first(FullyConnected)", "3x4", "20", "norm"],
        ["second(FullyConnected)", "3x4", "4", "first"],
        ["other(null)", "3x4", "0"],
        ["sum(elemwise_add)", "3x4", "0", "second"],
        ["other"],
        ["Total", "params:", "75"],
    ]


def test_weights_are_told_by_the_inputs_that_they_feed(capsys):
    data, w, b = map(sym.var, ["data", "w", "b"])

    def total(net, **shapes):
        return int(summary(capsys, net, {"data": (3, 4), **shapes})[-1][-1])

    def step(x):
        return sym.FullyConnected(x, w, b, num_hidden=2), []

    assert total(sym.recurrent_group(step, (data, sym.var("offsets"))), offsets=(2,)) == 2 * 4 + 2
    assert total(sym.lstm_step(data, sym.var("c"), w, peephole=True)) == 3
    # With no bias, the negatives take its place among the inputs.
    given = {"num_classes": 5, "no_bias": True, "use_given_negatives": True}
    assert total(sym.nce_loss(data, sym.var("y"), w, sym.var("negatives"), **given)) == 5 * 4


def test_unknown_counts_are_not_guessed(capsys):
    net = sym.FullyConnected(sym.var("data"), num_hidden=4, name="fc")
    assert summary(capsys, net)[1:] == [
        ["fc(FullyConnected)", "?", "data"],
        ["Total", "params:", "?"],
    ]


@pytest.mark.parametrize("function", [mx.viz.print_summary, mx.viz.plot_network])
def test_bad_arguments(function, graphviz):
    with pytest.raises(TypeError, match="must be a Symbol"):
        function("net")
    with pytest.raises(ValueError, match="incomplete"):
        function(sym.relu(sym.var("data")), shape={})


def test_weights_and_edges(graphviz):
    net = sym.FullyConnected(sym.var("data"), sym.var("w"), num_hidden=4, name="fc")
    drawing = mx.viz.plot_network(net, save_format="svg", shape={"data": (1, 2, 3)})
    assert drawing.format == "svg"
    assert [line.split(" [")[0].strip() for line in drawing.body] == ["data", "fc", "fc -> data"]
    assert 'label="2x3"' in drawing.body[-1]
    assert "fc -> w " in mx.viz.plot_network(net, hide_weights=False).source


AWKWARD = [
    "same",
    "same",
    'a "b"',
    "c\\",
    "d\\N",
    '\\"',
    "e:f",
    "<g>",
    "&lt;",
    "é 层",
    "node",
    "1a",
]


def chain(names):
    net = sym.var(names[0])
    for name in names[1:]:
        net = sym.relu(net, name=name)
    return net


def test_names_are_escaped(graphviz):
    body = mx.viz.plot_network(chain(AWKWARD)).body
    labels = [line.split("label=")[1].split(" fillcolor")[0] for line in body[: len(AWKWARD)]]
    assert labels[2:9] == [
        r'"a \"b\""',
        r'"c\\"',
        r'"d\\N"',
        r'"\\\""',
        '"e:f"',
        '"<g>"',
        '"&amp;lt;"',
    ]
    assert len({line.split(" [")[0] for line in body}) == 2 * len(AWKWARD) - 1


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
def test_dot_draws_the_names_as_they_are(graphviz):
    drawn = json.loads(mx.viz.plot_network(chain(AWKWARD), title='<"t\\').pipe("json"))
    texts = [
        step["text"] for node in drawn["objects"] for step in node["_ldraw_"] if "text" in step
    ]
    assert texts == AWKWARD
    assert [(e["head"], e["tail"]) for e in drawn["edges"]] == [(i, i + 1) for i in range(11)]


def test_graphviz_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match="pip install graphviz"):
        mx.viz.plot_network(sym.var("data"))
