"""The gates of a step, from its two products. `axis` is the one that holds their blocks."""

from .. import symbol as sym
from ..symbol import Symbol
from ._base import Activation, activate


def lstm_gates(
    total: Symbol, memory: Symbol, activation: Activation, axis: int, name: str
) -> tuple[Symbol, list[Symbol]]:
    blocks = sym.SliceChannel(total, num_outputs=4, axis=axis, name=f"{name}slice")
    write, keep, candidate, show = (
        activate(block, activation if gate == "c" else "sigmoid", name=name + gate)
        for block, gate in zip(blocks, "ifco", strict=True)
    )
    memory = sym.elemwise_add(keep * memory, write * candidate, name=f"{name}state")
    output = sym.elemwise_mul(show, activate(memory, activation), name=f"{name}out")
    return output, [output, memory]


def gru_gates(
    i2h: Symbol, h2h: Symbol, state: Symbol, activation: Activation, axis: int, name: str
) -> tuple[Symbol, list[Symbol]]:
    x_r, x_z, x = sym.SliceChannel(i2h, num_outputs=3, axis=axis, name=f"{name}_i2h_slice")
    h_r, h_z, h = sym.SliceChannel(h2h, num_outputs=3, axis=axis, name=f"{name}_h2h_slice")
    reset = activate(x_r + h_r, "sigmoid", name=f"{name}_r_act")
    keep = activate(x_z + h_z, "sigmoid", name=f"{name}_z_act")
    candidate = activate(x + reset * h, activation, name=f"{name}_h_act")
    output = sym.elemwise_add((1.0 - keep) * candidate, keep * state, name=f"{name}out")
    return output, [output]
