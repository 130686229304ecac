"""What the table cannot show of gathers and scatters: bad indices, other dtypes and inference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.operator_calls import call_imperative, call_symbolic
from support.peers import run_in_peer

TABLE = np.arange(12, dtype="float32").reshape(3, 4)
ONES = np.ones((1, 4), "float32")
WILD = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.9], "float32")


def call(op, *inputs, **attrs):
    return call_imperative(mx, op, attrs, [np.asarray(x) for x in inputs]).outputs[0]


def test_wild_indices_are_clipped_or_wrapped():
    assert_array_equal(call("take", TABLE, WILD), TABLE[[0, 2, 0, 2, 0, 2]])
    extremes = [2**63 - 1, -(2**63)]
    assert_array_equal(call("take", TABLE, extremes, mode="wrap"), TABLE[[i % 3 for i in extremes]])


CHECKED = {
    "take": lambda i: call("take", TABLE, [i], mode="raise"),
    "gather_nd": lambda i: call("gather_nd", TABLE.T, [[0], [i]]),
    "scatter_nd": lambda i: call("scatter_nd", ONES, [[i]], shape=(3, 4)),
    "_scatter_set_nd": lambda i: call("_scatter_set_nd", TABLE, ONES, [[i]], shape=(3, 4)),
    "_contrib_index_copy": lambda i: call("_contrib_index_copy", TABLE, [i], ONES),
}


@pytest.mark.cpu
@pytest.mark.parametrize("op", CHECKED)
@pytest.mark.parametrize("index", [3, -4, 2**62])
def test_an_index_out_of_range_raises(op, index):
    with pytest.raises(mx.MXNetError, match=rf"\[{op}\].*index {index} is out of range"):
        CHECKED[op](index)
    with pytest.raises(mx.MXNetError):
        nd.waitall()


@pytest.mark.gpu
@pytest.mark.parametrize("index", [3, -4, 2**62])
def test_on_a_gpu_such_an_index_reads_zeros_and_writes_nothing(index):
    with mx.gpu():
        for op, run in CHECKED.items():
            result = run(index)
            assert_array_equal(result, TABLE if "set" in op or "copy" in op else 0 * result, op)


@pytest.mark.cpu
def test_the_last_of_repeated_indices_wins(rng):
    indices, rows = rng.integers(0, 40, 3000), rng.normal(size=(3000, 64))
    expected = np.zeros((40, 64))
    for index, row in zip(indices, rows, strict=True):
        expected[index] = row
    assert_array_equal(call("scatter_nd", rows, indices[None], shape=(40, 64)), expected)


@pytest.mark.cpu
def test_a_gather_too_large_for_the_cache(rng):
    table, indices = rng.integers(0, 256, (7, 1027), "uint8"), rng.integers(0, 7, 17_000)
    assert np.array_equal(call("take", table, indices), table[indices])


def test_a_float16_gradient_is_summed_in_float32():
    table, indices = np.zeros((2, 1), "float16"), np.zeros(4000, "int64")
    heads = [np.ones((4000, 1), "float16")]
    result = call_symbolic(mx, "take", {}, [table, indices], heads=heads)
    assert_array_equal(result.gradients[0], np.float16([[4000], [0]]), strict=True)


def test_embedding_infers_its_table():
    layer = mx.sym.Embedding(mx.sym.var("ids"), input_dim=9, output_dim=4, dtype="float16")
    assert layer.infer_shape(ids=(2, 5))[:2] == ([(2, 5), (9, 4)], [(2, 5, 4)])
    assert layer.infer_type(ids="int32")[:2] == ([np.int32, np.float16], [np.float16])


@pytest.mark.parametrize(
    "op, shapes, attrs, message",
    [
        ("slice", [(3, 4)], {"begin": (0,), "end": (1, 2)}, "equally long"),
        ("slice", [(3,)], {"begin": (0, 0), "end": (1, 2)}, "2 items, but the input has 1"),
        ("slice", [(3,)], {"begin": 0, "end": 1, "step": 0}, "no step may be 0"),
        ("slice", [(3,)], {"begin": "(1None,)", "end": 1}, "bad attribute begin"),
        ("_slice_assign", [(3, 4), (2, 3, 4)], {"begin": 0, "end": 3}, "does not broadcast"),
        ("slice_like", [(3, 4), (2, 5)], {}, "does not fit within"),
        ("slice_like", [(3, 4), (2,)], {"axes": 1}, "axis 1 is out of range"),
        ("take", [(0, 4), (2,)], {}, "no position to index"),
        ("pick", [(3, 0), (3,)], {}, "no position to index"),
        ("pick", [(3, 4), (4,)], {}, "'index' must have shape"),
        ("pick", [(3, 4), (3,)], {"axis": None}, "cannot be None"),
        ("gather_nd", [(3, 4), (3, 1)], {}, "by 3 coordinates"),
        ("scatter_nd", [(1,), (1, 1)], {"shape": (-1,)}, "negative extent"),
        ("_unravel_index", [(2,)], {"shape": (3, 0)}, "positive extents"),
        ("_ravel_multi_index", [(3, 2)], {"shape": (3, 4)}, "must have shape"),
    ],
)
def test_a_mistake_raises_at_the_call(op, shapes, attrs, message):
    with pytest.raises(mx.MXNetError, match=rf"\[{op}\].*{message}"):
        call(op, *map(np.ones, shapes), **attrs)


@pytest.mark.peers
def test_the_calls_that_mxnet_takes_in_one_form_alone():
    snippet = """
        x, rows = mx.nd.array(x), mx.nd.array([-1, 1, 7], dtype="int32")
        out["batch_take"] = mx.nd.batch_take(x, rows)
        x.attach_grad()
        with mx.autograd.record():
            y = mx.nd.Embedding(rows, x, 3, 4)
        y.backward(x)
        out["gradient"], x = x.grad, x.copy()
        values, places = mx.nd.array([-1, -2]), mx.nd.array([[0, 2], [3, 1]])
        out["set"] = mx.nd._internal._scatter_set_nd(x, values, places, shape=(3, 4), out=x)
    """
    theirs = run_in_peer("mxnet", snippet, x=TABLE)
    assert_array_equal(call("batch_take", TABLE, [-1, 1, 7]), theirs["batch_take"])
    sizes = {"input_dim": 3, "output_dim": 4}
    result = call_symbolic(mx, "Embedding", sizes, [np.int32([-1, 1, 7]), TABLE], heads=[TABLE])
    assert_array_equal(result.gradients[1], theirs["gradient"])
    ours = call("_scatter_set_nd", TABLE, np.float32([-1, -2]), [[0, 2], [3, 1]], shape=(3, 4))
    assert_array_equal(ours, theirs["set"])
