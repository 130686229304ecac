"""Each row of the table inside a graph, where the passes must not change what it gives."""

import numpy as np
import pytest

import plait as mx
from plait import sym
from support.operator_calls import call_symbolic, find_operator, to_arrays
from support.operator_cases import Whole, all_cases, varied_cases

pytestmark = pytest.mark.cpu

CASES = [case for case in all_cases() + varied_cases(1) if case.inputs]


def passed_on(x, like):
    """The same values, from steps that fuse, free their memory and hold the channels last."""
    shape, dtype = like.shape, like.dtype
    if np.dtype(dtype).kind != "f":
        return x
    if 3 <= len(shape) <= 5 and 0 not in shape:
        kernel, channels = (1,) * (len(shape) - 2), shape[1]
        ones = sym.ones((channels, 1, *kernel), dtype=dtype)
        x = sym.Convolution(
            x, ones, kernel=kernel, num_filter=channels, num_group=channels, no_bias=True
        )
    return sym.negative(sym.negative(x))


def surround(case, arrays, outputs):
    operator = find_operator(sym, case.op)
    states = operator(*map(sym.var, arrays), **case.attrs).list_auxiliary_states()
    inputs = [
        sym.var(name) if name in states else passed_on(sym.var(name), x)
        for name, x in arrays.items()
    ]
    return sym.Group(list(map(passed_on, operator(*inputs, **case.attrs), outputs))), states


def results(case, inputs, outputs):
    arrays = {f"x{i}": x for i, x in enumerate(to_arrays(mx, inputs))}
    net, states = surround(case, arrays, outputs)
    arguments = {name: x for name, x in arrays.items() if name not in states}
    gradients = {
        name: mx.nd.zeros_like(x)
        for (name, x), kind in zip(arrays.items(), case.inputs, strict=True)
        if case.differentiable and name in arguments and not isinstance(kind, Whole)
    }
    executor = net.bind(
        mx.current_context(),
        arguments,
        gradients or None,
        dict.fromkeys(gradients, "write") or "null",
        {name: arrays[name] for name in states},
    )
    mx.random.seed(0)
    rng = case.rng("heads")
    found = {}
    for is_train in (False, True):
        for i, y in enumerate(executor.forward(is_train)):
            found[f"output {i}, {is_train=}"] = y.asnumpy()
    heads = to_arrays(mx, [rng.uniform(-1, 1, y.shape).astype(y.dtype) for y in outputs])
    # The second backward pass finds the forward values gone, and repeats them.
    for turn in range(2 if gradients else 0):
        executor.backward(heads)
        found |= {f"gradient {turn} of {name}": dx.asnumpy() for name, dx in gradients.items()}
    return found | {name: x.asnumpy() for name, x in arrays.items()}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_passes_change_no_result(case, monkeypatch):
    inputs = case.draw("float64")
    outputs = call_symbolic(mx, case.op, case.attrs, inputs).outputs
    monkeypatch.setenv("PLAIT_OPTIMIZE", "0")
    plain = results(case, inputs, outputs)
    monkeypatch.delenv("PLAIT_OPTIMIZE")
    for mirror in "01":
        monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", mirror)
        for what, actual in results(case, inputs, outputs).items():
            tolerance = 1e-10 if actual.dtype == np.float64 else 1e-5
            np.testing.assert_allclose(
                actual, plain[what], tolerance, tolerance, err_msg=f"{what}, {mirror=}"
            )
