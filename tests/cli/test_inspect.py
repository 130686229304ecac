import json
import os
from pathlib import Path

import numpy as np
import pytest

import plait as mx
from plait import sym
from support.files import array_file, graph, header, node, record

CONV_PARAMETERS, FC_PARAMETERS = 4 * 3 * 3 * 3 + 4, 5 * 4 * 6 * 6 + 5
PARAMETERS = CONV_PARAMETERS + 2 * 4 + FC_PARAMETERS


def column(report, key):
    return [layer[key] for layer in report["layers"]]


def test_a_whole_model(plait, net):
    report = plait.json("inspect net --shape 2,3,8,8")
    assert report["inputs"] == [{"name": "data", "shape": [2, 3, 8, 8], "dtype": "float32"}]
    assert report["labels"] == [{"name": "softmax_label", "shape": [2], "dtype": "float32"}]
    assert report["outputs"] == [{"name": "softmax_output", "shape": [2, 5], "dtype": "float32"}]
    assert column(report, "name") == ["conv", "norm", "relu", "fc", "softmax"]
    assert column(report, "parameters") == [CONV_PARAMETERS, 8, 0, FC_PARAMETERS, 0]
    assert column(report, "flops") == [2 * 288 * 27, 0, 0, 2 * 10 * 144, 0]
    assert (report["parameters"], report["states"], report["flops"]) == (PARAMETERS, 8, 18432)
    plan = net.simple_bind(mx.cpu(), "null", data=(2, 3, 8, 8)).plan()
    assert report["memory"]["planned_bytes"] == plan.planned_bytes > 0
    assert report["missing_weights"] == report["unused_weights"] == []

    rows = [line.split() for line in plait.text("inspect net --shape 2,3,8,8").splitlines()]
    assert ["conv", "Convolution", "2,4,6,6", "112", "15,552"] in rows
    assert ["FLOPs", "18,432"] in rows


def test_with_no_shape_the_weights_give_the_parameters(plait, net):
    report = plait.json("inspect net")
    assert (report["parameters"], report["flops"], report["memory"]) == (PARAMETERS, None, None)
    assert "--shape data=" in plait.text("inspect net")


def test_with_no_weights(plait, net):
    os.remove("net-0000.params")
    assert plait.json("inspect net")["parameters"] is None
    report = plait.json("inspect net --shape data=1x3x8x8")
    assert (report["parameters"], report["weights"]) == (PARAMETERS, None)
    assert report["memory"]


def test_a_batch_too_large_for_the_machine_is_still_counted(plait, net):
    report = plait.json(f"inspect net --shape {10**13},3,8,8")
    assert (report["flops"], report["memory"]) == (9216 * 10**13, None)


def test_weights_alone(plait):
    mx.nd.save("w.params", {"arg:a": mx.nd.ones((2, 3)), "b.c": mx.nd.ones(4, dtype="int8")})
    report = plait.json("inspect w.params")
    assert [(x["name"], x["shape"]) for x in report["arrays"]] == [("a", [2, 3]), ("b.c", [4])]
    assert "2 arrays, 10 items, 28 bytes" in plait.text("inspect w.params")
    assert "no -symbol.json beside w.params" in plait.error("bench w.params")


def test_a_record_of_no_array_is_no_weight(plait):
    sym.FullyConnected(sym.var("x"), num_hidden=1, name="fc").save("g.json")
    records = record("V2", np.float32([[1, 2]]), 0), header("V2", ())
    Path("w.params").write_bytes(array_file(*records, names=[b"arg:fc_weight", b"arg:fc_bias"]))
    assert [x["name"] for x in plait.json("inspect w.params")["arrays"]] == ["fc_weight"]
    assert plait.json("inspect g.json w.params")["missing_weights"] == ["fc_bias"]


def test_missing_and_unused_weights(plait, net):
    arrays = mx.nd.load("net-0000.params")
    arrays["arg:fc2_bias"] = arrays.pop("arg:fc_bias")
    del arrays["aux:norm_moving_var"]
    mx.nd.save("net-0000.params", arrays)
    report = plait.json("inspect net")
    assert report["missing_weights"] == ["norm_moving_var", "fc_bias"]
    assert report["unused_weights"] == ["fc2_bias"]


X, Y = sym.var("x"), sym.var("y")
PRODUCTS = [  # graph, shapes, multiply-adds
    (sym.Convolution(X, kernel=(3, 1), num_filter=6, num_group=2), "x=1,4,5,5", 6 * 15 * 2 * 3),
    (sym.Convolution(X, kernel=(2, 2), num_filter=6, layout="NHWC"), "x=1,3,3,5", 24 * 20),
    (sym.Deconvolution(X, kernel=(2, 2), stride=(2, 2), num_filter=3), "x=1,4,5,5", 100 * 12),
    (sym.FullyConnected(X, num_hidden=7, flatten=False), "x=2,3,5", 6 * 5 * 7),
    (sym.dot(X, Y), "x=2,3 y=3,5", 2 * 3 * 5),
    (sym.dot(X, Y, transpose_a=True), "x=3,2 y=3,5", 2 * 3 * 5),
    (sym.batch_dot(X, Y, transpose_a=True), "x=7,3,2 y=7,3,5", 7 * 2 * 3 * 5),
    (sym.linalg.gemm2(X, Y, transpose_b=True), "x=7,2,3 y=7,5,3", 7 * 2 * 3 * 5),
    (sym.RNN(X, mode="lstm", state_size=5, num_layers=2), "x=7,2,3", 14 * 20 * (3 + 5 + 5 + 5)),
    (sym.gru_step(X, Y), "x=2,15", 2 * 15 * 5),
    (sym.md_lstm(X, directions=(True, True)), "x=6,20", 6 * 20 * 4),
    (sym.bilinear(X, Y, num_hidden=7), "x=2,3 y=2,5", 2 * 7 * 3 * 5),
    (sym.selective_fully_connected(X, Y, num_hidden=99), "x=2,3 y=2,5", 2 * 5 * 3),
    (sym.batch_convolution(X, Y), "x=2,3,4,4 y=2,5,3,2,2", 2 * 5 * 9 * 3 * 4),
]


@pytest.mark.parametrize("graph, shapes, products", PRODUCTS, ids=range(len(PRODUCTS)))
def test_flops(graph, shapes, products, plait):
    graph.save("g.json")
    flags = " ".join(f"--shape {shape}" for shape in shapes.split())
    assert plait.json(f"inspect g.json {flags}")["flops"] == 2 * products


def test_the_flops_of_a_group_are_unknown(plait):
    sym.recurrent_group(lambda x: (sym.FullyConnected(x, num_hidden=2), []), (X, Y)).save("g.json")
    assert plait.json("inspect g.json --shape x=4,3 --shape y=2")["flops"] is None


def test_a_bare_shape_needs_a_single_input(plait):
    (X + Y).save("g.json")
    assert "x=2,3" in plait.error("inspect g.json --shape 2,3")


def test_unsupported_operators_leave_the_rest_on_show(plait):
    halves = sym.split(sym.FullyConnected(X, num_hidden=6, name="fc"), num_outputs=2, name="odd")
    last = sym.FullyConnected(sym.relu(halves[1], name="odder"), num_hidden=3, name="last")
    text = sym.Group([last, halves[0]]).tojson()
    text = text.replace('"SliceChannel"', '"Odd"').replace('"relu"', '"Odder"')
    Path("g.json").write_text("\ufeff" + text, "utf-8")

    report = plait.json("inspect g.json --shape 2,4")
    assert report["unsupported_operators"] == {"Odd": 1, "Odder": 1}
    assert column(report, "operator") == ["FullyConnected", "Odd", "Odder", "FullyConnected"]
    assert column(report, "inputs") == [["x"], ["fc"], ["odd"], ["odder"]]
    assert column(report, "shapes") == [[[2, 6]], [None, None], [None], [None]]
    assert column(report, "parameters") == [30, 0, 0, None]
    assert [output["name"] for output in report["outputs"]] == ["last_output", "odd_output"]
    text = plait.text("inspect g.json --shape 2,4")
    assert "Odd (1), Odder (1)" in text
    assert "at least 30" in text
    assert "--shape" not in text
    assert "Odder" in plait.error("bench g.json --shape 2,4")


def test_beside_unsupported_operators_nodes_may_be_unordered_or_unneeded(plait):
    nodes = node("relu", "c", 2), node("null", "a"), node("Moon", "b", 1), node("Sun", "d", 0)
    Path("g.json").write_text(graph(*nodes, heads=[[0, 0]]))
    report = plait.json("inspect g.json")
    assert report["unsupported_operators"] == {"Moon": 1}
    assert column(report, "inputs") == [["a"], ["b"]]


def test_control_characters_are_spelt_out(plait):
    sym.relu(X, name="a\x1b[2J\nb").save("g.json")
    assert r"a\x1b[2J\nb" in plait.text("inspect g.json")


def test_every_sample_graph_shows_all_its_layers(plait, shared_data):
    for path in sorted(shared_data.rglob("*.json")):
        nodes = json.loads(path.read_text())["nodes"]
        report = plait.json("inspect", path)
        assert sorted(column(report, "name")) == sorted(
            n["name"] for n in nodes if n["op"] != "null"
        )
        assert len(report["inputs"]) == (2 if "sockeye" in path.name else 1), path
        assert not report["missing_weights"], path


def test_vgg19_has_its_published_size(plait, shared_data):
    report = plait.json("inspect", shared_data / "symbols" / "vgg19", "--shape", "1,3,224,224")
    assert report["parameters"] == 143_667_240
    assert report["flops"] / 2 == pytest.approx(19.6e9, rel=0.005)
