"""The terms of `sym.mixed` and `nd.mixed`. `size` is that of the layer that sums them.

A projection has one input and at most one parameter. On arrays, pass the parameter. On symbols,
pass a symbol or a variable's name, or leave it to the layer to make one. An operator has two
inputs and no parameter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._mixed import Parameter, Site, Term, Value

__all__ = [
    "batch_convolution",
    "context",
    "convolution",
    "dot_mul",
    "dot_mul_operator",
    "full_matrix",
    "identity",
    "identity_offset",
    "pooling",
    "table",
    "transposed_full_matrix",
]


def full_matrix(x: Value, weight: Parameter = None) -> Term:
    """The product of `x` (N, D) and `weight` (D, size)."""
    return Term([x], lambda at: at.apply("dot", x, at.parameter(weight, shape=(0, at.size))))


def transposed_full_matrix(x: Value, weight: Parameter = None) -> Term:
    """The product of `x` (N, D) and the transpose of `weight` (size, D)."""
    return Term(
        [x],
        lambda at: at.apply(
            "FullyConnected", x, at.parameter(weight), num_hidden=at.size, no_bias=True
        ),
    )


def table(ids: Value, rows: int, weight: Parameter = None, **attrs: Any) -> Term:
    """The row of `weight` (rows, size) for each of `ids` (N). `attrs` go to `Embedding`."""
    attrs = dict(input_dim=rows, **attrs)
    return Term(
        [ids],
        lambda at: at.apply("Embedding", ids, at.parameter(weight), output_dim=at.size, **attrs),
    )


def dot_mul(x: Value, weight: Parameter = None) -> Term:
    """Each row of `x` (N, size) times `weight` (1, size), element by element."""
    return Term([x], lambda at: at.apply("broadcast_mul", x, at.parameter(weight, (1, at.size))))


def identity(x: Value) -> Term:
    """`x` itself. A bare symbol or array among the terms means the same."""
    return Term([x], lambda at: x)


def identity_offset(x: Value, offset: int) -> Term:
    """`size` columns of `x`, from column `offset`."""
    if offset < 0:
        raise ValueError(f"offset must not be negative, got {offset}")
    return Term([x], lambda at: at.apply("slice_axis", x, 1, offset, offset + at.size))


def context(
    x: Value,
    offsets: Value,
    length: int,
    start: int | None = None,
    trainable_padding: bool = False,
    padding: Parameter = None,
) -> Term:
    """`sequence_context` of packed `x` (T, size / length). A `padding` makes it trainable."""
    learns = trainable_padding or padding is not None
    attrs = {"length": length, "start": start, "trainable_padding": learns}

    def build(at: Site) -> Value:
        learned = [at.parameter(padding, role="padding")] if learns else []
        return at.apply("sequence_context", x, offsets, *learned, **attrs)

    return Term([x, offsets], build)


def convolution(x: Value, kernel: Sequence[int], weight: Parameter = None, **attrs: Any) -> Term:
    """`Convolution` of images to `size` channels, with no bias. `attrs` go to that operator."""
    attrs = dict(kernel=kernel, no_bias=True, **attrs)
    return Term(
        [x],
        lambda at: at.apply("Convolution", x, at.parameter(weight), num_filter=at.size, **attrs),
    )


def pooling(x: Value, kernel: Sequence[int], **attrs: Any) -> Term:
    """`Pooling` of images. `attrs` go to that operator, and sizes round up by default."""
    attrs = {"kernel": kernel, "pooling_convention": "full"} | attrs
    return Term([x], lambda at: at.apply("Pooling", x, **attrs))


def dot_mul_operator(a: Value, b: Value, scale: float = 1) -> Term:
    """`scale * a * b`, element by element, for two of shape (N, size)."""

    def build(at: Site) -> Value:
        product = at.apply("elemwise_mul", a, b)
        return product if scale == 1 else product * scale

    return Term([a, b], build)


def batch_convolution(
    x: Value, filter: Value, stride: Sequence[int] = (1, 1), pad: Sequence[int] = (0, 0)
) -> Term:
    """Each image of `x` convolved with its own `size` filters, by the operator of this name."""
    return Term(
        [x, filter], lambda at: at.apply("batch_convolution", x, filter, stride=stride, pad=pad)
    )
