"""Which recurrent layers cuDNN takes, and that each way gives what the CPU does."""

import ctypes

import numpy as np
import pytest

import plait as mx
from support.gpus import IS_EMULATED, LIBRARY
from support.recurrent import Rnn

pytestmark = pytest.mark.gpu

FUNCTIONS = [b"cudnnRNNForward", b"cudnnRNNBackwardData_v8", b"cudnnRNNBackwardWeights_v8"]
TWO_LAYERS, NEVER = [2, 4, 4], [0, 0, 0]
PACKED = {"packed": True, "use_state": True}

ROWS = {  # attributes, features, lengths, the calls of each function in a forward and two backwards
    "rnn_relu": ({"mode": "rnn_relu"}, 2, None, TWO_LAYERS),
    "rnn_tanh": ({"mode": "rnn_tanh", "use_sequence_length": True}, 2, [4, 2, 3], TWO_LAYERS),
    "lstm": ({"bidirectional": True, **PACKED}, 3, [2, 5, 1], TWO_LAYERS),
    "gru with dropout": ({"mode": "gru", "bidirectional": True, "p": 0.4}, 3, None, TWO_LAYERS),
    # The emulator's reserve grows with the features.
    "a reserve that does not fit": ({}, 70, None, [4, 4, 4]),
    "an empty sequence": (PACKED, 3, [2, 0, 1], NEVER),
    "peepholes": ({"peephole": True}, 3, None, NEVER),
    "another activation": ({"gate_act": "tanh"}, 3, None, NEVER),
    "reset_before": ({"mode": "gru", "gru_variant": "reset_before"}, 3, None, NEVER),
}


def count_calls():
    return np.array([ctypes.CDLL(str(LIBRARY)).plait_emulator_calls(name) for name in FUNCTIONS])


def train(device, attrs, inputs):
    """The second backward pass needs what the forward one kept, unchanged by the first."""
    mx.random.seed(0)
    arrays = {name: mx.nd.array(x, device) for name, x in inputs.items()}
    for x in arrays.values():
        x.attach_grad("add")
    with mx.autograd.record():
        outputs = mx.nd.RNN(**arrays, **attrs)
    for _ in range(2):
        mx.autograd.backward(outputs, outputs, retain_graph=True)
    return [x.asnumpy() for x in [*outputs, *(x.grad for x in arrays.values())]]


@pytest.mark.parametrize("attrs, features, lengths, calls", ROWS.values(), ids=ROWS)
def test_a_stack_trains_as_on_the_cpu(attrs, features, lengths, calls, rng):
    attrs = {"mode": "lstm", "state_size": 5, "num_layers": 2, "state_outputs": True} | attrs
    data = (sum(lengths), features) if attrs.get("packed") else (4, 3, features)
    inputs = {k: rng.uniform(-0.5, 0.5, shape) for k, shape in Rnn(**attrs).shapes(data, 3).items()}
    if "offsets" in inputs:
        inputs["offsets"] = np.cumsum([0, *lengths])
    if "sequence_length" in inputs:
        inputs["sequence_length"] = lengths

    before = IS_EMULATED and count_calls()
    for ours, expected in zip(
        *(train(on, attrs, inputs) for on in (mx.gpu(), mx.cpu())), strict=True
    ):
        np.testing.assert_allclose(ours, expected, rtol=2e-5, atol=2e-5)
    if IS_EMULATED:
        assert list(count_calls() - before) == calls
