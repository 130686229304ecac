"""PrefetchingIter and ResizeIter."""

import threading

import numpy as np
import pytest

import plait as mx
from plait.io import PrefetchingIter, ResizeIter
from support.child import run_child
from support.iterators import assert_resumes_anywhere, step


def numbers(count=7, shuffle=False, handle="pad"):
    return mx.io.NDArrayIter(np.arange(count), -np.arange(count), 3, shuffle, handle)


def batch_of(value):
    return mx.io.DataBatch([mx.nd.array([value])])


def firsts(batches):
    """The first value of each batch of an epoch. Leaves the iterator reset."""
    values = [batch.data[0].asnumpy()[0] for batch in batches]
    batches.reset()
    return values


class Noise(mx.io.NDArrayIter):
    def getdata(self):
        return [mx.nd.random.uniform(shape=3)]


@pytest.mark.parametrize(
    "size, reset_internal, epochs",
    [(4, True, [[0, 3, 6, 0]] * 2), (2, True, [[0, 3]] * 2), (2, False, [[0, 3], [6, 0], [3, 6]])],
)
def test_resizing(size, reset_internal, epochs):
    batches = ResizeIter(numbers(), size, reset_internal)
    assert (batches.provide_data, batches.batch_size) == ([("data", (3,))], 3)
    assert [firsts(batches) for _ in epochs] == epochs


def test_nothing_cannot_be_resized():
    with pytest.raises(ValueError, match="NDArrayIter to resize has no batch"):
        ResizeIter(numbers(0), 1).next()


@pytest.mark.parametrize("handle", ["pad", "discard", "roll_over"])
def test_prefetching_changes_no_batch_and_no_random_number(handle):
    def run(wrap):
        np.random.seed(0)  # noqa: NPY002
        mx.random.seed(0)
        batches = wrap(numbers(7, True, handle))
        return [(step(batches), mx.nd.random.uniform().asscalar()) for _ in range(12)]

    assert run(PrefetchingIter) == run(lambda batches: batches)


def test_the_next_batch_is_made_while_the_caller_goes_on():
    started, may_finish = threading.Event(), threading.Event()

    def source():
        yield batch_of(1)
        started.set()
        assert may_finish.wait(30)
        yield batch_of(2)

    batches = PrefetchingIter(source())
    assert (batches.next().data[0] * 2).asscalar() == 2
    assert started.wait(30)
    may_finish.set()
    assert [batch.data[0].asscalar() for batch in batches] == [2]


def test_an_error_reaches_the_caller_in_its_turn():
    def source():
        yield batch_of(1)
        raise KeyError("no such image")

    batches = PrefetchingIter(source())
    batches.next()
    mx.nd.waitall()
    with pytest.raises(KeyError, match="no such image") as raised:
        batches.next()
    assert raised.traceback[-1].name == "source"


def test_iterators_join_under_new_names():
    batches = PrefetchingIter([numbers(), numbers()], [{"data": "a"}, {"data": "b"}])
    assert batches.provide_data == [("a", (3,)), ("b", (3,))]
    *_, last = batches
    values = [array.asnumpy().tolist() for array in last.data + last.label]
    assert (values, last.pad) == ([[6, 0, 1]] * 2 + [[-6, 0, -1]] * 2, 2)


def test_buckets_pass_through():
    sentences = mx.rnn.BucketSentenceIter([[1], [1, 2]], 1)
    batches = ResizeIter(PrefetchingIter(sentences, [{"data": "words"}]), 2)
    assert batches.default_bucket_key == 2
    seen = sorted((batch.bucket_key, batch.provide_data) for batch in batches)
    assert seen == [(1, [("words", (1, 1))]), (2, [("words", (1, 2))])]


@pytest.mark.parametrize("count, message", [(6, "iterator 1 has ended"), (8, "different pads")])
def test_iterators_that_disagree_are_refused(count, message):
    with pytest.raises(ValueError, match=message):
        list(PrefetchingIter([numbers(), numbers(count)]))


def test_the_default_context_carries_over():
    with mx.cpu(3):
        assert PrefetchingIter(numbers()).next().data[0].context == mx.cpu(3)


@pytest.mark.parametrize(
    "wrap",
    [
        PrefetchingIter,
        lambda inner: PrefetchingIter([inner, Noise(np.zeros(7), None, 3, False, "roll_over")]),
        lambda inner: ResizeIter(inner, 3, reset_internal=False),
        lambda inner: ResizeIter(PrefetchingIter(inner), 2),
        lambda inner: PrefetchingIter(ResizeIter(inner, 3)),
    ],
)
def test_resumes_anywhere(wrap):
    assert_resumes_anywhere(lambda: wrap(numbers(7, True, "roll_over")), steps=10)


def test_a_wrapper_has_no_position_if_its_iterator_has_none():
    class Endless(mx.io.DataIter):
        def next(self):
            return batch_of(0)

    batches = PrefetchingIter(Endless())
    batches.next()
    with pytest.raises(NotImplementedError, match="Endless cannot tell its position"):
        batches.get_state()


def test_forks_and_exit_with_a_fetch_under_way():
    run_child(
        """
        def source():
            for value in range(3):
                time.sleep(0.05)
                if os.fork() == 0:  # As a pool of workers would.
                    os._exit(0)
                yield mx.io.DataBatch([mx.nd.array([value])])
            time.sleep(1000)

        batches = mx.io.PrefetchingIter(source())
        batches.next()
        child = os.fork()
        values = [batches.next().data[0].asscalar() for _ in range(2)]
        if child == 0:
            os._exit(values != [1, 2])
        assert values == [1, 2] and os.waitpid(child, 0)[1] == 0
        """,
        timeout=20,
    )
