"""A recurrent group as a node: its arguments, and its form in a file."""

import json

import pytest

import plait as mx
from plait import nd, sym
from plait.sequence import Memory

B, T, D, H = 5, 11, 3, 4


def layered():
    def step(word, h):
        x = sym.Embedding(word, input_dim=9, output_dim=D, name="embed")
        both = sym.concat(x, h, sym.zeros((0, 1)), dim=1)
        h = sym.tanh(sym.FullyConnected(both, num_hidden=H, name="cell", lr_mult=2))
        return h, h

    boot = Memory(H, bias=sym.var("boot_bias"), act="tanh")
    return sym.recurrent_group(step, (sym.var("words"), sym.var("o")), None, boot, name="group")


def test_the_parameters_of_the_step_are_arguments_whose_shapes_are_inferred():
    net = layered()
    shapes = {"words": (T,), "o": (B + 1,), "boot_bias": (H,), "embed_weight": (9, D)}
    shapes |= {"cell_weight": (H, D + H + 1), "cell_bias": (H,)}
    assert (net.list_arguments(), net.list_outputs()) == (list(shapes), ["group_output"])
    assert net.infer_shape(words=(T,), o=(B + 1,)) == (list(shapes.values()), [(T, H)], [])
    assert net.attr_dict()["cell_weight"] == {"__lr_mult__": "2", "lr_mult": "2"}


STORED = """{"nodes": [
  {"op": "null", "name": "x", "inputs": []}, {"op": "null", "name": "o", "inputs": []},
  {"op": "null", "name": "w", "inputs": []},
  {"op": "_recurrent_group", "name": "sums", "inputs": [[0, 0], [1, 0], [2, 0]],
   "attrs": {"inputs": "rows", "memories": "1", "outputs": "rows", "reverse": "True"},
   "subgraphs": [{"nodes": [
     {"op": "null", "name": "memory0", "attrs": {"__shape__": "(0,)"}, "inputs": []},
     {"op": "null", "name": "parameter0", "inputs": []},
     {"op": "null", "name": "input0", "inputs": []},
     {"op": "broadcast_mul", "name": "decayed", "inputs": [[0, 0], [1, 0]]},
     {"op": "elemwise_add", "name": "sum", "inputs": [[3, 0], [2, 0]]}],
     "heads": [[4, 0], [4, 0]]}]}],
 "heads": [[3, 0]], "attrs": {"mxnet_version": ["int", 10901]}}"""


def test_the_stored_form():
    arrays = {"x": nd.array([1, 2, 3]), "o": nd.array([0, 2, 3]), "w": nd.array([10])}
    assert sym.load_json(STORED).eval(**arrays)[0].asnumpy().tolist() == [121, 12, 13]
    text = layered().tojson()
    assert sym.load_json(text).tojson() == text
    assert json.loads(text)["nodes"][-1]["subgraphs"][0]["nodes"][0]["name"] == "input0"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("broadcast_mul", "absent", "does not have the operator absent"),
        ("parameter0", "parameter1", "nothing feeds the step's variable 'parameter1'"),
        ('"memories": "1"', '"memories": "ones"', "'ones' is no kind of memory"),
        ("[[4, 0], [4, 0]]", "[[4, 0]]", "too few results"),
        ("[[4, 0], [4, 0]]", "[[4, 0], [5, 0]]", "refers to node 5"),
        ('"subgraphs"', '"ignored"', '"subgraphs" must hold one graph'),
        ('"reverse"', '"backwards"', "backwards"),
        ('"name": "decayed", ', "", 'node 3: node 3: "name" is missing'),
    ],
)
def test_a_damaged_file(old, new, message):
    with pytest.raises(mx.MXNetError, match=message):
        sym.load_json(STORED.replace(old, new))
