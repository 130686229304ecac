"""The multi-dimensional LSTM. The reference visits one cell at a time."""

import itertools
import math

import numpy as np

from support.operator_cases import Case, Uniform, given
from support.recurrent import SQUASHES


def sweep(
    x, weight, bias, peepholes, *, directions, act="tanh", gate_act="sigmoid", state_act="sigmoid"
):
    """`x` is one grid, of shape (..., gates)."""
    gate, nothing = SQUASHES[gate_act], np.zeros(weight.shape[1])
    h, c = {}, {}
    walks = [range(n)[:: 1 if up else -1] for n, up in zip(x.shape, directions, strict=False)]
    for cell in itertools.product(*walks):
        before = [tuple(cell - step) for step in np.diag(np.where(directions, 1, -1))]
        old = [c.get(place, nothing) for place in before]
        a = x[cell] + bias + weight @ sum(h.get(place, nothing) for place in before)
        a_u, a_i, *a_f, a_o = a.reshape(3 + len(directions), -1)
        c[cell] = gate(a_i + peepholes[0] * sum(old)) * SQUASHES[act](a_u)
        c[cell] += np.sum(gate(a_f + peepholes[1:-1] * old) * old, axis=0)
        h[cell] = gate(a_o + peepholes[-1] * c[cell]) * SQUASHES[state_act](c[cell])
    return [h[cell] for cell in sorted(h)]


def md_lstm(dims, size, directions, **attrs):
    attrs["directions"] = directions
    offsets = np.cumsum([0, *map(math.prod, dims)])
    axes, width = len(directions), (3 + len(directions)) * size

    def reference(x, _offsets, _dims, *learned):
        rows = [
            h
            for (first, end), grid in zip(itertools.pairwise(offsets), dims, strict=True)
            for h in sweep(x[first:end].reshape(*grid, width), *learned, **attrs)
        ]
        return np.reshape(rows, (len(x), size))

    learned = [Uniform(shape, -0.5, 0.5) for shape in [(width, size), (width,), (2 + axes, size)]]
    return Case(
        "md_lstm",
        [(int(offsets[-1]), width), given(offsets), given(np.reshape(dims, (-1, axes))), *learned],
        reference,
        attrs,
        empty=[],
        slack=2,
        covers=["_md_lstm_grad"],
        unlike_mxnet="Plait's own",
    )


CASES = [
    md_lstm([(4,), (0,), (6,)], 3, (False,)),
    md_lstm([(2, 3), (3, 0), (4, 1), (1, 1), (3, 4)], 2, (True, True)),
    md_lstm([(3, 2), (2, 4)], 9, (True, False), act="relu", gate_act="tanh", state_act="linear"),
    md_lstm([(2, 3, 2), (1, 2, 3)], 2, (False, True, False), state_act="tanh"),
    md_lstm([(2, 2, 1, 2)], 1, (True, False, True, True)),
    md_lstm([(2, 2)] * 27, 35, (False, True)),
    md_lstm([(0, 5)], 2, (True, True)),
    md_lstm([], 2, (True, True)),
]
