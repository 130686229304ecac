"""Sparse arrays: making, converting, writing and arithmetic."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.child import run_child
from support.peers import run_in_peer
from support.sparse import check, scattered

STYPES = pytest.mark.parametrize("stype", ["csr", "row_sparse"])
DENSE = np.float32([[0, 1, 0], [0, 0, 0], [2, 0, 3], [0, 0, 0]])
csr_matrix, row_sparse_array = nd.sparse.csr_matrix, nd.sparse.row_sparse_array


@pytest.mark.parametrize(
    "source",
    [
        ([1, 2, 3], [1, 0, 2], [0, 1, 1, 3, 3]),
        (nd.array([1, 2, 3]), nd.array([1, 0, 2]), np.int32([0, 1, 1, 3, 3])),
        ([3, 1, 0.5, 1.5], ([2, 0, 2, 2], [2, 1, 0, 0])),
        DENSE.tolist(),
        nd.array(DENSE),
        nd.array(DENSE).tostype("csr"),
        nd.array(DENSE).tostype("row_sparse"),
        scipy.sparse.csc_matrix(DENSE),
        scipy.sparse.csr_array((np.float32([1, 3, 1, 1]), [1, 2, 0, 0], [0, 1, 1, 4, 4])),
    ],
)
def test_every_source_of_a_csr_matrix(source):
    x = csr_matrix(source, shape=(4, 3))
    check(x, "csr", DENSE)
    assert isinstance(x, nd.sparse.CSRNDArray | nd.NDArray)
    assert_array_equal(x.data.asnumpy(), np.float32([1, 2, 3]), strict=True)
    assert_array_equal(x.indices.asnumpy(), np.int64([1, 0, 2]), strict=True)
    assert_array_equal(x.indptr.asnumpy(), np.int64([0, 1, 1, 3, 3]), strict=True)
    assert (x.asscipy() != scipy.sparse.csr_matrix(DENSE)).nnz == 0


@pytest.mark.parametrize(
    "source", [(DENSE[::2], [0, 2]), DENSE.tolist(), nd.array(DENSE).tostype("row_sparse")]
)
def test_every_source_of_a_row_sparse_array(source):
    check(row_sparse_array(source, shape=(4, 3)), "row_sparse", DENSE, rows=[0, 2])


def test_the_shape_and_dtype_follow_the_source():
    made = [
        csr_matrix((np.int32([7]), [4], [0, 0, 1])),
        csr_matrix(([7], ([1], [2]))),
        row_sparse_array((np.ones((1, 2)), [3])),
        nd.array(scipy.sparse.eye(2)),
        nd.sparse.array(scipy.sparse.eye(2), dtype="float16"),
        csr_matrix((2, 6)),
        row_sparse_array((2, 3, 4), dtype="int8"),
    ]
    assert [x.shape for x in made] == [(2, 5), (2, 3), (4, 2), (2, 2), (2, 2), (2, 6), (2, 3, 4)]
    assert " ".join(np.dtype(x.dtype).str[1:] for x in made) == "i4 f4 f8 f8 f2 f4 i1"


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: csr_matrix(([1], [0, 1], [0, 2])), "data and indices must have one shape"),
        (lambda: csr_matrix(([1], [0], [0, 1]), (2, 1)), "one item more than the 2 row"),
        (lambda: csr_matrix(([1], [0], [1, 1])), "must go from 0 to the 1 entries"),
        (lambda: csr_matrix(([1, 1], [0, 1], [0, 2, 1, 2])), "row 1 goes from 2 to 1"),
        (lambda: csr_matrix(([1, 1], [0, 1], [0, 9, 2])), "row 0 goes from 0 to 9"),
        (lambda: csr_matrix(([1], [3], [0, 0, 1]), (2, 3)), "columns of row 1 .* below 3, got 3"),
        (lambda: csr_matrix(([1, 1], [1, 1], [0, 2])), "row 0 must ascend, but 1 follows 1"),
        (lambda: csr_matrix(([1], [0.5], [0, 1])), "indices must hold whole numbers"),
        (lambda: csr_matrix(([1], [[0]], [0, 1])), "indices must be a vector"),
        (lambda: csr_matrix(([1], ([0], [-1])), (2, 2)), "column -1 is out of range"),
        (lambda: csr_matrix(([1], ([0, 1], [0]))), "must have one shape"),
        (lambda: row_sparse_array(([[1], [2]], [1, 0])), "must ascend, but 0 follows 1"),
        (lambda: row_sparse_array(([[1]], [-1]), (2, 1)), "at least 0 and below 2, got -1"),
        (lambda: row_sparse_array(([[1]], [0]), (2, 3)), r"data must have shape \(1, 3\)"),
        (lambda: nd.ones(3).tostype("csr"), r"cannot have shape \(3,\)"),
        (lambda: nd.zeros((2, -1), stype="row_sparse"), "cannot have shape"),
        (lambda: nd.ones(3).tostype("coo"), "must be one of default, row_sparse, csr"),
        (lambda: csr_matrix(DENSE).reshape(-1), "has no views"),
        (lambda: csr_matrix(DENSE).copyto(csr_matrix((3, 4))), "cannot copy"),
        (lambda: csr_matrix(DENSE) + csr_matrix((3, 4)), r"\[broadcast_add\]"),
        (lambda: nd.dot(csr_matrix(DENSE), nd.ones((4, 2))), "inner dimensions must match"),
        (lambda: row_sparse_array(DENSE).retain(nd.array([4])), "index 4 is out of range"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make()


def test_wrong_kinds_of_argument():
    with pytest.raises(ValueError, match=r"has shape \(4, 3\), but shape is \(3, 4\)"):
        csr_matrix(DENSE, (3, 4))
    with pytest.raises(ValueError, match="must be sparse"):
        nd.sparse.array(DENSE)
    with pytest.raises(TypeError, match=r"CSRNDArray cannot be used here.*tostype"):
        csr_matrix(DENSE).to_dlpack_for_read()


@STYPES
@pytest.mark.parametrize("shape", [(7, 5), (0, 3), (3, 0)])
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "bool"])
def test_casts_keep_every_value(stype, shape, dtype, rng):
    x = scattered(rng, *shape).astype(dtype)
    sparse = nd.cast_storage(nd.array(x, dtype=dtype), stype)
    for target in ("default", "csr", "row_sparse"):
        assert sparse.tostype(target).stype == target
        assert_array_equal(sparse.tostype(target).asnumpy(), x, strict=True)
    assert len(sparse.indices) == np.count_nonzero(x if stype == "csr" else x.any(1))


@STYPES
def test_copies_are_independent(stype):
    x = nd.array(DENSE).tostype(stype)
    copies = [x.copy(), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), nd.array(x), x.detach()]
    copies += [
        x.astype("int32"),
        x.as_in_context(mx.cpu(1)),
        x.copyto(nd.zeros((4, 3), stype=stype)),
    ]
    x.data[:] = 9
    x *= 2
    for each in copies:
        check(each, stype, DENSE)
    assert (copies[5].dtype, copies[6].data.context) == (np.int32, mx.cpu(1))
    check(x, stype, 2 * DENSE)
    assert repr(x) == f"\n<{type(x).__name__} 4x3 @cpu(0)>"


@pytest.mark.parametrize("kind", ["default", "csr", "row_sparse", "table"])
def test_every_way_to_write(kind, rng):
    stype = kind.replace("table", "row_sparse")
    x = nd.zeros((7, 5), stype=stype)
    if kind == "table":
        mx.sym.var("x").bind(mx.cpu(), [x])
    for source in (nd.array, np.asarray, scipy.sparse.coo_matrix, csr_matrix, row_sparse_array) * 2:
        value = scattered(rng, 7, 5, density=0.1)
        x[:] = source(value)
        check(x, stype, value)
    x[1, 2] = value[1, 2] = 7
    x += row_sparse_array(value)
    x -= csr_matrix(value) * 0.5
    check(x, stype, 1.5 * value)
    assert nd.exp(nd.zeros((7, 5)), out=x) is x
    check(x, stype, np.ones((7, 5)))
    x[:] = 0
    check(x, stype, np.zeros((7, 5)), rows=[])


# In terms of sparse x and y and a dense d. NumPy evaluates the same text, unless another is given.
EXPRESSIONS = {
    "x + y": "same",
    "x - y": "same",
    "x * y": "same",
    "x * d": "same",
    "x * 2": "same",
    "3 * x / 4": "same",
    "-abs(x)": "same",
    "x > 1": "same",
    "x != 0": "same",
    "x.clip(-1, 2)": "same",
    "nd.tanh(x) | np.tanh(x)": "same",
    "nd.zeros_like(x) | 0 * x": "same",
    "x + 1": "default",
    "1 - x": "default",
    "x + d": "default",
    "d - x": "default",
    "x ** 2": "default",
    "x == 0": "default",
    "x.T": "default",
    "nd.exp(x) | np.exp(x)": "default",
    "x.sum() | [x.sum()]": "default",
    "x.sum(axis=0)": "default",
    "x.sum(axis=1)": "default",
    "x.norm() | [np.linalg.norm(x)]": "default",
    "nd.dot(x, d.T) | x @ d.T": "default",
    "x * d[2:3]": "csr",
    "x * d[:, 1:2]": "csr",
    "nd.concat(x, y, dim=0) | np.concatenate([x, y])": "csr",
    "nd.take(x, nd.array([5, 0, 9])) | x[[5, 0, 6]]": "csr",
    "x.slice(2, 6) | x[2:6]": "csr",
    "x.slice((2, 1), (6, 4)) | x[2:6, 1:4]": "csr",
}


def stays(expression, stype):
    return stype if EXPRESSIONS[expression] in ("same", stype) else "default"


@STYPES
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_arithmetic(expression, stype, rng):
    x, y, d = scattered(rng, 7, 5), scattered(rng, 7, 5)[::-1], rng.normal(size=(7, 5))
    y[0] = 0
    for x in (x, 0 * x):  # noqa: B020
        ours = {"x": nd.array(x).tostype(stype), "y": nd.array(y).tostype(stype), "d": nd.array(d)}
        texts = expression.split(" | ")
        expected = eval(texts[-1], {"np": np, "x": x, "y": y, "d": d})
        check(eval(texts[0], {"nd": nd, **ours}), stays(expression, stype), expected)


@pytest.mark.peers
def test_results_have_mxnets_storage_types():
    cases = [(text, stype) for text in EXPRESSIONS for stype in ("csr", "row_sparse")]
    code = """
        nd, d = mx.nd, mx.nd.ones((7, 5))
        for i, (text, stype) in enumerate(cases.tolist()):
            x = y = d.tostype(stype)
            out[str(i)] = eval(text.split(" | ")[0].replace("abs(x)", "x.abs()")).stype
    """
    theirs = run_in_peer("mxnet", code, cases=cases)
    assert {case: stays(*case) for case in cases} == {
        case: str(theirs[str(i)]) for i, case in enumerate(cases)
    }


@pytest.mark.parametrize("key", np.s_[2, -1, 2:5, :-2, 5:99, 4:2, ::2, ::-1], ids=str)
def test_rows_of_a_csr_matrix(key, rng):
    x = scattered(rng, 7, 5)
    check(csr_matrix(x)[key], "csr", x[[key] if isinstance(key, int) else key])


def test_other_subscripts_give_dense_copies():
    check(csr_matrix(DENSE)[2:, 1], "default", DENSE[2:, 1])
    check(row_sparse_array(DENSE)[2], "default", DENSE[2])
    with pytest.raises(IndexError, match="4"):
        csr_matrix(DENSE)[4]


def test_retain_stores_just_the_rows_that_are_named():
    kept = nd.sparse.retain(row_sparse_array(DENSE), nd.array([3, 2, 1, 2]))
    check(kept, "row_sparse", DENSE * [[0], [1], [1], [1]], rows=[1, 2, 3])


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("stypes", ["csr default", "default csr", "csr row_sparse", "csr csr"])
def test_dot(transpose_a, transpose_b, stypes, rng):
    a, b = scattered(rng, 6, 40, density=0.1), scattered(rng, 40, 70)
    operands = a.T if transpose_a else a, b.T if transpose_b else b
    lhs, rhs = (nd.array(x).tostype(t) for x, t in zip(operands, stypes.split(), strict=True))
    by_rows = transpose_a and lhs.stype == "csr"
    product = nd.sparse.dot(lhs, rhs, transpose_a, transpose_b)
    check(product, "row_sparse" if by_rows else "default", a @ b, rows=np.nonzero(a)[0])
    for stype in ("default", "csr"):
        check(nd.dot(lhs, rhs, transpose_a, transpose_b, forward_stype=stype), stype, a @ b)


def test_a_matrix_that_no_memory_could_hold_dense():
    size = 2**20
    x = csr_matrix(([2, 3], ([5, size - 1], [size - 1, 7])), (size, size))
    doubled = (x + x).sqrt() * x
    assert_array_equal(doubled[5:].indices.asnumpy(), [size - 1, 7])
    assert nd.dot(doubled, nd.ones((size, 1)))[5].asscalar() == 4
    assert_array_equal(nd.dot(x, nd.ones((size, 1)), True).data.asnumpy(), [[3], [2]])


def test_an_iterator_cuts_csr_batches(rng):
    x = scattered(rng, 7, 5)
    batches = mx.io.NDArrayIter(scipy.sparse.csr_matrix(x), np.arange(7), 3, shuffle=True)
    seen = []
    for batch in batches:
        seen += batch.label[0].asnumpy().astype(int).tolist()
        check(batch.data[0], "csr", x[seen[-3:]])
    assert sorted(seen[:7]) == list(range(7))


def test_scipy_is_optional():
    run_child(
        """
        import sys
        assert "scipy" not in sys.modules
        sys.modules["scipy"] = None
        assert mx.nd.sparse.csr_matrix(([1, 2], ([0, 0], [1, 1]))).asnumpy().tolist() == [[0, 3]]
        """
    )


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_getnnz_counts_stored_zeros_too(axis):
    source = scipy.sparse.csr_matrix((np.float32([1, 0, 3]), [1, 0, 1], [0, 1, 1, 3]), (3, 4))
    x = csr_matrix(source)
    graph = mx.sym.contrib.getnnz(mx.sym.var("x"), axis=axis)
    for counts in nd.contrib.getnnz(x, axis=axis), graph.eval(x=x)[0]:
        assert counts.dtype == np.int64
        assert_array_equal(counts.asnumpy(), np.atleast_1d(source.getnnz(axis)))


def test_sparse_embedding_and_square_sum_read_a_row_sparse_table():
    table = nd.array(DENSE).tostype("row_sparse")
    check(nd.contrib.SparseEmbedding(nd.array([2, 1]), table, 4, 3), "default", DENSE[[2, 1]])
    check(nd._internal._square_sum(table, axis=1), "default", [1, 0, 13, 0])
