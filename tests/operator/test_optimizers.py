"""What the table cannot say of the update operators: it never passes several arrays as `out`."""

import contextlib
import inspect
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd
from support import operator_calls
from support.operator_calls import call_imperative, find_operator, to_arrays, to_numpy
from support.operator_cases import all_cases, varied_cases
from support.peers import run_in_peer


def is_update(case):
    return "_update" in case.op and "phase1" not in case.op


UPDATES = {case.op: case for case in reversed(all_cases()) if is_update(case)}
each_update = pytest.mark.parametrize("case", UPDATES.values(), ids=UPDATES)


def update_in_place(mx, op, attrs, arrays):
    """Returns the weights. This runs under MXNet too."""
    count = int(attrs.get("num_weights", attrs.get("num_tensors", 1)))
    shared = 2 * ("preloaded" in op) + ("adamw" in op)
    weights = arrays[:: (len(arrays) - shared) // count][:count]
    find_operator(mx.nd, op)(*arrays, **attrs, out=weights)
    return weights


@each_update
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_in_place_gives_the_same_bits(case, dtype):
    inputs = case.draw(dtype)
    expected = call_imperative(mx, case.op, case.attrs, inputs).outputs
    weights = update_in_place(mx, case.op, case.attrs, to_arrays(mx, inputs))
    assert_array_equal(to_numpy(weights), expected)


@each_update
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_in_place_takes_no_temporaries(case, dtype):
    size = 20_000
    inputs = [np.resize(x, size) if x.ndim > 1 else x for x in case.draw(dtype)]
    if "lazy" in case.op:
        inputs = [*(np.resize(x, size) for x in inputs[:-1]), np.arange(size)]
    arrays = to_arrays(mx, inputs)
    nd.waitall()
    mx.storage.reset_peak()
    update_in_place(mx, case.op, case.attrs, arrays)
    nd.waitall()
    stats = mx.storage.memory_stats()
    one_direction = 4 * size * ("multi" in case.op and "lamb" in case.op)
    assert stats.peak - stats.live < one_direction + size


def test_lars_takes_the_norms_of_long_float16_arrays(rng):
    weight, grad = rng.normal(size=(2, 70_001)).astype("float16") * np.float16([[4], [1]])
    arrays = [nd.array(x, dtype="float16") for x in (weight, grad)]
    moved = nd._internal._lars_update(*arrays, lr=0.5, eta=1, wd=0)
    weight, grad = weight.astype("float64"), grad.astype("float64")
    expected = weight - 0.5 * np.linalg.norm(weight) / np.linalg.norm(grad) * grad
    np.testing.assert_allclose(moved.asnumpy(), expected, rtol=1e-3, atol=1e-4)


@each_update
def test_a_failed_gradient_leaves_every_weight_valid(case):
    def fail(array):
        raise OSError("no gradient")

    inputs = case.draw("float32")
    arrays = to_arrays(mx, inputs)
    mx.engine.push(fail, writes=[arrays[1]])
    update_in_place(mx, case.op, case.attrs, arrays)
    with pytest.raises(mx.MXNetError, match="no gradient"):
        nd.waitall()
    for i in set(range(len(arrays))) - {1}:
        with contextlib.suppress(mx.MXNetError):
            arrays[i].wait_to_read()
        assert_array_equal(arrays[i].asnumpy(), inputs[i])


def test_a_weight_may_be_the_gradient_of_another():
    a, b = nd.array([1, 2]), nd.array([10, 20])
    nd.multi_sgd_update(a, b, b, a, lrs=(1, 2), wds=(0, 0), num_weights=2, out=[a, b])
    assert to_lists([a, b]) == [[-9, -18], [8, 16]]


def to_lists(arrays):
    return [x.asnumpy().tolist() for x in arrays]


@pytest.mark.parametrize("scale", [0, np.inf, np.nan])
def test_adamw_skips_a_step_whose_gradients_overflowed(scale):
    arrays = [nd.array([value]) for value in (1, np.inf, 3, 4)]
    result = nd.contrib.adamw_update(*arrays, scale, lr=1, eta=1, wd=1)
    assert to_lists([result, *arrays]) == [[1], [1], [np.inf], [3], [4]]


@pytest.mark.parametrize("r1, r2, expected", [(0, 5, 0.5), (5, 0, 0.5), (4, 8, 0.75)])
def test_lamb_trusts_a_move_fully_where_a_norm_is_zero(r1, r2, expected):
    arrays = [nd.array([value]) for value in (1, 1, r1, r2)]
    assert nd.lamb_update_phase2(*arrays, lr=0.5).asscalar() == expected


def test_lars_keeps_a_rate_where_a_norm_is_zero():
    arrays = to_arrays(mx, np.float32([[3, 3, 3], [4, 0, 4], [0, 1, 1], [0, 0, 0]]))
    assert to_lists([nd.multi_lars(*arrays, eta=1, eps=0)]) == [[3, 3, 6]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("last, expected", [(-65000, 1), (np.inf, 0), (-np.inf, 0), (np.nan, 0)])
def test_all_finite(dtype, last, expected):
    good, doubtful = (nd.array([1] * 40 + [x]).astype(dtype) for x in (0, last))
    assert nd.all_finite(doubtful).asscalar() == expected
    answer = nd.multi_all_finite(good, doubtful, num_arrays=2)
    nd.all_finite(good, init_output=False, out=answer)
    assert answer.asscalar() == expected


def test_reset_arrays():
    whole, other = nd.ones((3, 2)), nd.ones(2, dtype="int8")
    assert nd.reset_arrays(whole[1], other, num_arrays=2) == []
    assert to_lists([whole, other]) == [[[1, 1], [0, 0], [1, 1]], [0, 0]]


@pytest.mark.parametrize("mp", ["", "mp_"])
def test_the_contrib_functions_call_their_operators(mp):
    def check(op, call):
        case = UPDATES[op]
        inputs = case.draw("float32")
        expected = call_imperative(mx, op, case.attrs, inputs).outputs
        results = call(to_arrays(mx, inputs), dict(case.attrs))
        assert_array_equal(to_numpy(results), expected)

    size = 5 if mp else 4

    def adamw(arrays, attrs):
        return [getattr(nd.contrib, f"{mp}adamw_update")(*arrays, **attrs)]

    def adamw_of_symbols(arrays, attrs):
        named = {f"x{i}": x for i, x in enumerate(arrays[:-1])}
        function = getattr(mx.sym.contrib, f"{mp}adamw_update")
        net = function(*map(mx.sym.var, named), float(arrays[-1].asscalar()), **attrs)
        return net.bind(arrays[0].context, arrays[:2], aux_states=arrays[2:-1]).forward()

    def multi_adamw(arrays, attrs):
        del attrs["num_weights"]
        lists = [arrays[i:-1:size] for i in range(size)]
        function = getattr(nd.contrib, f"multi_{mp}adamw_update")
        return function(*lists, arrays[-1].asscalar(), **attrs, out=lists[0])

    def multi_lamb(arrays, attrs):
        del attrs["num_tensors"]
        lists = [arrays[i::size] for i in range(size)]
        function = getattr(nd.contrib, f"multi_{mp}lamb_update")
        return function(*lists, attrs.pop("step_count"), attrs.pop("learning_rates"), **attrs)

    check(f"_{mp}adamw_update", adamw)
    check(f"_{mp}adamw_update", adamw_of_symbols)
    check(f"_multi_{mp}adamw_update", multi_adamw)
    check(f"_multi_{mp}lamb_update", multi_lamb)


def test_lists_of_unequal_length_are_refused():
    one = [nd.ones(1)]
    with pytest.raises(ValueError, match=r"equally long and not empty, got \[2, 1, 1, 1\]"):
        nd.contrib.multi_lamb_update(one * 2, one, one, one, [1], [1], [0])


RUN_IN_PLACE = """
import json
for row, (op, attrs, count) in enumerate(json.loads(str(table))):
    arrays = to_arrays(mx, [globals()[f"x_{row}_{i}"] for i in range(count)])
    if "phase1" in op:
        arrays[0] = find_operator(mx.nd, op)(*arrays, **attrs)
    else:
        update_in_place(mx, op, attrs, arrays)
    out.update({f"{row}_{i}": x for i, x in enumerate(arrays)})
"""


@pytest.mark.peers
def test_the_forms_that_the_table_cannot_compare_match_mxnet():
    cases = [case for case in varied_cases(4) if "_update" in case.op and case.unlike_mxnet]
    cases = [case for case in cases if "sparse" not in case.op]  # test_sparse_training.py has it.
    inputs = [case.draw("float16" if "mp_" in case.op else "float32") for case in cases]
    for case, own in zip(cases, inputs, strict=True):
        if case.op == "_multi_mp_lamb_update":  # MXNet takes the norm of the narrow weight.
            own[4::5] = [weight.astype(np.float32) for weight in own[::5]]
    table = [(x.op, {k: str(v) for k, v in x.attrs.items()}, len(x.inputs)) for x in cases]
    arrays = {f"x_{row}_{i}": x for row, own in enumerate(inputs) for i, x in enumerate(own)}
    snippet = "".join(map(inspect.getsource, [operator_calls, update_in_place])) + RUN_IN_PLACE
    expected = run_in_peer("mxnet", snippet, table=json.dumps(table), **arrays)

    differing = {("_adamw_update", 1), ("mp_lamb_update_phase2", 4), ("mp_nag_mom_update", 2)}
    for row, case in enumerate(cases):
        arrays = to_arrays(mx, inputs[row])
        if "phase1" in case.op:
            arrays[0] = find_operator(nd, case.op)(*arrays, **case.attrs)
        else:
            update_in_place(mx, case.op, case.attrs, arrays)
        for i, actual in enumerate(to_numpy(arrays)):
            if (case.op, i) not in differing:
                tolerance = 2e-3 if "mp_" in case.op else 2e-5
                what = f"input {i} of {case}"
                assert_allclose(actual, expected[f"{row}_{i}"], tolerance, tolerance, err_msg=what)
