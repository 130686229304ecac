import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait as mx
from plait import sym
from support.peers import run_in_peer


def graph(*nodes, heads=None):
    return json.dumps({"nodes": nodes, "heads": heads or [[len(nodes) - 1, 0]]})


def node(op, name, *inputs, **rest):
    return {"op": op, "name": name, "inputs": [[i, 0] for i in inputs], **rest}


X = node("null", "x")


def test_writes_mxnets_layout():
    out = sym.Dropout(sym.var("x"), p=0.25, axes=[np.int64(1)], name="d")
    assert json.loads(out.tojson()) == {
        "nodes": [
            X,
            {
                "op": "Dropout",
                "name": "d",
                "attrs": {"axes": "(1,)", "p": "0.25"},
                "inputs": [[0, 0, 0]],
            },
        ],
        "arg_nodes": [0],
        "node_row_ptr": [0, 1, 3],
        "heads": [[1, 0, 0]],
        "attrs": {"mxnet_version": ["int", 10901]},
    }


def test_upgrades_a_graph_from_before_version_0_9():
    batch_norm = node(
        "BatchNorm", "bn", 0, 1, 2, param={"eps": "1"}, attr={"eps": "2", "gamma_lr_mult": "3"}
    )
    argmax = node("argmax", "top", 3, param={"axis": "-1"}, attr={"ctx_group": "g"})
    net = sym.load_json(graph(X, node("null", "g"), node("null", "b"), batch_norm, argmax))
    attrs = net.attr_dict()
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert attrs["bn_moving_var"]["__init__"] == '["one", {}]'
    assert (attrs["bn"]["eps"], attrs["g"]["__lr_mult__"]) == ("2", "3")
    assert attrs["top"] == {"__ctx_group__": "g", "ctx_group": "g"}


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    text = sym.relu(sym.var("é")).tojson()
    (tmp_path / "a.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert sym.load(tmp_path / "a.json").tojson() == text


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "it is empty"),
        (graph(X)[:-9], "line 1, column"),
        ("[1]", "not an MXNet graph"),
        ("[" * 10**5 + "]" * 10**5, "nested more than 64"),
        ('{"nodes": 3}', '"nodes" must be of type array'),
        (graph(X, node("Moon", "a", 0), node("Sun", "b", 1)), "operators Moon, Sun"),
        (graph(X, node("relu", "a", 1)), "node 1: .* does not refer to an earlier node"),
        (graph(X, node("relu", "a", -1)), "not a .node, output. pair"),
        (graph(X, node("relu", "a", 0, 0)), "node 'a': takes 1 input"),
        (graph(X, heads=[[0, 1]]), "'x' has no output 1"),
        (
            graph(X, node("sum", "s", 0, attrs={"axis": "(1"})),
            r"\[sum\] node 's': bad attribute axis",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_the_cause(text, message, tmp_path):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(mx.MXNetError, match=rf"cannot load '.*bad\.json': .*{message}"):
        sym.load(tmp_path / "bad.json")


@pytest.mark.parametrize(
    "name, data, output",
    [
        ("symbols/inception-bn-symbol.json", (1, 3, 224, 224), (1, 1000)),
        ("symbols/resnet-50-symbol.json", (1, 3, 224, 224), (1, 11586)),
        ("symbols/resnet-101-symbol.json", (1, 3, 224, 224), (1, 15527)),
        ("symbols/se-resnext-50-symbol.json", (1, 3, 224, 224), (1, 1000)),
        ("symbols/squeezenet-v1.1-symbol.json", (1, 3, 224, 224), (1, 1000)),
        ("legacy/save_000800.json", (1, 200), (1, 10)),
    ],
)
def test_real_graphs_bind_and_run(name, data, output, shared_data):
    executor = sym.load(shared_data / name).simple_bind(mx.cpu(), "null", data=data)
    probabilities = executor.forward()[0].asnumpy()
    assert_allclose(probabilities, np.full(output, 1 / output[1]), rtol=1e-4)  # All weights are 0.


@pytest.mark.peers
@pytest.mark.parametrize("name", ["inception-bn", "resnet-50", "squeezenet-v1.1"])
def test_mxnet_reads_back_a_real_graph_with_the_same_variables(name, shared_data):
    net = sym.load(shared_data / "symbols" / f"{name}-symbol.json")
    code = """
        nets = {"before": mx.sym.load(str(path)), "after": mx.sym.load_json(str(text))}
        for key, net in nets.items():
            out[key] = repr((net.list_inputs(), net.infer_shape(data=(2, 3, 224, 224))))
    """
    theirs = run_in_peer(
        "mxnet", code, path=f"{shared_data}/symbols/{name}-symbol.json", text=net.tojson()
    )
    ours = repr((net.list_inputs(), net.infer_shape(data=(2, 3, 224, 224))))
    assert theirs["before"] == theirs["after"] == ours
