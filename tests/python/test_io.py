"""Batches and NDArrayIter."""

import copy

import numpy as np
import pytest

import plait as mx
from support.iterators import assert_resumes_anywhere


def epoch(batches):
    """The values and pad of each batch of an epoch. Leaves the iterator reset."""
    seen = [(batch.data[0].asnumpy().tolist(), batch.pad) for batch in batches]
    batches.reset()
    return seen


FULL = [([0, 1, 2], 0), ([3, 4, 5], 0)]
EPOCHS = [  # last_batch_handle, examples, the batches of successive epochs
    ("pad", 6, [FULL, FULL]),
    ("pad", 7, [[*FULL, ([6, 0, 1], 2)]] * 2),
    ("pad", 1, [[([0, 0, 0], 2)]]),
    ("pad", 0, [[]]),
    ("discard", 7, [FULL, FULL]),
    ("discard", 2, [[]]),
    ("roll_over", 6, [FULL, FULL]),
    (
        "roll_over",
        7,
        [
            FULL,
            [([6, 0, 1], 1), ([2, 3, 4], 0)],
            [([5, 6, 0], 2), ([1, 2, 3], 0), ([4, 5, 6], 0)],
            FULL,
        ],
    ),
    ("roll_over", 2, [[], [([0, 1, 0], 2)], [([1, 0, 1], 1)], []]),
]


@pytest.mark.parametrize("handle, count, expected", EPOCHS)
def test_last_batch(handle, count, expected):
    batches = mx.io.NDArrayIter(np.arange(count), batch_size=3, last_batch_handle=handle)
    assert [epoch(batches) for _ in expected] == expected


def test_nothing_rolls_over_a_hard_reset_or_an_unfinished_epoch():
    batches = mx.io.NDArrayIter(np.arange(7), batch_size=3, last_batch_handle="roll_over")
    batches.next()
    batches.reset()
    assert len(list(batches)) == 2
    batches.hard_reset()
    assert epoch(batches) == FULL


def test_shuffle_keeps_labels_with_data_and_changes_every_epoch():
    batches = mx.io.NDArrayIter(np.arange(50), -np.arange(50), batch_size=50, shuffle=True)
    orders = set()
    for _ in range(3):
        (batch,) = batches
        data = batch.data[0].asnumpy()
        assert sorted(data) == list(range(50))
        np.testing.assert_array_equal(batch.label[0].asnumpy(), -data)
        orders.add(tuple(data))
        batches.reset()
    assert len(orders) == 3


@pytest.mark.parametrize(
    "data, names",
    [
        (np.zeros((4, 2)), ["data"]),
        ([np.zeros((4, 2))], ["data"]),
        ([np.zeros((4, 2))] * 2, ["_0_data", "_1_data"]),
        ({"z": np.zeros((4, 2)), "a": np.zeros((4, 2))}, ["a", "z"]),
    ],
)
def test_input_names(data, names):
    batches = mx.io.NDArrayIter(data, batch_size=3)
    assert batches.provide_data == [(name, (3, 2)) for name in names]
    assert batches.provide_label == []


def test_numpy_becomes_float32_and_an_ndarray_keeps_its_dtype():
    batches = mx.io.NDArrayIter(np.zeros(4, np.uint8), mx.nd.zeros(4, dtype="int32"))
    batch = batches.next()
    assert batches.provide_data[0].dtype == batch.data[0].dtype == np.float32
    assert batches.provide_label[0].dtype == batch.label[0].dtype == np.int32


def test_layout_places_the_batch_axis():
    data = np.arange(12).reshape(3, 4)
    batches = mx.io.NDArrayIter(data, batch_size=2, layout="TN")
    assert batches.provide_data == [("data", (3, 2))]
    np.testing.assert_array_equal(batches.next().data[0].asnumpy(), data[:, :2])


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"label": np.zeros(3)}, ValueError, "'data': 4, 'softmax_label': 3"),
        ({"label": np.array(["a"] * 4)}, TypeError, "'softmax_label' must be an array of numbers"),
        ({"label": np.float32(1)}, ValueError, "lacks batch axis 0"),
        ({"batch_size": 0}, ValueError, "batch_size .* got 0"),
        ({"last_batch_handle": "keep"}, ValueError, "got 'keep'"),
        ({"layout": "CHW"}, ValueError, "got 'CHW'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        mx.io.NDArrayIter(np.zeros(4), **arguments)


def test_data_desc_is_a_pair_that_carries_more():
    desc = copy.deepcopy(mx.io.DataDesc("x", (2, 3), np.int32, "TN"))
    assert tuple(desc) == ("x", (2, 3))
    assert (desc.dtype, desc.layout) == (np.int32, "TN")
    assert [desc.get_batch_axis(layout) for layout in ("TN", None, "C")] == [1, 0, -1]
    assert mx.io.DataDesc.get_list([desc], [("x", np.uint8)])[0].dtype == np.uint8


def test_data_batch_takes_lists_of_arrays():
    batch = mx.io.DataBatch([mx.nd.zeros((2, 3))])
    assert str(batch) == "DataBatch: data shapes: [(2, 3)] label shapes: None"
    with pytest.raises(TypeError, match="data must be a list"):
        mx.io.DataBatch(mx.nd.zeros(2))


def test_a_subclass_may_assign_its_descriptions():
    class Countdown(mx.io.DataIter):
        def __init__(self):
            self.provide_data = [("data", (1,))]
            self.left = 3

        def iter_next(self):
            self.left -= 1
            return self.left > 0

        def getdata(self):
            return [mx.nd.array([self.left])]

    assert epoch(Countdown()) == [([2], None), ([1], None)]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("handle", ["pad", "discard", "roll_over"])
def test_arrays_resume_anywhere(handle, shuffle):
    assert_resumes_anywhere(
        lambda: mx.io.NDArrayIter(np.arange(7), -np.arange(7), 3, shuffle, handle), steps=13
    )


def test_sentences_resume_anywhere():
    sentences = [[first] * (1 + first % 3) for first in range(13)]
    assert_resumes_anywhere(lambda: mx.rnn.BucketSentenceIter(sentences, 2, [2, 3]), steps=18)


def test_examples_still_roll_over_from_a_state_at_the_end_of_an_epoch():
    ended, resumed = (mx.io.NDArrayIter(np.arange(7), None, 3, False, "roll_over") for _ in "ab")
    assert (len(list(ended)), len(list(ended))) == (2, 0)
    resumed.set_state(ended.get_state())
    resumed.reset()
    assert epoch(resumed)[0] == ([6, 0, 1], 1)


def test_numpys_seed_fixes_the_orders_and_the_first_moves_its_generator_on():
    generator, order, permutation = np.random.RandomState(3), np.arange(9), np.arange(9)
    np.random.seed(3)  # noqa: NPY002
    batches = mx.io.NDArrayIter(np.arange(9), batch_size=9, shuffle=True)
    for number in range(3):
        generator.shuffle(permutation)
        if number == 0:
            assert np.random.rand() == copy.deepcopy(generator).rand()  # noqa: NPY002
        order = order[permutation]
        assert epoch(batches) == [(order.tolist(), 0)]


@pytest.mark.parametrize(
    "state, message",
    [
        (mx.io.NDArrayIter(np.zeros(5)).get_state(), "examples = 5, but this has 4"),
        (mx.io.NDArrayIter(np.zeros(4), batch_size=2).get_state(), "batch_size = 2"),
        (mx.rnn.BucketSentenceIter([[1]], 1).get_state(), "that of a BucketSentenceIter"),
        (mx.io.NDArrayIter(np.zeros(4)).get_state() | {"version": 2}, "needs a later Plait"),
        ({"start": 0}, "takes what get_state gave"),
    ],
)
def test_the_state_of_another_iterator_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        mx.io.NDArrayIter(np.zeros(4)).set_state(state)


def test_an_iterator_has_no_position_unless_it_says_so():
    with pytest.raises(NotImplementedError, match="DataIter cannot tell its position"):
        mx.io.DataIter().get_state()
    with pytest.raises(NotImplementedError, match="override get_state and set_state"):
        mx.io.DataIter().set_state({})
