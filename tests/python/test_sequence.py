import numpy as np
import pytest

import plait as mx
from plait import nd
from plait.sequence import pack, unpack


def listed(arrays):
    return [listed(x) if isinstance(x, list) else x.asnumpy().tolist() for x in arrays]


def test_lists_pack_and_come_back():
    sequences = [[[1, 2], [3, 4]], [], [[5, 6]], []]
    data, offsets = pack(sequences)
    assert listed([data, offsets]) == [[[1, 2], [3, 4], [5, 6]], [0, 2, 2, 3, 3]]
    assert (data.dtype, offsets.dtype) == (np.float32, np.int32)
    assert listed(unpack(data, offsets)) == sequences


def test_nested_lists_pack_and_come_back():
    sequences = [[[0, 1], [2, 3, 4]], [[5, 6, 7, 2**60]]]
    packed = pack(iter(sequences), dtype="int64", nested=True)
    assert listed(packed[1:]) == [[0, 5, 9], [0, 2, 5, 9]]
    assert listed(unpack(*packed)) == sequences


@pytest.mark.parametrize(
    "sequences, shape", [([], (0,)), ([[], []], (0,)), ([[], np.ones((0, 3))], (0, 3))]
)
def test_a_batch_may_have_no_rows(sequences, shape):
    data, offsets = pack(sequences)
    assert data.shape == shape
    assert listed(unpack(data, offsets)) == [[]] * len(sequences)


def test_gradients_pass_through_both():
    a, b = nd.ones((2, 1), dtype="float64"), nd.ones(1, dtype="float64")
    a.attach_grad()
    b.attach_grad()
    with mx.autograd.record():
        data, offsets = pack([a, [], [[7]], [b, b]])
        loss = sum(i * part.sum() for i, part in enumerate(unpack(data, offsets), 1))
    loss.backward()
    assert data.dtype == np.float64
    assert listed([loss, a.grad, b.grad]) == [[31], [[1], [1]], [8]]


@pytest.mark.parametrize(
    "sequences, nested, message",
    [
        ([[1], 2], False, "sequence 1 must have an axis of steps"),
        ([[], [[1]], [[1, 2]]], False, r"sequence 2 have shape \(2,\), but those of sequence 1"),
        ([[[1], [1, 2]]], False, "sequence 0 differ in shape; for sub-sequences, pass nested"),
        ([[[1]], []], True, "but sequence 1 is"),
        ([[[1], []]], True, "but sub-sequence 1 of sequence 0 is"),
    ],
)
def test_bad_sequences_are_named(sequences, nested, message):
    with pytest.raises(ValueError, match=message):
        pack(sequences, nested=nested)


@pytest.mark.parametrize(
    "levels, message",
    [
        ([[0, 1.5, 4]], "whole numbers"),
        ([[1, 4]], "sequence 0 starts at 1"),
        ([[0, 3, 2, 4]], "sequence 1 runs from 3 to 2"),
        ([[0, 5]], "sequence 0 runs from 0 to 5 of 4 rows"),
        ([[0, 3]], "must end at the number of rows, 4"),
        ([[0, 2, 4], [0, 3, 4]], "sequence 0 ends at row 2, which is inside"),
    ],
)
def test_bad_offsets_are_named(levels, message):
    with pytest.raises(ValueError, match=message):
        unpack(nd.ones(4), *levels)
