"""Behaviour particular to the layers and the matrix products."""

import re
import textwrap

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_imperative, call_symbolic
from support.peers import run_in_peer


def floats(values):
    return np.array(values, np.float32)


def test_batch_norm_names_its_outputs_and_keeps_float32_parameters():
    symbol = mx.sym.BatchNorm(mx.sym.var("x"), output_mean_var=True, name="bn")
    assert symbol.list_outputs() == ["bn_output", "bn_mean", "bn_var"]
    assert symbol.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    half_first = [np.float16, np.float32, np.float32]
    assert symbol.infer_type(x=np.float16) == (half_first, half_first, [np.float32] * 2)


def test_normalisations_name_their_outputs():
    x = mx.sym.var("x")
    for op, gamma, statistics in [("LayerNorm", 5, (2, 6, 1)), ("GroupNorm", 1, (2, 1))]:
        net = getattr(mx.sym, op)(x, output_mean_var=True, name="n")
        assert net.list_outputs() == ["n_output", "n_mean", "n_std"]
        arguments, outputs, _ = net.infer_shape(x=(2, 6, 5))
        assert (arguments[1:], outputs[1:]) == ([(gamma,)] * 2, [statistics] * 2)


def test_rrelu_draws_a_slope_for_each_element_in_training():
    x = -np.ones(4000, np.float32)
    attrs = {"act_type": "rrelu", "lower_bound": 0.25, "upper_bound": 0.5}
    result = call_symbolic(mx, "LeakyReLU", attrs, [x], True, [-x])
    slopes = result.gradients[0]
    np.testing.assert_array_equal(result.outputs[0], -slopes)
    np.testing.assert_allclose(np.quantile(slopes, [0, 0.5, 1]), [0.25, 0.375, 0.5], atol=0.02)


@pytest.mark.peers
def test_integer_lengths_and_labels_give_what_mxnet_gives():
    snippet = """
        data, label = mx.nd.array(x), mx.nd.array([2, 0, 1])
        data.attach_grad()
        with mx.autograd.record():
            y = mx.nd.softmax(data, mx.nd.array([2, 0, 4], dtype="int32"), use_length=True)
            loss = mx.nd.softmax_cross_entropy(y * 3, label) * 2
        loss.backward()
        out.update(y=y, loss=loss, dx=data.grad)
    """
    x, out = np.random.default_rng(0).normal(size=(3, 4)), {}
    exec(textwrap.dedent(snippet), {"mx": mx, "x": x, "out": out})
    for name, expected in run_in_peer("mxnet", snippet, x=x).items():
        np.testing.assert_allclose(out[name].asnumpy(), expected, 1e-5, 1e-6, err_msg=name)


def test_weights_take_their_shapes_from_the_data():
    net = mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 2), num_filter=6, num_group=2)
    net = mx.sym.FullyConnected(mx.sym.BatchNorm(net), num_hidden=7)
    arguments, outputs, states = net.infer_shape(x=(5, 4, 8, 8))
    assert arguments[1:] == [(6, 2, 3, 2), (6,), (6,), (6,), (7, 6 * 6 * 7), (7,)]
    assert (outputs, states) == ([(5, 7)], [(6,), (6,)])


@pytest.mark.parametrize(
    "layout, data, weight, output",
    [
        ("NCHW", (5, 4, 8, 7), (4, 3, 3, 2), (5, 6, 17, 8)),
        ("NHWC", (5, 8, 7, 4), (4, 3, 2, 3), (5, 17, 8, 6)),
    ],
)
def test_a_deconvolution_has_a_weight_for_each_input_channel(layout, data, weight, output):
    window = {"kernel": (3, 2), "stride": (2, 1), "layout": layout}
    net = mx.sym.Deconvolution(mx.sym.var("x"), num_filter=6, num_group=2, **window)
    assert net.infer_shape(x=data) == ([data, weight], [output], [])


def test_deconvolving_no_channels_gives_the_bias():
    inputs = [np.ones((1, 0, 1), np.float32), np.ones((0, 2, 2), np.float32), floats([4, 5])]
    attrs = {"kernel": (2,), "num_filter": 2, "no_bias": False}
    result = call_imperative(mx, "Deconvolution", attrs, inputs)
    assert result.outputs[0].tolist() == [[[4, 4], [5, 5]]]


def test_convolving_no_channels_gives_the_bias():
    inputs = [np.ones((1, 0, 3), np.float32), np.ones((2, 0, 2), np.float32), floats([4, 5])]
    result = call_imperative(mx, "Convolution", {"kernel": (2,), "num_filter": 2}, inputs)
    assert result.outputs[0].tolist() == [[[4, 4], [5, 5]]]


IMAGE = (1, 4, 5, 5)
CONVOLUTION = {"kernel": (3, 3), "num_filter": 2, "no_bias": True}
HUGE = 2**31 - 1


def bad_convolution(message, data=IMAGE, weight=(2, 4, 3, 3), **attrs):
    return "Convolution", [data, weight], CONVOLUTION | attrs, message


def bad_deconvolution(message, data=IMAGE, weight=(4, 2, 3, 3), **attrs):
    return "Deconvolution", [data, weight], CONVOLUTION | attrs, message


FAULTS = [
    bad_convolution("kernel must have 1 to 3 items, got ()", kernel=()),
    bad_convolution("the items of kernel must be from 1", kernel=(0, 3)),
    bad_convolution("the items of stride must be from 1", stride=(1, 0)),
    bad_convolution("the items of pad must be from 0", pad=(-1, 0)),
    bad_convolution("the items of dilate must be from 1", dilate=(2**62, 1)),
    bad_convolution("stride (2,) must have as many items as kernel (3, 3)", stride=(2,)),
    bad_convolution("the window spans 7 along axis 3, where the data has only 5", dilate=(1, 3)),
    bad_convolution("too many elements", pad=(HUGE, HUGE), stride=(HUGE, HUGE)),
    bad_convolution("num_group 3 must divide num_filter 2", num_group=3),
    bad_convolution("num_group 2 must divide the data's 3 channels", (1, 3, 5, 5), num_group=2),
    bad_convolution("the data must have 4 axes", data=(4, 5, 5)),
    bad_convolution("must have shape (2, 4, 3, 3), got (2, 3, 3, 3)", weight=(2, 3, 3, 3)),
    bad_convolution("layout must be NCHW, NHWC or None, got NWC", layout="NWC"),
    bad_deconvolution("the items of stride must be from 1 to", stride=(0, 1)),
    bad_deconvolution("adj (1,) must have as many items as kernel (3, 3)", adj=(1,)),
    bad_deconvolution("the items of adj must not be negative", adj=(0, -1)),
    bad_deconvolution("less than the stride, which is 2 along axis 3", stride=(3, 2), adj=(2, 2)),
    bad_deconvolution("cuts 8 outputs along axis 3, where there are only 7", pad=(0, 4)),
    bad_deconvolution("target_shape (7,) must have as many items", target_shape=(7,)),
    bad_deconvolution("too large along axis 2, where the windows cover 7", target_shape=(8, 7)),
    bad_deconvolution("must cut equally from both ends of the 7 outputs", target_shape=(7, 6)),
    bad_deconvolution("has too many elements", stride=(HUGE, HUGE), target_shape=(1, 1)),
    bad_deconvolution("the data must not be empty along axis 2", data=(1, 4, 0, 5)),
    bad_deconvolution("num_group 4 must divide num_filter 2", num_group=4),
    bad_deconvolution("must divide the data's 3 channels", (1, 3, 5, 5), num_group=2),
    bad_deconvolution("must have 4 axes (batch, channels and 2 more), got 3", data=(4, 5, 5)),
    bad_deconvolution("must have shape (4, 2, 3, 3), got (2, 4, 3, 3)", weight=(2, 4, 3, 3)),
    bad_deconvolution("layout must be NCHW, NHWC or None, got NCW", layout="NCW"),
    ("Pooling", [IMAGE], {}, "kernel must have 1 to 3 items"),
    ("Pooling", [IMAGE], {"kernel": (6, 2)}, "the window spans 6 along axis 2"),
    ("Pooling", [(4, 5)], {"global_pool": True}, "the data must have 3 to 5 axes"),
    ("Pooling", [IMAGE], {"kernel": (2, 2), "pool_type": "lp"}, "p_value of 1, 2 or 3, got None"),
    (
        "Pooling",
        [IMAGE],
        {"kernel": (2, 2), "pad": (0, 1), "pooling_convention": "same"},
        "takes no padding, got pad (0, 1)",
    ),
    ("BatchNorm", [IMAGE, *[(4,)] * 4], {"axis": 4}, "axis 4 is out of range"),
    ("BatchNorm", [IMAGE, *[(4,)] * 4], {"eps": -1}, "eps must not be negative, got -1"),
    ("BatchNorm", [IMAGE, *[(4,)] * 3, (5,)], {}, "'moving_var' must have shape (4,), got (5,)"),
    ("FullyConnected", [IMAGE, (3, 99), (3,)], {"num_hidden": 3}, "(3, 100), got (3, 99)"),
    ("FullyConnected", [IMAGE, (3, 100), (3,)], {"num_hidden": 0}, "num_hidden=0"),
    ("LayerNorm", [IMAGE, (4,), (4,)], {}, "'gamma' must have shape (5,), got (4,)"),
    ("GroupNorm", [IMAGE, (3,), (3,)], {"num_groups": 3}, "3 must divide the data's 4 channels"),
    ("InstanceNorm", [IMAGE, (5,), (5,)], {"axis": 2}, "axis must be 1 or the last, got 2"),
    ("L2Normalization", [(4,)], {}, "a batch axis and a channel axis, got rank 1"),
    ("LRN", [IMAGE], {"nsize": 4, "region": "within_channel"}, "nsize must be odd, got 4"),
    ("LRN", [(2, 3, 4)], {"nsize": 3, "region": "within_channel"}, "must have 4 axes, got 3"),
    ("channel_pool", [IMAGE], {"nsize": 2, "pad": 2}, "pad must be from 0 to 1, got 2"),
    ("channel_pool", [IMAGE], {"nsize": 5, "pad": 0}, "a window of 5 does not fit 4 channels"),
    ("LeakyReLU", [IMAGE, (4, 5)], {"act_type": "prelu"}, "one axis, or as many as the data"),
    ("Pad", [(3,)], {"mode": "reflect", "pad_width": (0, 3)}, "at least 4 to pad axis 0 by 3"),
    ("Pad", [(3,)], {"mode": "edge", "pad_width": (1,)}, "two items for each of the data's 1 axes"),
    ("Crop", [IMAGE], {"h_w": (2, 2), "offset": (0, 4)}, "of 2 from 4 does not fit axis 3"),
    (
        "UpSampling",
        [IMAGE, (1, 4, 5, 3)],
        {"scale": 2, "sample_type": "nearest"},
        "each input must divide the output's 10, got 3",
    ),
    ("col2im", [(1, 4, 5)], {"kernel": (2,), "output_size": (5,)}, "the 4 windows, got 5"),
    ("_contrib_BilinearResize2D", [IMAGE], {"scale_height": 2}, "needs both scale_height and"),
    ("MAERegressionOutput", [(2, 3), (2,)], {}, "as many elements as the data, got 2 and 6"),
    ("softmax_cross_entropy_loss", [(1, 3), (3,), (1, 3)], {}, "must broadcast to (1,), got (3,)"),
    ("dot", [(2, 3), (4, 3)], {}, "the inner dimensions must match, got 3 and 4"),
    ("batch_dot", [(2, 3), (3, 2)], {}, "at least 3, got 2 and 2"),
    ("batch_dot", [(1, 2, 3), (2, 3, 2)], {}, "the batch axes must match, got (1,) and (2,)"),
    ("_dot_lhs_grad", [(2, 5), (2, 3), (3, 4)], {}, "'grad' must have shape (2, 4), got (2, 5)"),
]


@pytest.mark.parametrize("op, shapes, attrs, message", FAULTS, ids=[row[3] for row in FAULTS])
def test_bad_input_is_named(op, shapes, attrs, message):
    with pytest.raises(mx.MXNetError, match=rf"\[{op}\].*{re.escape(message)}"):
        call_imperative(mx, op, attrs, [np.ones(shape, np.float32) for shape in shapes])
