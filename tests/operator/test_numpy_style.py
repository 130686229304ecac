"""The operators that MXNet offers in `mx.np` alone, which the table cannot call there."""

import json

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_imperative
from support.operator_cases import all_cases, varied_cases
from support.peers import run_in_peer

FUNCTIONS = {"_np_sum": "sum", "_np_reshape": "reshape", "_npi_var": "var"}

RUN = """
import json
for i, (function, attrs) in enumerate(json.loads(str(table))):
    attrs = {key: tuple(v) if isinstance(v, list) else v for key, v in attrs.items()}
    out[f"y{i}"] = getattr(mx.np, function)(mx.np.array(globals()[f"x{i}"]), **attrs)
"""


@pytest.mark.peers
def test_they_match_mxnet():
    cases = [case for case in all_cases() + varied_cases(4) if case.op in FUNCTIONS]
    cases = [case for case in cases if "initial" not in case.attrs]  # MXNet refuses it.
    inputs = {f"x{i}": case.draw("float32")[0] for i, case in enumerate(cases)}
    table = json.dumps([(FUNCTIONS[case.op], case.attrs) for case in cases])
    expected = run_in_peer("mxnet", RUN, table=table, **inputs)
    for i, case in enumerate(cases):
        [y] = call_imperative(mx, case.op, case.attrs, [inputs[f"x{i}"]]).outputs
        assert (y.shape, y.dtype) == (expected[f"y{i}"].shape, expected[f"y{i}"].dtype), case
        np.testing.assert_allclose(y, expected[f"y{i}"], atol=1e-5, err_msg=str(case))


def test_var_is_an_operator_of_arrays_and_still_makes_a_symbols_variable():
    assert mx.nd.var(mx.nd.array([1, 3])).asnumpy() == 1
    assert mx.sym.op.var(mx.sym.var("x")).eval(x=mx.nd.array([1, 3]))[0].asnumpy() == 1
