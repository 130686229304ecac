"""Gradients add up, across backward passes and across the uses of one layer."""

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_recorded, call_symbolic
from support.operator_cases import all_cases

START = 7  # What `call_recorded` puts in each gradient.


@pytest.mark.parametrize(
    "case", [case for case in all_cases() if case.differentiable and case.inputs], ids=str
)
def test_two_passes_over_five_uses_under_mixed_requests(case):
    inputs = case.draw("float64")
    call = (mx, case.op, case.attrs, inputs, case.train)
    rng = case.rng("heads")
    heads = [rng.integers(-8, 8, y.shape).astype(y.dtype) for y in call_symbolic(*call).outputs]
    once = call_recorded(*call, heads).gradients

    for turn in range(3):
        requests = [("add", "write", "null")[(turn + i) % 3] for i in range(len(inputs))]
        pairs = zip(requests, once, strict=True)
        if all(request == "null" or one is None for request, one in pairs):
            continue
        totals = call_recorded(*call, heads, requests, passes=2, uses=5).gradients
        for i, (request, one, total) in enumerate(zip(requests, once, totals, strict=True)):
            if one is not None:
                expected = {"add": START + 10 * one, "write": 5 * one, "null": START}[request]
                tolerance = 1e-12 if one.dtype == np.float64 else 1e-5
                allowed = tolerance * np.abs(expected).max(initial=START)
                np.testing.assert_allclose(total, expected, 0, allowed, err_msg=f"input {i}")
