"""Checks that every data iterator must pass."""

import json

import numpy as np


def contents(batch):
    arrays = [*batch.data, *(batch.label or [])]
    return [array.asnumpy().tolist() for array in arrays], batch.pad, batch.bucket_key


def step(batches):
    """The next batch's contents. At the end of an epoch it gives None, and starts another."""
    try:
        return contents(batches.next())
    except StopIteration:
        return batches.reset()


def assert_resumes_anywhere(make, steps):
    """A new iterator goes on from each position of another, whatever else draws random numbers."""
    original, states, seen = make(), [], []
    for _ in range(steps):
        states.append(json.dumps(original.get_state()))
        seen.append(step(original))
        np.random.rand()  # noqa: NPY002
    assert seen.count(None) >= 2, "the steps must reach a third epoch"
    for done, state in enumerate(states):
        resumed = make()
        step(resumed)
        resumed.set_state(json.loads(state))
        assert resumed.get_state() == json.loads(state)
        assert [step(resumed) for _ in seen[done:]] == seen[done:]
