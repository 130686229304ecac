"""`_fused` gives what the operators of its formulas give one by one. The table checks those."""

import re
from pathlib import Path

import numpy as np
import pytest

import plait as mx
from support.operator_calls import find_operator

fused = mx.nd._internal._fused

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["uint8", "int8", "int32", "int64"]
DTYPES = [*FLOATS, *INTEGERS, "bool"]

HEADERS = (Path(__file__).parents[2] / "operator" / "elementwise" / "formulas").glob("*.h")
DEFINITION = r'struct (\w+)[^{]*{.*?kTypes = (\w+);.*?Map\((.*?)\).*?PLAIT_\w+\(\1[^")]*"?(\w*)'
FORMULAS = [x for h in sorted(HEADERS) for x in re.findall(DEFINITION, h.read_text(), re.DOTALL)]
#: For the formulas that take numbers, or name no operator: one that applies each, and its numbers.
OPERATORS = {
    "Identity": ("_copy", {}),
    "Clip": ("clip", {"a_min": -1, "a_max": 2.5}),
    "ClipGrad": ("_clip_grad", {"a_min": -1, "a_max": 2.5}),
    "Elu": ("_elu", {"scalar": 1.5}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.25, "beta": 0.75}),
    "LeakyReluGrad": ("_leaky_relu_grad", {"slope": 0.75}),
    "SmoothL1": ("smooth_l1", {"scalar": 0.75}),
}
TYPES_TAKEN = {"kFloats": FLOATS, "kNumbers": FLOATS + INTEGERS, "kAllTypes": DTYPES}


def array(values, dtype="float32"):
    return mx.nd.array(values, dtype="float64").astype(dtype)


def assert_close(actual, expected, what=""):
    assert actual.dtype == expected.dtype
    # A GPU may contract a product and a sum in one kernel and not in the other.
    tolerance = 0 if actual.context == mx.cpu() else 1e-2 if actual.dtype != np.float64 else 1e-14
    actual, expected = (x.astype("float64").asnumpy() for x in (actual, expected))
    np.testing.assert_allclose(actual, expected, tolerance, err_msg=what, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_formula(dtype, rng, monkeypatch):
    monkeypatch.setenv("PLAIT_EMULATOR_NVRTC", "1")
    specials = [0, -0.0, np.nan, np.inf, -200] if dtype in FLOATS else [0]
    inputs = [array(rng.permutation([*rng.uniform(-5, 5, 38), *specials]), dtype) for _ in "ab"]
    lines, expected = [], []
    for name, dtypes, parameters, op in FORMULAS:
        if dtype not in TYPES_TAKEN[dtypes]:
            continue
        if name in ("IfTrue", "IfFalse"):
            choices = [inputs[1], -mx.nd.zeros_like(inputs[1])][:: 1 if name == "IfTrue" else -1]
            lines.append(f"{name} x0 x1")
            expected.append(mx.nd.where(inputs[0], *choices))
            continue
        op, numbers = OPERATORS.get(name, (op, {}))
        fixed = [*numbers.values(), *([1] if name == "LeakyReluGrad" else [])]
        count = len(parameters.split(",")) - len(fixed)
        lines.append(" ".join([name, *["x0", "x1"][:count], *map(str, fixed)]))
        expected.append(find_operator(mx.nd, op)(*inputs[:count], **numbers))
    assert len(lines) > (70 if dtype in FLOATS else 10)

    for first in range(0, len(lines), 20):
        part = lines[first : first + 20]
        outputs = tuple(range(len(part)))
        results = fused(*inputs, program=";".join(part), outputs=outputs, shape=inputs[0].shape)
        for i, result in enumerate(results if len(part) > 1 else [results]):
            assert_close(result, expected[first + i], part[i])


@pytest.mark.parametrize("seed", range(42))
def test_random_programs_over_broadcasts_and_in_place(seed):
    rng = np.random.default_rng(seed)
    shape = [(3, 5, 7), (2, 9, 4, 16), (3, 1, 1500, 4), (1,), (40000,), (900, 5, 6), (700, 48)][
        seed % 7
    ]
    dtype = ["float32", "float64", "int32"][seed % 3]
    shapes = [shape, shape, *(tuple(rng.choice([1, n]) for n in shape)[i:] for i in (0, 0, -1))]
    # Slices of these start at addresses that no pack may.
    start = seed % 2
    flat = [array(rng.integers(-3, 4, start + np.prod(s)), dtype) for s in shapes]
    inputs = [x[start:].reshape(s) for x, s in zip(flat, shapes, strict=True)]

    values = {f"x{i}": x for i, x in enumerate(inputs)} | {"2": array([2], dtype)}
    binary = {"Subtraction": mx.nd.broadcast_sub, "Maximum": mx.nd.broadcast_maximum}
    lines = []
    for i in range(rng.integers(2, 20)):
        name, (a, b) = rng.choice([*binary, "Negative"]), rng.choice(list(values), 2)
        lines.append(f"{name} {a} {b}" if name in binary else f"{name} {a}")
        result = binary[name](values[a], values[b]) if name in binary else -values[a]
        values[f"t{i}"] = result.broadcast_to(shape)
    outputs = tuple(sorted(map(int, rng.choice(len(lines), 2, replace=False))))

    fused(*inputs, program=";".join(lines), outputs=outputs, shape=shape, out=inputs[1::-1])
    for result, index in zip(inputs[1::-1], outputs, strict=True):
        assert_close(result, values[f"t{index}"], str(lines))


def test_halves_are_rounded_once():
    program = "Addition x0 2048; Subtraction t0 2048"
    assert fused(array([0.25], "float16"), program=program, outputs=(1,), shape=(1,)) == 0.25


@pytest.mark.parametrize(
    "changed, message",
    [
        ({"program": "Unknown x0"}, "there is no formula 'Unknown'"),
        ({"program": "Addition x0"}, "Addition takes 2 argument.s., got 1"),
        ({"program": "Square t0"}, "'t0' is neither an input nor an earlier result"),
        ({"program": "Square x-1"}, "'x-1' is neither an input"),
        ({"program": "Square x1"}, "reads x1, but there are 1 input"),
        ({"program": "Clip x0 0 x0"}, "expected a number, got 'x0'"),
        ({"program": "Square x0;" * 33}, "at most 32 instructions, got 33"),
        ({"program": "Sigmoid x0"}, "for Sigmoid the dtype must be .*, got int32"),
        ({"outputs": (1,)}, "outputs must list some of the 1 instruction"),
        ({"outputs": (0, 0)}, "in rising order"),
        ({"shape": (1,)}, r"\(3,\) does not broadcast to \(1,\)"),
    ],
)
def test_a_bad_program_is_refused(changed, message):
    attrs = {"program": "Square x0", "outputs": (0,), "shape": (3,)} | changed
    with pytest.raises(mx.MXNetError, match=rf"\[_fused\].*{message}"):
        fused(array([1, 2, 3], "int32"), **attrs)
