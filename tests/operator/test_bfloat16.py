"""Each row of the table gives in bfloat16 what it gives in float32, but for rounding.

NumPy has no bfloat16, so test_table.py cannot give it to the references.
"""

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_symbolic
from support.operator_cases import Whole, all_cases

pytestmark = pytest.mark.cpu

TOLERANCE = 2**-7


def cast(x, dtype):
    return mx.nd.array(x, dtype=x.dtype).astype(dtype).asnumpy()


def is_bfloat16(x):
    return x.dtype.names is not None


def widened(arrays):
    return [cast(x, "float32") if is_bfloat16(x) else x for x in arrays]


@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_bfloat16_agrees_with_float32(case):
    def run(inputs, heads=None):
        mx.random.seed(0)
        return call_symbolic(mx, case.op, case.attrs, inputs, case.train, heads)

    inputs = [cast(x, "bfloat16") if x.dtype == np.float16 else x for x in case.draw("float16")]
    narrow, wide = run(inputs), run(widened(inputs))
    if case.differentiable and inputs:
        rng = case.rng("heads")
        # In eighths, which every float holds exactly.
        eighths = [np.asarray(rng.integers(-8, 8, y.shape) / 8) for y in wide.outputs]
        narrow, wide = (
            run(given, [cast(dy, y.dtype) for dy, y in zip(eighths, result.outputs, strict=True)])
            for given, result in [(inputs, narrow), (widened(inputs), wide)]
        )

    for kind, arrays in narrow._asdict().items():
        for i, (actual, expected) in enumerate(zip(arrays, getattr(wide, kind), strict=True)):
            if actual is None or (kind == "gradients" and isinstance(case.inputs[i], Whole)):
                continue
            [actual], [expected] = widened([actual]), widened([expected])
            scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
            allowed = TOLERANCE * scale * case.slack * (4 if kind == "gradients" else 1)
            np.testing.assert_allclose(actual, expected, 0, allowed, err_msg=f"{kind}[{i}]")
