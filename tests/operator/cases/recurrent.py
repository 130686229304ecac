import functools

import numpy as np

from support import recurrent
from support.operator_cases import Case, Uniform, Whole

OURS = "Plait's own"
MXNET_ATTRS = {"mode", "state_size", "num_layers", "bidirectional", "state_outputs", "p"}


class Offsets(Whole):
    """Cuts `high` rows into sequences, of which the second is empty."""

    def draw(self, rng):
        cuts = np.sort(rng.integers(0, self.high + 1, self.shape))
        cuts[0], cuts[-1] = 0, self.high
        cuts[2:-1][:1] = cuts[1:-1][:1]
        return cuts


def rnn(mode, data, size, layers=1, sequences=None, **attrs):
    attrs = {"mode": mode, "state_size": size, "num_layers": layers, **attrs}
    reference = recurrent.Rnn(**attrs)
    scale = 1.5 / np.sqrt(size + data[-1])
    kinds = {
        "parameters": lambda shape: Uniform(shape, -scale, scale),
        "sequence_length": lambda shape: Whole(shape, 0, data[0] + 1),
        "offsets": lambda shape: Offsets(shape, 0, data[0]),
    }
    shapes = reference.shapes(data, sequences or data[1])
    inputs = [kinds.get(name, lambda x: Uniform(x, -1, 1))(shape) for name, shape in shapes.items()]
    return Case(
        "RNN",
        inputs,
        reference,
        attrs,
        empty=[] if shapes.keys() & {"sequence_length", "offsets"} else [0],
        covers=["_rnn_grad"],
        unlike_mxnet="" if attrs.keys() <= MXNET_ATTRS else "MXNet lacks it, or its CPU gradient",
        slack=2,
    )


def lstm_step(rows, size, peephole=False, **acts):
    return Case(
        "lstm_step",
        [(rows, 4 * size), (rows, size), *[(3, size)] * peephole],
        functools.partial(recurrent.lstm_step, **acts),
        {"peephole": peephole, **acts},
        empty=[0, 1],
        covers=["_lstm_step_grad"],
        unlike_mxnet=OURS,
    )


def gru_step(rows, size, **acts):
    weight = Uniform((3 * size, size), -(size**-0.5), size**-0.5)
    return Case(
        "gru_step",
        [(rows, 3 * size), (rows, size), weight, (3 * size,)],
        functools.partial(recurrent.gru_step, **acts),
        acts,
        empty=[0, 1],
        covers=["_gru_step_grad"],
        unlike_mxnet=OURS,
    )


def join(*shapes):
    return Case("_rnn_param_concat", shapes, lambda *parts: np.concatenate(parts), {"dim": 0})


STATES = {"state_outputs": True}
BOTH_WAYS = {"bidirectional": True, **STATES}
PACKED = {"packed": True, "sequences": 4}
CLIP = {"lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.4}

CASES = [
    rnn("lstm", (3, 2, 4), 9, 2, **BOTH_WAYS),
    rnn("gru", (3, 2, 4), 5, 3, **STATES),
    rnn("rnn_tanh", (4, 1, 2), 3, bidirectional=True),
    rnn("rnn_relu", (3, 3, 2), 4, 2),
    rnn("lstm", (3, 3, 2), 5, 2, projection_size=3, **BOTH_WAYS),
    rnn("lstm", (4, 2, 3), 5, peephole=True, reverse=True, **CLIP, **STATES),
    rnn("gru", (4, 5, 3), 4, 2, use_sequence_length=True, **BOTH_WAYS),
    rnn("lstm", (9, 3), 4, 2, use_state=True, peephole=True, **PACKED, **BOTH_WAYS),
    rnn("lstm", (7, 12), 3, input_projected=True, state_act="sigmoid", act="linear", **PACKED),
    rnn("gru", (8, 3), 4, 2, gru_variant="reset_before", gate_act="tanh", **PACKED, **BOTH_WAYS),
    rnn("gru", (8, 12), 4, input_projected=True, reverse=True, use_state=True, **PACKED),
    rnn("rnn_tanh", (6, 3), 3, input_projected=True, act="sigmoid", **PACKED, **STATES),
    # Enough for packed weights, and for threads to share the sequences.
    rnn("lstm", (90, 19), 45, packed=True, sequences=21, **STATES),
    lstm_step(3, 5),
    lstm_step(4, 17, peephole=True),
    lstm_step(2, 3, peephole=True, act="relu", gate_act="tanh", state_act="linear"),
    lstm_step(130, 33, peephole=True),
    gru_step(3, 5),
    gru_step(2, 9, act="sigmoid", gate_act="tanh"),
    gru_step(80, 52),
    join((6,), (2,), (5,)),
]


def vary(rng):
    def number(low, high):
        return int(rng.integers(low, high + 1))

    flags = {name: bool(number(0, 1)) for name in BOTH_WAYS}
    for mode in ("lstm", "gru", str(rng.choice(["rnn_tanh", "rnn_relu"]))):
        data = number(1, 4), number(1, 3), number(1, 9)
        yield rnn(mode, data, number(1, 9), number(1, 2), **flags)
    yield join(*[(number(1, 9),) for _ in range(number(1, 4))])
