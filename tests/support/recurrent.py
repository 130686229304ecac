"""Recurrent layers as NumPy loops, one sequence and one step at a time."""

import numpy as np

SQUASHES = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "linear": lambda x: x,
}
GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


def lstm_step(
    gates, c, peepholes=(0, 0, 0), *, act="tanh", gate_act="sigmoid", state_act="tanh", clip=None
):
    gate = SQUASHES[gate_act]
    a_i, a_f, a_u, a_o = np.split(gates, 4, axis=-1)
    c = gate(a_f + peepholes[1] * c) * c + gate(a_i + peepholes[0] * c) * SQUASHES[act](a_u)
    c = c if clip is None else np.clip(c, *clip)
    return gate(a_o + peepholes[2] * c) * SQUASHES[state_act](c), c


def gru_step(x, h, weight, bias, *, act="tanh", gate_act="sigmoid"):
    x_r, x_z, x_u = np.split(x + bias, 3, axis=-1)
    w_r, w_z, w_u = np.split(weight, 3)
    r, z = SQUASHES[gate_act](x_r + h @ w_r.T), SQUASHES[gate_act](x_z + h @ w_z.T)
    return (1 - z) * h + z * SQUASHES[act](x_u + (r * h) @ w_u.T)


class Rnn:
    """What `RNN` with some attributes takes and gives."""

    def __init__(self, **attrs):
        self.attrs = attrs
        self.mode, self.size, self.layers = attrs["mode"], attrs["state_size"], attrs["num_layers"]
        self.directions = 2 if attrs.get("bidirectional") else 1
        self.passes = self.layers * self.directions
        self.width = attrs.get("projection_size", self.size)
        self.gates = GATES[self.mode] * self.size

    def parts(self, features):
        """The shape of each parameter, by pass and name, in their order in the flat vector."""
        weights, biases = {}, {}
        for index in range(self.passes):
            if not self.attrs.get("input_projected"):
                inputs = features if index < self.directions else self.directions * self.width
                weights[index, "w_x"], biases[index, "b_x"] = (self.gates, inputs), (self.gates,)
            weights[index, "w_h"], biases[index, "b_h"] = (self.gates, self.width), (self.gates,)
            if "projection_size" in self.attrs:
                weights[index, "w_p"] = (self.width, self.size)
        return weights | biases

    def shapes(self, data, sequences):
        """The shape of each input, by name and in order."""
        has_state = self.attrs.get("use_state") or not self.attrs.get("packed")
        count = sum(int(np.prod(shape)) for shape in self.parts(data[-1]).values())
        shapes = {
            "data": data,
            "parameters": (count,),
            "state": has_state and (self.passes, sequences, self.width),
            "state_cell": has_state and self.mode == "lstm" and (self.passes, sequences, self.size),
            "sequence_length": self.attrs.get("use_sequence_length") and (sequences,),
            "offsets": self.attrs.get("packed") and (sequences + 1,),
            "peepholes": self.attrs.get("peephole") and (self.passes, 3, self.size),
        }
        return {name: shape for name, shape in shapes.items() if shape}

    def __call__(self, *inputs):
        given = dict(zip(self.shapes(inputs[0].shape, 0), inputs, strict=True))
        data, flat = inputs[:2]
        if "offsets" in given:
            offsets = given["offsets"].astype(int)
            places = list(map(slice, offsets[:-1], offsets[1:]))
        else:
            lengths = given.get("sequence_length", np.full(data.shape[1], len(data)))
            places = [(slice(int(length)), i) for i, length in enumerate(lengths)]

        passes = [{} for _ in range(self.passes)]
        for (index, name), shape in self.parts(data.shape[-1]).items():
            part, flat = np.split(flat, [int(np.prod(shape))])
            passes[index][name] = part.reshape(shape)
        for own, peepholes in zip(passes, given.get("peepholes", []), strict=False):
            own["peepholes"] = peepholes

        h = given.get("state", np.zeros((self.passes, len(places), self.width))).copy()
        c = given.get("state_cell", np.zeros((self.passes, len(places), self.size))).copy()
        output = np.zeros((*data.shape[:-1], self.directions * self.width))
        for i, place in enumerate(places):
            output[place] = self._sequence(data[place], passes, h[:, i], c[:, i])
        visible = (3 if self.mode == "lstm" else 2) if self.attrs.get("state_outputs") else 1
        return (output, h, c)[:visible]

    def _sequence(self, x, passes, h, c):
        for layer in range(self.layers):
            y = np.zeros((len(x), self.directions, self.width))
            for direction in range(self.directions):
                index = layer * self.directions + direction
                for t in range(len(x))[:: -1 if direction or self.attrs.get("reverse") else 1]:
                    h[index], c[index] = self._step(x[t], h[index], c[index], **passes[index])
                    y[t, direction] = h[index]
            x = y.reshape(len(x), self.directions * self.width)
        return x

    def _step(self, x, h, c, w_h, b_h, w_x=None, b_x=None, w_p=None, peepholes=(0, 0, 0)):
        attrs = self.attrs
        acts = {
            "act": attrs.get("act", "relu" if self.mode == "rnn_relu" else "tanh"),
            "gate_act": attrs.get("gate_act", "sigmoid"),
        }
        x = x if w_x is None else w_x @ x + b_x
        hidden = w_h @ h + b_h
        if self.mode == "lstm":
            acts["state_act"] = attrs.get("state_act", "tanh")
            if "lstm_state_clip_min" in attrs:
                acts["clip"] = attrs["lstm_state_clip_min"], attrs["lstm_state_clip_max"]
            h, c = lstm_step(x + hidden, c, peepholes, **acts)
            return (h if w_p is None else w_p @ h), c
        if self.mode != "gru":
            return SQUASHES[acts["act"]](x + hidden), c
        if attrs.get("gru_variant") == "reset_before":
            return gru_step(x, h, w_h, b_h, **acts), c
        r, z, _ = np.split(SQUASHES[acts["gate_act"]](x + hidden), 3)
        candidate = SQUASHES[acts["act"]](np.split(x, 3)[2] + r * np.split(hidden, 3)[2])
        return (1 - z) * candidate + z * h, c
