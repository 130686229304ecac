"""What must hold for every operator, checked on each row in cases/."""

import inspect
import json

import numpy as np
import pytest

import plait as mx
from support import operator_calls
from support.operator_calls import call_imperative, call_recorded, call_symbolic
from support.operator_cases import Whole, all_cases, varied_cases
from support.peers import run_in_peer

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["uint8", "int8", "int32", "int64"]
TOLERANCES = {"bfloat16": 1.6e-2, "float16": 2e-3, "float32": 1e-5, "float64": 1e-12}

CASES = all_cases()
EMPTY_CASES = [empty for case in CASES if (empty := case.emptied())]


def rows(cases, keep=lambda case: True):
    return pytest.mark.parametrize("case", [case for case in cases if keep(case)], ids=str)


def has_gradient(case):
    return case.differentiable and case.inputs


def assert_close(actual, expected, slack=1, what=""):
    """The allowed error follows the dtype of `actual` and the size of the largest value."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, what
    if actual.dtype.name not in TOLERANCES:
        np.testing.assert_array_equal(actual, expected.astype(actual.dtype), what)
        return
    tolerance = slack * TOLERANCES[actual.dtype.name]
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    with np.errstate(over="ignore"):
        expected = expected.astype(actual.dtype)
    np.testing.assert_allclose(actual, expected, 0, tolerance * scale, err_msg=what)


def assert_same(actual, expected):
    """Two runs give the same bits on the CPU. A GPU adds some sums in no fixed order."""
    for a, b in zip(actual, expected, strict=True):
        if mx.current_context().device_type == "gpu":
            assert a.dtype == b.dtype
            assert_close(a, b, slack=0.1)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


def widened(inputs):
    return [x.astype(np.float64 if x.dtype.kind == "f" else np.int64) for x in inputs]


def expected_outputs(case, inputs):
    with np.errstate(all="ignore"):
        outputs = case.reference(*widened(inputs))
    return [np.asarray(y) for y in (outputs if isinstance(outputs, tuple) else [outputs])]


def forward(case, inputs):
    if case.train:
        return call_symbolic(mx, case.op, case.attrs, inputs, train=True)
    return call_imperative(mx, case.op, case.attrs, inputs)


def draw_heads(case, inputs):
    """Gradients for the outputs, which every float dtype holds exactly."""
    rng = case.rng("heads")
    heads = [
        np.asarray(rng.integers(-64, 64, y.shape) / 64) for y in expected_outputs(case, inputs)
    ]
    return list(map(np.ndarray.astype, heads, case.out_dtypes(inputs[0].dtype, len(heads))))


def gradients(case, inputs, requests=None):
    heads = draw_heads(case, inputs)
    return call_symbolic(mx, case.op, case.attrs, inputs, case.train, heads, requests).gradients


def loss(case, heads, inputs):
    if case.loss:
        return case.loss(*heads, *inputs)
    return sum(np.sum(dy * y) for dy, y in zip(heads, expected_outputs(case, inputs), strict=True))


def test_every_operator_has_a_row():
    def canonical(names):
        return {mx._core.describe_operator(name).name for name in names}

    covered = canonical(name for case in CASES for name in [case.op, *case.covers])
    covered.add("Custom")  # It has no formula of its own: see tests/ndarray/test_custom.py.
    covered |= {"_recurrent_group", "_recurrent_group_grad", "_generate"}  # Nor have these.
    assert canonical(mx._core.operator_names()) - covered == set()


def test_every_registration_is_complete():
    for name in mx._core.operator_names():
        mx._core.describe_operator(name).validate()


@rows(CASES + EMPTY_CASES + varied_cases(1))
def test_values_match_numpy(case):
    for dtype in FLOATS + INTEGERS * case.integers:
        inputs = case.draw(dtype)
        result = forward(case, inputs)
        for actual, expected in zip(result.outputs, expected_outputs(case, inputs), strict=True):
            assert_close(actual, expected, case.slack, f"the output in {dtype}")
        assert tuple(y.dtype for y in result.outputs) == case.out_dtypes(dtype, len(result.outputs))

        changed = case.states(*widened(inputs)) if case.states else {}
        for i, after in enumerate(result.inputs):
            slack = case.slack if i in changed else 0
            assert_close(after, changed.get(i, inputs[i]), slack, f"input {i} in {dtype}")


@rows(CASES + EMPTY_CASES, lambda case: not case.train)
def test_imperative_equals_symbolic(case):
    inputs = case.draw("float32")
    imperative = call_imperative(mx, case.op, case.attrs, inputs)
    symbolic = call_symbolic(mx, case.op, case.attrs, inputs)
    assert_same(symbolic.outputs + symbolic.inputs, imperative.outputs + imperative.inputs)


def strided(x):
    """Every other element of a longer array, backwards."""
    return mx.nd.array(np.repeat(x.ravel()[::-1], 2), dtype=x.dtype)[::-2].reshape(x.shape)


def shifted(x):
    """A view that is aligned to its element alone."""
    return mx.nd.array(np.pad(x.ravel(), 1), dtype=x.dtype)[1:-1].reshape(x.shape)


@pytest.mark.cpu
@rows(CASES, lambda case: not case.train and all(x.shape and all(x.shape) for x in case.inputs))
def test_inputs_may_be_parts_of_other_arrays(case):
    inputs = case.draw("float32")
    expected = call_imperative(mx, case.op, case.attrs, inputs).outputs
    for part in (strided, shifted):
        outputs = operator_calls.find_operator(mx.nd, case.op)(*map(part, inputs), **case.attrs)
        outputs = outputs if isinstance(outputs, list) else [outputs]
        assert_same(operator_calls.to_numpy(outputs), expected)


def inputs_like_the_output(case):
    inputs = case.draw("float32")
    outputs = expected_outputs(case, inputs)
    if case.train or len(outputs) > 1 or case.out_dtype("float32") != np.float32:
        return []
    changed = case.states(*widened(inputs)) if case.states else {}
    return [i for i, x in enumerate(inputs) if x.shape == outputs[0].shape and i not in changed]


@rows(CASES, inputs_like_the_output)
def test_out_may_be_an_input(case):
    inputs = case.draw("float32")
    expected = call_imperative(mx, case.op, case.attrs, inputs).outputs
    for i in inputs_like_the_output(case):
        result = call_imperative(mx, case.op, case.attrs, inputs, out=i)
        assert_same([*result.outputs, result.inputs[i]], expected * 2)


@rows(CASES + EMPTY_CASES, has_gradient)
def test_gradients_match_finite_differences(case):
    """Along random directions, so that the cost does not grow with the number of elements."""
    step = 1e-6
    rng = case.rng("directions")
    inputs = case.draw("float64")
    heads = draw_heads(case, inputs)
    tolerance = 1e-6 if heads[0].dtype == np.float64 else TOLERANCES[heads[0].dtype.name]
    for i, gradient in enumerate(gradients(case, inputs)):
        if gradient is None or gradient.size == 0 or isinstance(case.inputs[i], Whole):
            continue
        for _ in range(2):
            direction = rng.uniform(-1, 1, gradient.shape)
            up, down = (
                loss(case, heads, [*inputs[:i], inputs[i] + move * direction, *inputs[i + 1 :]])
                for move in (step, -step)
            )
            allowed = tolerance * case.slack * max(np.linalg.norm(gradient), 1)
            slope = pytest.approx((up - down) / (2 * step), abs=allowed)
            assert np.sum(gradient * direction) == slope, f"input {i}"


@rows(CASES, has_gradient)
def test_narrow_gradients_match_float64(case):
    for dtype in ["float16", "float32"]:
        inputs = case.draw(dtype)
        pairs = zip(gradients(case, inputs), gradients(case, widened(inputs)), strict=True)
        for i, (actual, expected) in enumerate(pairs):
            if actual is not None and not isinstance(case.inputs[i], Whole):
                assert_close(actual, expected, 4 * case.slack, f"input {i} in {dtype}")


@rows(CASES, has_gradient)
def test_gradient_requests(case):
    """Each input gets each request in turn, beside inputs that have the others."""
    inputs = case.draw("float32")
    written = gradients(case, inputs)
    for turn in range(3):
        requests = [("write", "add", "null")[(turn + i) % 3] for i in range(len(inputs))]
        for i, actual in enumerate(gradients(case, inputs, requests)):
            if actual is not None:
                before = np.full_like(actual, 7)
                expected = {"write": written[i], "add": before + written[i], "null": before}
                assert_close(actual, expected[requests[i]], what=f"input {i} of {requests}")


@rows(CASES + EMPTY_CASES, has_gradient)
def test_autograd_equals_the_executor(case):
    inputs = case.draw("float32")
    call = (mx, case.op, case.attrs, inputs, case.train, draw_heads(case, inputs))
    mx.random.seed(0)
    symbolic, recorded = call_symbolic(*call), call_recorded(*call)
    for kind, arrays in recorded._asdict().items():
        for i, (actual, expected) in enumerate(zip(arrays, getattr(symbolic, kind), strict=True)):
            if expected is not None:
                assert_close(actual, expected, case.slack, f"{kind}[{i}]")


def narrowed(x):
    """Puts bfloat16 in the place of float16. NumPy lacks it, so it only carries the bits."""
    if x.dtype != np.float16:
        return x
    return mx.nd.Cast(mx.nd.array(x, mx.cpu()), dtype="bfloat16").asnumpy()


def readable(x):
    if x.dtype.names is None:
        return x
    return mx.nd.Cast(mx.nd.array(x, mx.cpu(), x.dtype), dtype="float32").asnumpy()


def compare_devices(case, dtype):
    def run(device, heads=None):
        with device:
            mx.random.seed(0)
            return call_symbolic(mx, case.op, case.attrs, inputs, case.train, heads)

    is_bfloat16 = dtype == "bfloat16"
    inputs = case.draw("float16" if is_bfloat16 else dtype)
    heads = draw_heads(case, inputs) if has_gradient(case) else None
    if is_bfloat16:
        inputs = [narrowed(x) for x in inputs]
        if heads and run(mx.cpu()).outputs[0].dtype != np.float16:
            heads = [narrowed(dy) for dy in heads]

    on_gpu, on_cpu = run(mx.gpu(), heads), run(mx.cpu(), heads)
    for kind, arrays in on_gpu._asdict().items():
        for i, (actual, expected) in enumerate(zip(arrays, getattr(on_cpu, kind), strict=True)):
            if actual is None or (kind == "gradients" and isinstance(case.inputs[i], Whole)):
                continue
            assert actual.dtype == expected.dtype
            slack = case.slack * (4 if kind == "gradients" else 1)
            if is_bfloat16:
                slack *= TOLERANCES["bfloat16"] / TOLERANCES.get(readable(actual).dtype.name, 1)
            elif actual.dtype == np.float64 and on_gpu.outputs[0].dtype == np.float32:
                slack *= TOLERANCES["float32"] / TOLERANCES["float64"]  # It went through float32.
            assert_close(readable(actual), readable(expected), slack, f"{kind}[{i}] in {dtype}")


@pytest.mark.gpu
@rows(CASES)
def test_the_gpu_agrees_with_the_cpu(case):
    for dtype in [*FLOATS, "bfloat16"]:
        compare_devices(case, dtype)


RUN_TABLE = """
import json
for row, op, attrs, train, num_inputs, num_heads in json.loads(str(table)):
    inputs = [globals()[f"x_{row}_{i}"] for i in range(num_inputs)]
    heads = [globals()[f"dy_{row}_{i}"] for i in range(num_heads)] or None
    try:
        if heads or train:
            result = call_symbolic(mx, op, attrs, inputs, train, heads)
        else:
            result = call_imperative(mx, op, attrs, inputs)
    except mx.MXNetError as error:
        out[f"{row}_error"] = str(error)
        continue
    for kind, arrays in result._asdict().items():
        out.update({f"{row}_{kind}_{i}": x for i, x in enumerate(arrays) if x is not None})
"""

PEER_CASES = [case for case in CASES + varied_cases(4) if not case.unlike_mxnet]


@pytest.fixture(scope="module")
def mxnet_results(request):
    """MXNet's answers for the selected rows, from one process."""
    table, arrays = [], {}
    for item in request.session.items:
        if "mxnet_results" not in item.fixturenames or item.module is not request.module:
            continue
        row, case = item.callspec.params["row"], item.callspec.params["case"]
        inputs = case.draw("float32")
        heads = draw_heads(case, inputs) if has_gradient(case) else []
        attrs = {key: str(value) for key, value in case.attrs.items()}
        table.append([row, case.op, attrs, case.train, len(inputs), len(heads)])
        arrays |= {f"x_{row}_{i}": x for i, x in enumerate(inputs)}
        arrays |= {f"dy_{row}_{i}": dy for i, dy in enumerate(heads)}
    snippet = inspect.getsource(operator_calls) + RUN_TABLE
    return run_in_peer("mxnet", snippet, table=json.dumps(table), **arrays)


@pytest.mark.peers
@pytest.mark.parametrize("row, case", list(enumerate(PEER_CASES)), ids=map(str, PEER_CASES))
def test_matches_mxnet(row, case, mxnet_results):
    assert f"{row}_error" not in mxnet_results, mxnet_results[f"{row}_error"]
    inputs = case.draw("float32")
    result = forward(case, inputs)
    if has_gradient(case):
        result = result._replace(gradients=gradients(case, inputs))
    for kind, arrays in result._asdict().items():
        for i, actual in enumerate(arrays):
            if actual is None or (kind == "gradients" and isinstance(case.inputs[i], Whole)):
                continue
            expected = mxnet_results[f"{row}_{kind}_{i}"]
            assert actual.dtype == expected.dtype
            assert_close(actual, expected, 4 * case.slack, f"{kind}[{i}]")
