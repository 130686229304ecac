"""The sparse records of array files."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.c_models import library
from support.files import array_file, record, sparse_record
from support.peers import run_in_peer
from support.sparse import check, scattered

DENSE = np.float32([[0, 1, 0], [0, 0, 0], [2, 0, 3]])
DATA, INDPTR, COLUMNS = np.float32([1, 2, 3]), np.int64([0, 1, 1, 3]), np.int64([1, 0, 2])
CSR = sparse_record((3, 3), DATA, INDPTR, COLUMNS)
ROWS = sparse_record((3, 3), DENSE[::2], np.int64([0, 2]))


def test_reads_and_writes_the_described_layout(tmp_path):
    narrow = sparse_record((3, 3), DATA, np.int32(INDPTR), np.int32(COLUMNS))
    loaded = nd.load_frombuffer(array_file(narrow, record("V2", DENSE, 0), ROWS))
    for array, stype in zip(loaded, ["csr", "default", "row_sparse"], strict=True):
        check(array, stype, DENSE)
    nd.save(tmp_path / "a", {"c": loaded[0], "r": loaded[2]})
    assert (tmp_path / "a").read_bytes() == array_file(CSR, ROWS, names=[b"c", b"r"])


def test_a_file_cut_off_anywhere_is_refused():
    whole = array_file(CSR, ROWS)
    for length in range(1, len(whole)):
        with pytest.raises(mx.MXNetError, match="cut off"):
            nd.load_frombuffer(whole[:length])


@pytest.mark.parametrize(
    "content, message",
    [
        (sparse_record((3, 2), DATA, INDPTR, COLUMNS), "columns of row 2 .* below 2"),
        (sparse_record((2**40, 3), DATA, INDPTR, COLUMNS), "indptr must have one item more"),
        (sparse_record((3, 3, 1), DATA, INDPTR, COLUMNS), "must have two axes"),
        (sparse_record((3, -3), DATA, INDPTR, COLUMNS), "negative extent"),
        (sparse_record((3, 3), DATA, INDPTR, DATA), "must be integers"),
        (sparse_record((3, 3), DENSE, COLUMNS), "must ascend"),
        (sparse_record((), DATA, COLUMNS), "at least one axis"),
        (CSR[:12] + np.int64(2**50).tobytes() + CSR[20:], "cut off or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_explained(content, message):
    with pytest.raises(mx.MXNetError, match=f"array 1 of 1.*{message}"):
        nd.load_frombuffer(array_file(content))


def test_the_c_predictor_makes_sparse_weights_dense():
    net = mx.sym.dot(mx.sym.dot(mx.sym.var("data", stype="csr"), mx.sym.var("a")), mx.sym.var("b"))
    params = array_file(CSR, ROWS, names=[b"arg:a", b"arg:b"])
    with library().create(net.tojson().encode(), params, {"data": (3, 3)}) as predictor:
        predictor.forward(data=DENSE + 1)
        assert_array_equal(predictor.output(0), (DENSE + 1) @ DENSE @ DENSE)


@pytest.mark.peers
def test_files_pass_both_ways_with_mxnet(tmp_path, rng):
    x = scattered(rng, 7, 5)
    cases = [(stype, values) for stype in ("csr", "row_sparse") for values in (x, 0 * x)]
    nd.save(tmp_path / "ours", [nd.array(values).tostype(stype) for stype, values in cases])
    code = """
        ours = mx.nd.load(f"{folder}/ours")
        for i, array in enumerate(ours):
            array.check_format()
            out[f"{array.stype}{i}"] = array
        theirs = [mx.nd.array(a.asnumpy() * 2).tostype(a.stype) for a in ours]
        theirs += [mx.nd.sparse.zeros(stype, (7, 5)) for stype in ("csr", "row_sparse")]
        mx.nd.save(f"{folder}/theirs", theirs)
    """
    read = run_in_peer("mxnet", code, folder=str(tmp_path))
    for i, (stype, values) in enumerate(cases):
        assert_array_equal(read[f"{stype}{i}"], values)
    for array, (stype, values) in zip(
        nd.load(tmp_path / "theirs"), cases + cases[1::2], strict=True
    ):
        check(array, stype, 2 * values)
