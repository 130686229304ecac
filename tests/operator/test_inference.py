"""Shapes that operators deduce from partial knowledge. In a graph, extent 0 is unknown."""

import pytest

import plait as mx

x, y = mx.sym.var("x"), mx.sym.var("y")

BACKWARDS = {  # graph, what is known of the inputs, the result's shape, the shape of x
    "Reshape": (mx.sym.Reshape(x, (-1, 3)), {"x": (0, 2)}, (2, 3), (3, 2)),
    "Flatten": (mx.sym.Flatten(x), {"x": (0, 2, 3)}, (5, 6), (5, 2, 3)),
    "expand_dims": (mx.sym.expand_dims(x, -2), {}, (2, 1, 3), (2, 3)),
    "transpose": (mx.sym.transpose(x, (1, 2, 0)), {}, (2, 3, 4), (4, 2, 3)),
    "Concat": (mx.sym.concat(x, y), {"y": (0, 2)}, (4, 5), (4, 3)),
    "stack": (mx.sym.stack(x, y, axis=1), {}, (4, 2, 5), (4, 5)),
    "split": (mx.sym.split(x, 3)[1], {}, (4, 2), (4, 6)),
    "squeezed split": (mx.sym.split(x, 3, squeeze_axis=True)[2], {}, (4, 2), (4, 3, 2)),
    "swapaxes": (mx.sym.swapaxes(x, 0, -1), {}, (2, 3, 4), (4, 3, 2)),
    "reverse": (mx.sym.reverse(x, 1), {}, (4, 5), (4, 5)),
    "softmax": (mx.sym.softmax(x), {}, (4, 5), (4, 5)),
    "Dropout": (mx.sym.Dropout(x), {}, (4, 5), (4, 5)),
}


@pytest.mark.parametrize("graph, known, result, expected", BACKWARDS.values(), ids=BACKWARDS)
def test_an_input_follows_from_the_result(graph, known, result, expected):
    tied = mx.sym.elemwise_add(graph, mx.sym.var("like"))
    assert tied.infer_shape(like=result, **known)[0][0] == expected


FORWARDS = {  # graph, the result's shape for an x of (unknown, 2, 3)
    "Reshape": (mx.sym.Reshape(x, (0, -3)), (0, 6)),
    "sum": (mx.sym.sum(x, 1), (0, 3)),
    "topk": (mx.sym.topk(x, k=2), (0, 2, 2)),
    "tile": (mx.sym.tile(x, (2, 2, 1)), (0, 4, 3)),
    "repeat": (mx.sym.repeat(x, 2, -1), (0, 2, 6)),
    "max": (mx.sym.max(x, 0), (2, 3)),
    "slice_axis": (mx.sym.slice_axis(x, 1, 0, 1), (0, 1, 3)),
    "Concat": (mx.sym.concat(x, x), (0, 4, 3)),
}


@pytest.mark.parametrize("graph, expected", FORWARDS.values(), ids=FORWARDS)
def test_known_extents_pass_an_unknown_batch(graph, expected):
    assert graph.infer_shape_partial(x=(0, 2, 3))[1] == [expected]


@pytest.mark.parametrize(
    "attrs, label",
    [({}, (2,)), ({"multi_output": True}, (2, 20)), ({"preserve_shape": True}, (2, 3, 4))],
)
def test_softmax_output_deduces_its_label(attrs, label):
    assert mx.sym.SoftmaxOutput(x, **attrs).infer_shape(x=(2, 3, 4, 5))[0][1] == label


def test_a_range_takes_its_length_from_the_graph():
    ramp = mx.sym.elemwise_add(x, mx.sym._internal._arange(2, infer_range=True))
    assert ramp.eval(x=mx.nd.zeros(3))[0].asnumpy().tolist() == [2, 3, 4]


def test_a_draw_takes_its_shape_from_the_graph():
    noisy = mx.sym.elemwise_add(x, mx.sym._internal._random_normal())
    assert noisy.infer_shape(x=(2, 3))[1] == [(2, 3)]
