"""What users see of channels-last executors. test_random_graphs.py checks their results."""

import numpy as np
import pytest

import plait as mx
from plait import nd, sym
from support.random_graphs import compare_passes


def test_a_fault_is_reported_in_the_users_shapes():
    x = sym.Convolution(sym.var("x"), num_filter=4, kernel=(3, 3), pad=(1, 1))
    net = sym.elemwise_add(x, sym.var("y"), name="sum")
    arrays = {"x": nd.ones((2, 3, 5, 6)), "y": nd.ones((2, 4, 6, 5))}
    arrays |= dict(zip(net.list_arguments()[1:3], [nd.ones((4, 3, 3, 3)), nd.ones(4)], strict=True))
    with pytest.raises(mx.MXNetError, match=r"'sum', inputs \(2, 4, 5, 6\) and \(2, 4, 6, 5\)"):
        net.bind(mx.cpu(), arrays)


def test_values_whose_shapes_depend_on_data_still_convolve():
    chosen = sym.contrib.boolean_mask(sym.var("x"), sym.var("mask"))
    net = sym.Convolution(chosen, sym.var("w"), kernel=(2,), num_filter=2, no_bias=True)
    arrays = {"x": nd.ones((3, 2, 3)), "mask": nd.array([1, 0, 1]), "w": nd.ones((2, 2, 2))}
    (y,) = net.bind(mx.cpu(), arrays).forward()
    np.testing.assert_array_equal(y.asnumpy(), np.full((2, 2, 2), 4))


BETWEEN_CONVOLUTIONS = {
    "InstanceNorm": {},
    "LayerNorm": {"axis": 1},
    "LRN": {"nsize": 3, "alpha": 1},
    "channel_pool": {"nsize": 2, "stride": 2},
    "Pad": {"mode": "reflect", "pad_width": (0, 0, 1, 0, 2, 1, 0, 3)},
    "UpSampling nearest": {"scale": 2, "sample_type": "nearest"},
    "UpSampling bilinear": {"scale": 2, "sample_type": "bilinear", "num_filter": 11},
    "LeakyReLU elu": {"act_type": "elu", "slope": 2},
    "LeakyReLU prelu": {"act_type": "prelu"},
    "split": {"num_outputs": 2, "axis": 2},
    "reverse": {"axis": (1, -1)},
    "repeat": {"repeats": 2, "axis": 2},
    "mean": {"axis": (0, 1, 3), "keepdims": True, "exclude": True},
    "norm": {"axis": 3, "keepdims": True},
    "moments": {"axes": (0, 2), "keepdims": True},
    "cumsum": {"axis": 1},
    "sort": {},
    "topk": {"axis": 1, "k": 2, "ret_typ": "value"},
}


@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_a_layer_between_convolutions_keeps_the_channels_last(name):
    x = sym.Convolution(
        sym.var("x", shape=(2, 3, 7, 6), dtype="float64"), num_filter=11, kernel=(2, 2)
    )
    y = getattr(sym, name.split()[0])(x, name="layer", **BETWEEN_CONVOLUTIONS[name])
    net = sym.Convolution(sym.sin(y[0]), num_filter=2, kernel=(1, 1))
    steps = net.simple_bind(mx.cpu(), grad_req="null").plan().steps
    assert sum(step.operator == "transpose" and step.kind == "forward" for step in steps) == 2
    for trains in (False, True):
        compare_passes(net, 0, "float64", mx.cpu(), trains)


def test_the_switch_takes_a_number(monkeypatch):
    monkeypatch.setenv("PLAIT_OPTIMIZE", "off")
    with pytest.raises(mx.MXNetError, match="PLAIT_OPTIMIZE must be a whole number"):
        sym.var("x").simple_bind(mx.cpu(), x=(1,))
