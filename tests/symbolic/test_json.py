import json

import numpy as np
import pytest

import plait as mx
from plait import _core, sym
from support.files import graph, node
from support.peers import run_in_peer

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
        ('{"a": ' + "[" * 10**5, "nested more than 64"),
        ('{"nodes": 3}', '"nodes" must be of type array'),
        (graph(X, node("Moon", "a", 0), node("Sun", "b", 1)), "operators Moon, Sun"),
        (graph(X, node("relu", "a", 1)), "cycle: node 1 .'a'. depends on itself"),
        (graph(X, node("relu", "a", 2), node("relu", "b", 1)), "cycle"),
        (graph(X, node("relu", "a", 0, control_deps=[1])), "cycle"),
        (graph(X, node("relu", "a", 2)), "node 1 .* refers to node 2"),
        (graph(X, node("relu", "a", 0, control_deps=[9])), "refers to node 9"),
        (graph(X, heads=[[1, 0]]), '"heads" refers to node 1'),
        (graph(X, heads=[[0]]), r"must be \[node, output\]"),
        (graph(X, node("null", "y", 0)), "is a variable, but has inputs"),
        (graph(X, {"op": "relu", "name": "a"}), 'node 1: "inputs" is missing'),
        ('{"model": 1}', 'not an MXNet graph: "nodes" is missing'),
        (graph(X, node("sum", "a", 0, attrs={"axis": 1})), 'node 1: "axis" must be of type string'),
        (graph(X, node("argmax", "a", 0, attrs={"axis": "1.0"})), "bad attribute axis"),
        (graph(X, node("sum", "a", 0, attrs={"colour": "red"})), "no attribute 'colour'"),
        (
            graph(X, node("relu", "a", 0, subgraphs=[{"nodes": [], "heads": []}])),
            '"subgraphs" is not supported',
        ),
        (graph(X, node("add_n", "a", 0, attrs={"num_args": "99999"})), "takes 99999 inputs"),
        (graph(X, node("BatchNorm", "a", 0, 0, 0), mxnet_version=900), "takes 5 inputs"),
        (
            graph(
                X,
                node("sgd_mom_update", "u", 0, 0, 0, attrs={"lr": "1"}),
                node("relu", "a", 0, control_deps=[1]),
            ),
            '"control_deps" is not supported',
        ),
        (graph(X, node("relu", "a", -1)), 'node 1: an item in "inputs" .* got negative number'),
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


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(mx.MXNetError, match=r"huge\.json': it is larger than 256 MiB"):
        sym.load(tmp_path / "huge.json")


def test_nesting_may_reach_64_levels():
    def nested(depth):
        return graph(X)[:-1] + ', "extra": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert sym.load_json(nested(64)).name == "x"
    with pytest.raises(mx.MXNetError, match="nested more than 64"):
        sym.load_json(nested(65))


def test_nodes_link_by_index_in_any_order_and_only_those_that_heads_need_count():
    stray = node("null", "x", attrs={"kernel": "(3, 3)", "eps": "no number"})
    twins = node("negative", "same", 1, control_deps=[2]), node("square", "same", 2)
    unused = node("null", "unused"), node("Moon", "unused", 3)
    net = sym.load_json(graph(*twins, stray, *unused, heads=[[0, 0, 7]]))
    assert net.list_arguments() == ["x"]
    assert net.eval(x=mx.nd.array([3]))[0].asscalar() == -9


def test_unsupported_operators_are_listed_without_loading():
    @mx.operator.register("json_test_known")
    class Known(mx.operator.CustomOpProp):
        pass

    known, unknown = ({"op_type": name} for name in ("json_test_known", "mine"))
    nodes = node("Custom", "a", 0, attrs=known), node("Custom", "b", 1, attrs=unknown)
    text = graph(X, *nodes, node("Sun", "c", 2), node("Moon", "d", 3), node("Sun", "e", 4))
    assert _core.unsupported_operators(text) == ["Custom(mine)", "Moon", "Sun"]
    assert _core.unsupported_operators(graph(X, nodes[0])) == []


def test_a_newer_version_draws_a_warning():
    with pytest.warns(UserWarning, match="version 20000, which is newer"):
        assert sym.load_json(graph(X, mxnet_version=20000)).name == "x"


def notes_of(text):
    """Each node's attributes, without the copies of its consumer's that MXNet gives a variable."""
    return {
        each["name"]: {
            key: value
            for key, value in each.get("attrs", {}).items()
            if each["op"] != "null" or key.endswith(("__", "_mult"))
        }
        for each in json.loads(text)["nodes"]
    }


W = node("null", "w")
PRELU = {"act_type": "prelu"}
BILINEAR = {"scale": "2", "sample_type": "bilinear", "num_args": "1", "num_filter": "1"}
UPGRADES = [  # The first version without the rule, the nodes, and what one of them has before it.
    (10901, [node("null", "w", attrs={"lr_mult": "2"})], "w", {"__lr_mult__": "2"}),
    (
        10901,
        [W, node("Concat", "n", 0, attr={"num_args": "1", "arg0_wd_mult": "0"})],
        "w",
        {"__wd_mult__": "0"},
    ),
    (
        904,
        [X, W, node("LeakyReLU", "n", 0, 1, attr=PRELU)],
        "w",
        {"__init__": '["Constant", {"value": 0.25}]'},
    ),
    (
        904,
        [X, W, node("UpSampling", "n", 0, 1, attr=BILINEAR)],
        "w",
        {"__init__": '["bilinear", {}]'},
    ),
    (904, [X, W, node("IdentityAttachKLSparseReg", "n", 0, 1)], "w", {"__init__": '["zero", {}]'}),
    (904, [X, W, node("BatchNorm", "n", 0, 0, 0, 1, 0)], "w", {"__init__": '["zero", {}]'}),
    (904, [X, W, node("BatchNorm_v1", "n", 0, 0, 0, 0, 1)], "w", {"__init__": '["one", {}]'}),
    (905, [X, node("argmin", "n", 0, attr={"axis": "-1"})], "n", {}),
]


@pytest.mark.parametrize("bound, nodes, name, expected", UPGRADES)
def test_each_upgrade_applies_below_its_version(bound, nodes, name, expected):
    before, after = (sym.load_json(graph(*nodes, mxnet_version=v)) for v in (bound - 1, bound))
    assert notes_of(before.tojson())[name] == expected
    assert notes_of(after.tojson())[name] != expected


@pytest.mark.peers
def test_mxnet_upgrades_alike_and_reads_the_result():
    texts = [graph(*nodes, mxnet_version=bound - 1) for bound, nodes, *_ in UPGRADES]
    ours = [sym.load_json(text).tojson() for text in texts]
    homeless = node("Activation", "n", 0, attr={"act_type": "relu", "bias_lr_mult": "2"})
    saved = [*ours, sym.load_json(graph(X, homeless)).tojson()]
    code = "out['texts'] = [mx.sym.load_json(text).tojson() for text in texts.tolist()]"
    theirs = run_in_peer("mxnet", code, texts=texts + saved)["texts"]
    assert list(map(notes_of, theirs)) == list(map(notes_of, ours + saved))


POOL = {"kernel": "(2, 2)"}
SPELLINGS = [  # Operator, other attributes, key, texts that mean the same, the output's shape.
    ("Pooling", {}, "kernel", ["(3,3)", "(3, 3)", "(3L, 3L)", "[3, 3]", "(3, 3,)"], (2, 3, 4, 4)),
    ("Pooling", POOL, "stride", ["()", "[]", "None", "(1,1)"], (2, 3, 5, 5)),
    ("Pooling", POOL, "global_pool", ["True", "true", "TRUE", "1"], (2, 3, 1, 1)),
    ("Pooling", POOL, "global_pool", ["False", "fAlse", "0"], (2, 3, 5, 5)),
    ("Pooling", POOL, "layout", ["NCHW", "None"], (2, 3, 5, 5)),
    ("Pooling", POOL, "cudnn_off", ["True", "0"], (2, 3, 5, 5)),
    ("sum", {}, "axis", ["3", "(3,)", "(-1)", "-1", "[3L]"], (2, 3, 6)),
    ("sum", {}, "axis", ["None", "()"], (1,)),
    ("argmax", {}, "axis", ["1", "1L", "-3"], (2, 6, 6)),
    (
        "slice",
        {"begin": "(None, 1, None)"},
        "end",
        ["(None, 2, None)", "(2L,2L,None)"],
        (2, 1, 6, 6),
    ),
    ("slice", {"begin": "(0, 1)", "end": "(1, 3)"}, "step", ["None", "[]", "(1, 1)"], (1, 2, 6, 6)),
    ("_contrib_MultiBoxPrior", {}, "sizes", ["(0.1,0.141)", "[1, 2e-1]"], (1, 72, 4)),
    ("LeakyReLU", {}, "slope", ["0", "0.9", "2e-05", "-inf"], (2, 3, 6, 6)),
    ("_mul_scalar", {"is_int": "True"}, "scalar", ["2", "2.0", "-inf", "1e+30"], (2, 3, 6, 6)),
    ("MakeLoss", {}, "normalization", ["null", "batch"], (2, 3, 6, 6)),
    ("Cast", {}, "dtype", ["float16", "uint8"], (2, 3, 6, 6)),
    ("Convolution", POOL | {"num_filter": "1"}, "workspace", ["0", "4096"], (2, 1, 5, 5)),
    (
        "Convolution",
        POOL | {"num_filter": "1"},
        "cudnn_tune",
        ["off", "limited_workspace", "fastest", "None"],
        (2, 1, 5, 5),
    ),
    ("relu", {}, "__init__", ["zeros", '["zero", {}]', "Constant_0x7f"], (2, 3, 6, 6)),
]


@pytest.mark.parametrize("op, others, key, texts, shape", SPELLINGS)
def test_attribute_spellings(op, others, key, texts, shape):
    for text in texts:
        net = sym.load_json(graph(X, node(op, "n", 0, param=others | {key: text})))
        assert net.infer_shape(x=(2, 3, 6, 6))[1] == [shape], text
        assert notes_of(net.tojson())["n"][key] == text


def stated(shape, **marks):
    """A variable and an array of zeros that both state a shape."""
    nodes = (
        node("null", "v", attrs={"__shape__": shape}),
        node("_zeros", "z", attrs={"shape": shape}),
    )
    return sym.load_json(graph(*nodes, heads=[[0, 0], [1, 0]], **marks))


@pytest.mark.parametrize(
    "shape, is_np_shape, meaning",
    [
        ("(2, 0)", 0, (2, -1)),
        ("(2, 0)", 1, (2, 0)),
        ("(2, -1)", 1, (2, -1)),
        ("()", 0, None),
        ("()", 1, ()),
        ("None", 1, None),
    ],
)
def test_stated_shapes_keep_their_meaning_when_saved(shape, is_np_shape, meaning):
    net = stated(shape, is_np_shape=is_np_shape)
    mixed = sym.Group([net, stated("(0,)", is_np_shape=1)])
    for each in (net, sym.load_json(net.tojson()), sym.load_json(mixed.tojson())):
        assert each._graph.infer_shapes({})[1][:2] == [meaning, meaning]


@pytest.mark.peers
def test_mxnet_reads_the_stated_shapes_of_a_mixed_graph():
    mixed = sym.Group([stated("(2, 0)")[0], stated("(3, 0)", is_np_shape=1)[1]])
    code = """
        with mx.util.np_shape(True):
            out["shapes"] = mx.sym.load_json(str(text)).infer_shape_partial()[1]
    """
    assert run_in_peer("mxnet", code, text=mixed.tojson())["shapes"].tolist() == [[2, -1], [3, 0]]
