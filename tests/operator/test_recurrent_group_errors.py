"""What `recurrent_group` says of bad batches and bad steps."""

import pytest

import plait as mx
from plait import nd, sym
from plait.sequence import Memory
from support.groups import dense

H = 4


def ones(*shape):
    return nd.ones(shape)


def packed(*levels):
    return ones(5, H), *map(nd.array, levels)


def first(*values):
    return values[0][0] if isinstance(values[0], tuple) else values[0], []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g(first, packed([0, 3, 2, 5])), "input0_offsets must not fall, but sequence 1"),
        (lambda g: g(first, packed([0, 2, 4])), "must end at the number of rows, 5"),
        (
            lambda g: g(first, [packed([0, 1, 2, 5]), packed([0, 1, 3, 5])]),
            "sequence 1 has 1 rows in 'input0', but 2 in 'input1'",
        ),
        (
            lambda g: g(first, [packed([0, 2, 5], [0, 2, 5]), packed([0, 2, 5], [0, 2, 3, 5])]),
            "sequence 1 has 1 sub-sequences in 'input0', but 2 in 'input1'",
        ),
        (lambda g: g(first, packed([0, 3, 5], [0, 2, 5])), "sequence 0 ends at row 3"),
        (lambda g: g(first, packed([0, 2, 5], [0, 2, 2, 5])), "sub-sequence 1"),
        (
            lambda g: g(first, [packed([0, 5]), packed([0, 5], [0, 5])]),
            "all inputs must be nested or none",
        ),
        (lambda g: g(first, packed([0, 5]), packed([0, 6])), "static0_offsets, sequence 0 ends"),
        (lambda g: g(first, packed([0, 5]), ones(2, H)), r"'static0' must have shape \(1, 4\)"),
        (lambda g: g(first, packed([0, 5]), target_input=1), "target_input is 1"),
        (lambda g: g(first, []), "at least one sequence input"),
        (
            lambda g: g(lambda x, h: (h, x), packed([0, 5]), memories=Memory(2)),
            r"memory 0 has shape \(5, 2\), but its next value has \(5, 4\)",
        ),
        (
            lambda g: g(lambda x: (sym.sequence_pool(*x), []), packed([0, 5], [0, 5])),
            "'output0' must have a row for each of the 60 rows of the target input",
        ),
        (
            lambda g: g(
                lambda a, b: (b[0], []), [packed([0, 5], [0, 2, 5]), packed([0, 5], [0, 3, 5])]
            ),
            "at step 0: 'output0' must have a row for each of the 2 rows of 'input0'",
        ),
        (
            lambda g: g(lambda x: (x + sym.var("c"), []), packed([0, 5]), params={"c": ones(5, H)}),
            "in the step, tried with 7 live sequences: .elemwise_add",
        ),
        (
            lambda g: g(
                lambda x, label: (sym.cross_entropy_loss(x, label), []),
                [packed([0, 2, 2, 5]), (nd.array([0, 9, 0, 0, 0]), nd.array([0, 2, 2, 5]))],
            ),
            "at step 1: .* row 1 has 9. In order, the step has sequences 2, 0$",
        ),
        (lambda g: g(first, list(packed([0, 5]))), "A packed batch is a tuple"),
        (lambda g: g(lambda x: (dense(x, "w", H), []), packed([0, 5])), "NDArray for 'w'"),
        (lambda g: g(first, ones(5)), r"input0 must be \(data, offsets\)"),
        (lambda g: g(lambda x: x, packed([0, 5])), r"must return \(outputs, next memories\)"),
        (lambda g: g(first, packed([0, 5]), None, Memory(H)), "list of 1 next memories, got 0"),
        (lambda g: Memory(), "needs a shape"),
        (lambda g: Memory(3, act="tanh"), "has none"),
    ],
)
def test_errors(call, message):
    with pytest.raises((mx.MXNetError, TypeError, ValueError), match=message):
        call(nd.recurrent_group).wait_to_read()
