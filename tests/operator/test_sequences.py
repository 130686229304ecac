"""What the table cannot show of the sequence operators: faults, ties, length and whole graphs."""

import re

import numpy as np
import pytest

import plait as mx
from plait import autograd, nd, sym

ROWS = np.ones((5, 2))
OFFSETS = [0, 2, 5]


def array(values, dtype="float64"):
    return nd.array(values, dtype=dtype)


def run(op, *inputs, **attrs):
    outputs = getattr(nd, op)(*map(array, inputs), **attrs)
    return (outputs[0] if isinstance(outputs, list) else outputs).asnumpy()


def gradient_of(function, x):
    x = array(x)
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()
    return x.grad.asnumpy()


TAKERS = {  # What follows the data and the offsets.
    "sequence_pool": ([], {}),
    "sequence_softmax": ([], {}),
    "sequence_context": ([], {"length": 3}),
    "sequence_concat": ([ROWS, OFFSETS], {}),
    "sequence_slice": ([[0, 0], [0, 0]], {}),
    "sequence_reshape": ([], {"dim": 1}),
    "SequenceLast": ([], {"packed": True}),
}


@pytest.mark.parametrize("op", TAKERS)
@pytest.mark.parametrize(
    "offsets, message",
    [
        ([1, 2, 5], "sequence 0 starts at 1"),
        ([0, 3, 2], "sequence 1 runs from 3 back to 2"),
        ([0, 6, 6], "sequence 0 ends at 6, but there are only 5 rows"),
        ([0, 2, 4], "sequence 1, ends at 4"),
        ([0, 2.5, 5], "whole numbers, but item 1 is 2.5"),
        ([OFFSETS], "must be a vector"),
    ],
)
def test_bad_offsets_are_explained(op, offsets, message):
    inputs, attrs = TAKERS[op]
    with pytest.raises(mx.MXNetError, match=rf"\[{op}\].*offsets.*{message}"):
        run(op, ROWS, offsets, *inputs, **attrs)


LENGTHS = {"use_sequence_length": True}
MISTAKES = [  # operator, inputs, attributes, part of the message
    ("sequence_pool", [ROWS, OFFSETS], {"pool_type": "avg", "return_index": True}, "needs pool"),
    ("sequence_pool", [1, OFFSETS], {}, "at least one axis"),
    ("sequence_expand", [ROWS, OFFSETS, ROWS], {}, "each of the 2 sequences, got 5"),
    ("sequence_expand", [ROWS[:2], OFFSETS, ROWS[:4]], {}, "sequence 1 ends at 5"),
    ("sequence_concat", [ROWS, OFFSETS, ROWS, [0, 5]], {}, "as many sequences, got 2 and 1"),
    ("sequence_concat", [ROWS, OFFSETS, ROWS, [0, 6, 5]], {}, "by b_offsets, sequence 0"),
    ("sequence_concat", [ROWS, OFFSETS, ROWS[:, :1], OFFSETS], {}, "'b' must have shape (?, 2)"),
    ("sequence_slice", [ROWS, OFFSETS, [0, 2], [2, 2]], {}, "sequence 1 has 3 steps"),
    ("sequence_slice", [ROWS, OFFSETS, [-1, 0], [1, 1]], {}, "slice of 1 from step -1"),
    ("sequence_slice", [ROWS, OFFSETS, [0, 0], [1, -1]], {}, "slice of -1 from step 0"),
    ("sequence_reshape", [ROWS, OFFSETS], {"dim": 5}, "4 values of sequence 0 do not fill rows"),
    ("sequence_reshape", [ROWS, OFFSETS], {"dim": 3}, "10 values do not fill rows of 3"),
    (
        "sequence_outer_offsets",
        [OFFSETS, [0, 1, 3, 5]],
        {},
        "row 2, which is inside sub-sequence 1",
    ),
    ("sequence_outer_offsets", [OFFSETS, [0, 2, 2, 5]], {}, "but sub-sequence 1 is"),
    ("sequence_outer_offsets", [[0, 5, 5], OFFSETS], {}, "but sequence 1 is"),
    ("sequence_outer_offsets", [OFFSETS, [0, 2, 4]], {}, "sub_offsets must end at"),
    (
        "sequence_context",
        [ROWS, OFFSETS, ROWS],
        {"length": 3, "trainable_padding": True},
        "'padding' must have shape (2, 2)",
    ),
    ("image_to_sequence", [ROWS], {"kernel": (2, 2)}, "must have 4 axes, got 2"),
    ("SequenceLast", [ROWS, [5, 6]], LENGTHS, "sequence 1 must be from 0 to 5, got 6"),
    ("SequenceLast", [ROWS, OFFSETS], {"packed": True, "axis": 1}, "packed data has offsets"),
    ("SequenceReverse", [ROWS, [-1, 2]], LENGTHS, "sequence 0 must be from 0 to 5, got -1"),
    ("SequenceMask", [ROWS, OFFSETS], LENGTHS, "'sequence_length' must have shape (2,)"),
    ("SequenceMask", [OFFSETS], {}, "an axis of steps and one of sequences"),
    ("clip_gradient", [ROWS], {"threshold": -1}, "at least 0, got -1"),
]


@pytest.mark.parametrize("op, inputs, attrs, message", MISTAKES)
def test_a_mistake_is_explained(op, inputs, attrs, message):
    with pytest.raises(mx.MXNetError, match=rf"\[{op}\].*{re.escape(message)}"):
        run(op, *inputs, **attrs)


def test_a_context_that_looks_ahead_cannot_stream():
    with pytest.raises(mx.MXNetError, match="looks ahead"):
        sym._internal._sequence_context_streamed(length=3)


def test_sequence_last_keeps_the_positions_of_mxnets_arguments():
    x = array([[1, 2, 3], [4, 5, 6]])
    assert nd.SequenceLast(x, array([2, 1]), True, 1).asnumpy().tolist() == [2, 4]
    by_name = nd.SequenceLast(x, offsets=array([0, 2]), packed=True)
    assert by_name.asnumpy().tolist() == [[4, 5, 6]]


def test_the_first_of_equal_maxima_takes_the_gradient():
    x = [[1, -np.inf, 0], [3, -np.inf, np.nan], [3, -np.inf, np.nan]]
    np.testing.assert_array_equal(run("sequence_pool", x, [0, 3]), [[3, -np.inf, np.nan]])
    assert run("sequence_pool", x, [0, 3], return_index=True).tolist() == [[1, 0, 1]]
    gradient = gradient_of(lambda x: nd.sequence_pool(x, array([0, 3])), x)
    assert gradient.tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]


def test_softmax_of_extreme_scores():
    scores = [1e300, 1e300, -np.inf, -np.inf, -np.inf, 0, np.nan]
    weights = run("sequence_softmax", scores, [0, 3, 5, 7])
    np.testing.assert_array_equal(weights, [0.5, 0.5, 0, 0, 0, np.nan, np.nan])


@pytest.mark.cpu
def test_a_long_sequence_keeps_its_precision():
    steps = 200_000
    x, offsets = nd.full((steps, 1), 0.1), array([0, steps], "int32")
    assert nd.sequence_pool(x, offsets, "avg").asscalar() == pytest.approx(0.1, rel=2e-5)
    np.testing.assert_allclose(nd.sequence_softmax(x * 1e4, offsets).asnumpy(), 1 / steps, 1e-6)


def test_16_bit_data_does_not_narrow_the_offsets():
    net = sym.sequence_pool(sym.var("x"), sym.var("offsets"))
    assert net.infer_type(x="float16")[0] == [np.float16, np.float32]


LAYERS = {
    "max": lambda x, offsets: nd.sequence_pool(x, offsets),
    "sqrt": lambda x, offsets: nd.sequence_pool(x, offsets, "sqrt"),
    "softmax": nd.sequence_softmax,
    "expand": lambda x, offsets: nd.sequence_expand(x[:2], offsets, x),
    "context": lambda x, at: nd.sequence_context(x, at, x[:2], length=3, trainable_padding=True),
    "concat": lambda x, offsets: nd.sequence_concat(x, offsets, x * x, offsets)[0],
    "last": lambda x, _: nd.SequenceLast(x, array([4, 2]), True),
    "patches": lambda x, _: nd.image_to_sequence(x.reshape(1, 1, 5, 2), (2, 2))[0],
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_second_derivatives_match_finite_differences(layer, rng):
    start, direction = rng.uniform(-1, 1, (2, *ROWS.shape))

    def loss(x):
        return nd.sin(layer(x, array(OFFSETS))).sum()

    def slope(x):
        return autograd.grad(loss(x), [x], create_graph=True)[0] * array(direction)

    up, down = (gradient_of(loss, start + step * direction) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(gradient_of(slope, start), (up - down) / 2e-6, atol=1e-7)


def test_layers_after_a_slice_find_their_shapes_and_follow_its_values():
    x, offsets, begin, length = map(sym.var, ["x", "offsets", "begin", "length"])
    net = sym.sequence_pool(*sym.sequence_slice(x, offsets, begin, length), "sum")
    net = sym.FullyConnected(net, num_hidden=1, no_bias=True, name="fc")
    executor = net.simple_bind(mx.current_context(), x=(5, 2), offsets=(3,))
    values = np.arange(10).reshape(5, 2)
    for lengths, kept in [([1, 2], [0, 1, 1, 1, 0]), ([0, 3], [0, 0, 1, 1, 1])]:
        given = {"offsets": OFFSETS, "begin": [1, 0], "length": lengths, "fc_weight": [[1, 1]]}
        [y] = executor.forward(True, x=values, **{name: np.array(x) for name, x in given.items()})
        executor.backward()
        assert y.asnumpy().sum() == values.sum(1) @ kept
        assert executor.grad_dict["x"].asnumpy()[:, 0].tolist() == kept


def test_each_use_of_clip_gradient_clips_by_itself():
    x = sym.var("x")
    net = 5 * sym.clip_gradient(x, 2) + 7 * sym.clip_gradient(x, 2)
    executor = net.simple_bind(mx.current_context(), x=(1,))
    executor.forward(True)
    executor.backward()
    assert executor.grad_dict["x"].asscalar() == 4


def test_one_stride_and_pad_serve_all_axes_of_an_image():
    image = nd.array([[[[1, 2], [3, 4]]]])
    patches, _, dims = nd.image_to_sequence(image, kernel=(2, 2), stride=2, pad=1)
    assert patches.asnumpy().tolist() == [[0, 0, 0, 1], [0, 0, 2, 0], [0, 3, 0, 0], [4, 0, 0, 0]]
    assert dims.asnumpy().tolist() == [[2, 2]]
