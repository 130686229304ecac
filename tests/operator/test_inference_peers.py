"""From the first input alone, Plait infers whatever MXNet does."""

import inspect
import json

import pytest

import plait as mx
from support import operator_calls
from support.operator_calls import find_operator
from support.operator_cases import all_cases
from support.peers import run_in_peer


def infer(mx, op, attrs, count, shape):
    """The shapes of the variables, with 0 or nothing for what stays unknown."""
    inputs = [mx.sym.var(f"x{i}") for i in range(count)]
    symbol = find_operator(mx.sym, op)(*inputs, **attrs)
    arguments, _, states = symbol.infer_shape_partial(x0=shape)
    return [list(found or ()) for found in arguments + states]


INFER_ALL = """
import json
found = []
for op, attrs, count, shape in json.loads(str(calls)):
    try:
        found.append(infer(mx, op, attrs, count, tuple(shape)))
    except mx.MXNetError:
        found.append([])
out["found"] = json.dumps(found)
"""


@pytest.mark.peers
def test_the_other_shapes_follow_from_the_first():
    calls = [
        (
            case.op,
            {k: str(v) for k, v in case.attrs.items()},
            len(case.inputs),
            case.inputs[0].shape,
        )
        for case in all_cases()
        if len(case.inputs) > 1 and not case.unlike_mxnet
    ]
    snippet = inspect.getsource(operator_calls) + inspect.getsource(infer) + INFER_ALL
    answers = json.loads(str(run_in_peer("mxnet", snippet, calls=json.dumps(calls))["found"]))
    missed = [
        f"{call}: MXNet finds {theirs}, and Plait {ours}"
        for call, theirs in zip(calls, answers, strict=True)
        for ours in [infer(mx, *call)]
        if any(a and all(a) and a != b for a, b in zip(theirs, ours, strict=False))
    ]
    assert any(answers)
    assert not missed, "\n".join(missed)
