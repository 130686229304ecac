"""CSVIter and LibSVMIter."""

import gzip
import os

import numpy as np
import pytest
import scipy.sparse

import plait as mx
from support.child import run_child
from support.iterators import assert_resumes_anywhere
from support.peers import run_in_peer

TABLE = np.float32([[1, 2.5, -3], [0.25, 1000, 6], [7, 0, 1.125]])
CSV = "1,2.5,-3\n0.25,1000,6\n7,0,1.125\n"
LIBSVM = "1 0:1 1:2.5 2:-3\n-1 0:0.25 1:1000 2:6\n2 0:7 2:1.125\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def csv(path, shape=3, batch_size=1, **arguments):
    return mx.io.CSVIter(data_csv=path, data_shape=shape, batch_size=batch_size, **arguments)


def libsvm(path, shape=3, batch_size=1, **arguments):
    return mx.io.LibSVMIter(data_libsvm=path, data_shape=shape, batch_size=batch_size, **arguments)


def read(batches):
    """The data and labels of an epoch, without filler."""
    pairs = [
        [x[0].asnumpy()[: batches.batch_size - batch.pad] for x in (batch.data, batch.label)]
        for batch in batches
    ]
    return [np.concatenate(arrays) for arrays in zip(*pairs, strict=True)]


def numbered(kind, write, count, **arguments):
    """An iterator whose example i has i as its one value and as its label."""
    if kind is csv:
        path = write("".join(f"{i}\n" for i in range(count)))
        return csv(path, 1, label_csv=path, **arguments)
    return libsvm(write("".join(f"{i} 0:{i}\n" for i in range(count))), 1, **arguments)


AS_SAVED = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "CR CRLF": lambda text: text.replace("\n", "\r\r\n"),
    "no final newline": str.rstrip,
    "DOS's end": lambda text: text + "\x1a",
    "mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: ("名前\r\n" + text).encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank lines": lambda text: "\n \t\n" + text.replace("\n", "\n\n"),
    "header": lambda text: "label,1x1,1x2\n" + text,
    "Latin-1": lambda text: ("größe,été,c\n" + text).encode("latin-1"),
    "titles": lambda text: "Sales 2024\n\nExported on March 3, 2024\n<a>,<b>,<c>\n" + text,
    "comments": lambda text: "# 1,2,3\n" + text.replace("\n", "\n# 4\n"),
    "semicolons": lambda text: text.replace(",", ";").replace(" ", ";"),
    "tabs": lambda text: text.replace(",", "\t").replace(" ", "\t"),
    "padding": lambda text: " " + text.replace(",", " ,\t").replace("\n", "  \n  "),
    "exponents": lambda text: text.replace("1000", "+1E+3").replace("0.25", ".025e1"),
}
CSV_AS_SAVED = AS_SAVED | {
    "spaces": lambda text: text.replace(",", "  "),
    "bars": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted decimal commas": lambda _: '1,"2,5",-3\n"0,25",1000,6\n7,0,"1,125"\n',
    "quoted header": lambda text: '"size, in\nmetres","b","c"\n' + text,
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "empty rows": lambda text: "Title,,\n,,\n" + text + ",,\n",
}
LIBSVM_AS_SAVED = AS_SAVED | {
    "queries": lambda text: text.replace(" 0:", " qid:12 0:"),
    "remarks": lambda text: text.replace("\n", "#docid = 7 1:2\n"),
    "plus": lambda text: "+" + text,
    "any order": lambda text: text.replace("0:1 1:2.5 2:-3", "2:-3 0:1 1:2.5"),
}


@pytest.mark.parametrize("change", CSV_AS_SAVED)
def test_csv_as_people_save_it(change, write):
    data, labels = read(csv(write(CSV_AS_SAVED[change](CSV))))
    np.testing.assert_array_equal(data, TABLE, strict=True)
    np.testing.assert_array_equal(labels, np.zeros(3, np.float32), strict=True)


@pytest.mark.parametrize("change", LIBSVM_AS_SAVED)
def test_libsvm_as_people_save_it(change, write):
    (batch,) = libsvm(write(LIBSVM_AS_SAVED[change](LIBSVM)), batch_size=3)
    assert batch.data[0].stype == "csr"
    batch.data[0].check_format()
    np.testing.assert_array_equal(batch.data[0].asnumpy(), TABLE, strict=True)
    assert batch.label[0].asnumpy().tolist() == [1, -1, 2]


def test_one_number_anywhere_shows_that_commas_are_decimal(write):
    data, _ = read(csv(write("1,250;2\n" + "3;4\n" * 100_000 + "0,5;6\n"), 2, 50_001))
    assert data[[0, -1]].tolist() == [[1.25, 2], [0.5, 6]]


def test_a_column_of_labels_has_decimal_commas_only_beside_such_data(write):
    labels = write("1,5\n2\n", "labels")
    assert read(csv(write("1;2\n3;4\n"), 2, label_csv=labels))[1].tolist() == [1.5, 2]
    with pytest.raises(mx.MXNetError, match=r"line 1: it has 2 fields, but label_shape \(1,\)"):
        csv(write("1,2\n3,4\n"), 2, label_csv=labels)


DAMAGED = [  # iterator, content, dtype, the message after the file's name
    (csv, CSV + "1,2\n", None, r"line 4: it has 2 fields, but data_shape \(3,\) takes 3"),
    (csv, "a,b,c\r\n\r\n1,2,3,4\r\n", None, "line 3: it has 4 fields"),
    (csv, "1,2,3\r1,,3\r", None, "line 2: field 2 is empty"),
    (csv, "1\t2\t3\n\t2\t3\n", None, "line 2: field 1 is empty"),
    (csv, "1,2,\n" + CSV, None, "line 1: field 3 is empty"),
    (csv, "x,1,2\n" + CSV, None, "line 1: it has numbers, but field 1 is 'x'"),
    (csv, "x 1 2\n1 2 3\n", None, "line 1: it has numbers, but field 1 is 'x'"),
    (csv, "a,b,kind\n1,2,cat\n3,4,dog\n", None, "line 2: it has numbers, but field 3 is 'cat'"),
    (csv, "NA,N/A,null\n" + CSV, None, "line 1: field 1, 'NA', is not a number"),
    (csv, "#REF!,#N/A,#DIV/0!\n" + CSV, None, "line 1: field 1, '#REF!', is not a number"),
    (csv, "1x,\u22122,$3\n" + CSV, None, "line 1: field 1, '1x', is not a number"),
    (csv, CSV + "#N/A,1,2\n", None, "line 4: field 1, '#N/A', is not a number"),
    (csv, CSV + "a,b,c\n", None, "line 4: field 1, 'a', is not a number"),
    (csv, CSV + '1,"2,3\n', None, "line 4: field 2, '\"2,3', is not a number"),
    (csv, CSV + "1,2,3e\n", None, "line 4: field 3, '3e', is not a number"),
    (csv, CSV * 3 + "1,2,\0\0", None, r"line 10: field 3, '\?\?', is not a number"),
    (csv, CSV + "1;2;3\n", None, "line 4: field 1, '1;2;3', is not a number"),
    (csv, "1;2;3\n1,234;5;6\n", None, "line 2: .* decimal comma or a thousands separator"),
    (csv, "1,5;2;3\n1.234;5;6\n", None, "line 2: .* the file has decimal commas"),
    (csv, '1.5,2,3\n"1,234",5,6\n', None, "line 2: field 1, '1,234', .* thousands separator"),
    (csv, "1.5;2;3\n1,5;5;6\n", None, "line 2: .* the file has decimal points"),
    (csv, "1,2,1e39\n", None, "line 1: field 3, '1e39', is out of the range of float32"),
    (csv, "1,2,1e400\n", "float64", "line 1: .* out of the range of float64"),
    (csv, "1,2,70000\n", "float16", "line 1: .* out of the range of float16"),
    (csv, "1,2,-1\n", "uint8", "line 1: .* out of the range of uint8"),
    (csv, f"1,2,{2**31}\n", "int32", "line 1: .* out of the range of int32"),
    (csv, f"1,2,{2**63}\n", "int64", "line 1: .* out of the range of int64"),
    (csv, f"1,2,{2**53 + 1}.0\n", "int64", "line 1: .* too large to be exact"),
    (csv, CSV, "int32", "line 1: field 2, '2.5', is not a whole number"),
    (csv, "1,2,nan\n", "int32", "line 1: field 3, 'nan', is not a whole number"),
    (csv, "", None, "has no rows of numbers"),
    (csv, "a,b,c\n", None, "has no rows of numbers"),
    (csv, gzip.compress(CSV.encode(), mtime=0), None, "is not a table: it is a gzip archive"),
    (csv, CSV.encode("utf-16-le"), None, "is not text in UTF-8"),
    (csv, CSV.encode("utf-32"), None, "is not text in UTF-8"),
    (csv, CSV.encode("utf-16")[:-1], None, "is UTF-16 that ends within a character"),
    (libsvm, LIBSVM + "1 3:1\n", None, "line 4: the index of '3:1' .* 0 to 2. .* counts from 1"),
    (libsvm, "1 -1:1\n", None, "line 1: the index of '-1:1' is out of range"),
    (libsvm, f"1 {2**64}:1\n", None, "line 1: the index .* is out of range"),
    (libsvm, "1 2:1 0:1 2:5\n", None, "line 1: index 2 comes twice"),
    (libsvm, "1 0:1 0:1\n", None, "line 1: index 0 comes twice"),
    (libsvm, "1 0:1 2", None, "line 1: '2' is not of the form index:value"),
    (libsvm, "1 1.5:1", None, "line 1: '1.5:1' is not of the form index:value"),
    (libsvm, "1 0:1 2:", None, "line 1: the value of '2:' is not a number"),
    (libsvm, "1 0:1,5", None, "line 1: the value of '0:1,5' is not a number"),
    (libsvm, "1 0:1e39", None, "line 1: the value .* out of the range of float32"),
    (libsvm, "0:1 1:2\n", None, "line 1: the label, '0:1', is not a number"),
    (libsvm, "cat 0:1\n" + LIBSVM, None, "line 1: the label, 'cat', is not a number"),
    (libsvm, "1,2 0:1\n", None, "line 1: the label, '1,2', is not a number"),
]


@pytest.mark.parametrize("kind, content, dtype, message", DAMAGED, ids=range(len(DAMAGED)))
def test_damage_is_named(kind, content, dtype, message, write):
    with pytest.raises(mx.MXNetError, match=f"/data',? {message}"):
        list(kind(write(content), dtype=dtype))


def test_a_fault_comes_with_its_own_batch_and_stays(write):
    batches = csv(write("1\r\n" * 200_000 + "x\r\n2\r\n"), 1, 50_000)
    assert [batches.next().data[0].sum().asscalar() for _ in range(4)] == [50_000] * 4
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match="line 200001: "):
            batches.next()


def test_files_of_different_lengths_are_refused(write):
    with pytest.raises(mx.MXNetError, match=r"data', line 3: .* 3 rows, but '.*labels' has 2"):
        csv(write(CSV), label_csv=write("1\n\n3\n", "labels"))
    with pytest.raises(mx.MXNetError, match=r"labels', line 4: .* 6 rows, but '.*data' has 3"):
        libsvm(write(LIBSVM), label_libsvm=write(LIBSVM * 2, "labels"), label_shape=3)


@pytest.mark.parametrize("new", ["1\n" * 1000, "11\n" * 300_000])
def test_a_file_that_changes_is_refused(new, write):
    batches = csv(write("1\n" * 300_000), 1, 100_000)
    write(new)
    with pytest.raises(mx.MXNetError, match="data' has changed since it was opened"):
        list(batches)


def test_what_cannot_be_read_twice_or_at_all_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(mx.MXNetError, match="pipe': it is a pipe or a device"):
        csv(tmp_path / "pipe")
    with pytest.raises(mx.MXNetError, match="absent': No such file"):
        libsvm(tmp_path / "absent")


@pytest.mark.parametrize(
    "kind, arguments, message",
    [
        (csv, {"batch_size": 0}, "batch_size must be an integer of at least 1, got 0"),
        (csv, {"shape": (3, 0)}, "each extent of data_shape"),
        (csv, {"dtype": "bool"}, "the dtype must be .* got bool"),
        (csv, {"num_parts": 2, "part_index": 2}, "part_index must be below num_parts"),
        (csv, {"num_parts": 4}, "3 rows, too few for 4 parts"),
        (libsvm, {"shape": (1, 3)}, "data_shape must have one axis"),
        (libsvm, {"label_shape": 3}, "go together"),
    ],
)
def test_bad_arguments(kind, arguments, message, write):
    with pytest.raises((ValueError, mx.MXNetError), match=message):
        kind(write(CSV), **arguments)


def test_an_argument_that_mxnet_would_ignore_gets_a_warning(write):
    with pytest.warns(UserWarning, match="CSVIter has no use for shuffle"):
        csv(write(CSV), shuffle=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numbers_round_as_pythons_do(dtype, write, rng):
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-12, 12, 3000)
    texts = [f"{x:.{i % 19}{'feg'[i % 3]}}" for i, x in enumerate(values)]
    texts += ["-0.0", "5.", "1e-400", "-inf", "NaN", "Infinity", "9" * 15, "9" * 16, "1" * 30]
    data, _ = read(csv(write(",".join(texts)), len(texts), dtype=dtype))
    assert data.tobytes() == np.array([float(text) for text in texts], dtype).tobytes()


def test_integers_are_exact(write):
    batches = csv(write(f"{2**63 - 1},{-(2**63)},+{2**53 + 1},3.0,1e3"), 5, dtype=np.int64)
    assert batches.provide_data[0].dtype == batches.provide_label[0].dtype == np.int64
    assert read(batches)[0].tolist() == [[2**63 - 1, -(2**63), 2**53 + 1, 3, 1000]]


def test_rows_longer_than_a_block_fill_their_shapes(tmp_path, rng):
    data, labels = rng.normal(size=(5, 3, 5000)), rng.normal(size=(5, 2))
    header = ",".join(f"a_long_name_of_column_{i}" for i in range(15_000))
    np.savetxt(tmp_path / "x", data.reshape(5, -1), delimiter=",", header=header, comments="")
    np.savetxt(tmp_path / "y", labels)
    named = {"label_shape": (2,), "data_name": "x", "label_name": "y", "dtype": "float64"}
    batches = csv(tmp_path / "x", (3, 5000), 2, label_csv=tmp_path / "y", **named)
    assert batches.provide_data + batches.provide_label == [("x", (2, 3, 5000)), ("y", (2, 2))]
    for actual, expected in zip(read(batches), (data, labels), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_sparse_data_and_labels_match_scipy(write):
    def save(matrix, name):
        rows = (zip(row.indices, row.data.tolist(), strict=True) for row in matrix)
        return write("\n".join("0 " + " ".join(f"{i}:{x}" for i, x in row) for row in rows), name)

    data, labels = (scipy.sparse.random(700, n, 0.05, "csr", np.float32, 0) for n in (800, 4))
    batches = libsvm(save(data, "x"), 800, 3, label_libsvm=save(labels, "y"), label_shape=(4,))
    for actual, expected in zip(read(batches), (data, labels), strict=True):
        np.testing.assert_array_equal(actual, expected.toarray())
    assert batches.getlabel().stype == "csr"


def test_a_directory_reads_as_its_files_in_order(write, tmp_path, monkeypatch):
    for name, content in {"b": "x;y\n3,5;4", "a": "1,2", "c": "", ".d": "\0", "_e": "\0"}.items():
        write(content, name)
    monkeypatch.chdir(tmp_path)
    batches = csv(".", 2)
    monkeypatch.chdir("/")
    assert read(batches)[0].tolist() == [[1, 2], [3.5, 4]]


EPOCHS = [  # batch_size, round_batch, the rows and pad of each batch in successive epochs of 5 rows
    (
        3,
        True,
        [[([0, 1, 2], 0), ([3, 4, 0], 1)], [([1, 2, 3], 0), ([4, 0, 1], 2)], [([2, 3, 4], 0)]],
    ),
    (3, False, [[([0, 1, 2], 0), ([3, 4, 0], 1)]] * 2),
    (5, True, [[([0, 1, 2, 3, 4], 0)]] * 2),
    (11, False, [[([0, 1, 2, 3, 4] * 2 + [0], 6)]] * 2),
]


@pytest.mark.parametrize("kind", [csv, libsvm])
@pytest.mark.parametrize("batch_size, round_batch, expected", EPOCHS)
def test_last_batch(kind, batch_size, round_batch, expected, write):
    batches = numbered(kind, write, 5, batch_size=batch_size, round_batch=round_batch)
    for epoch in expected:
        for rows, pad in epoch:
            assert batches.iter_next()
            assert batches.getdata().asnumpy().ravel().tolist() == rows
            assert batches.getlabel().asnumpy().tolist() == batches.getindex().tolist() == rows
            assert batches.getpad() == pad
        assert not batches.iter_next()
        batches.reset()
    batches.reset()  # One before the end of an epoch goes back to the first row.
    assert batches.next().index[0] == 0


@pytest.mark.parametrize("kind", [csv, libsvm])
def test_parts_share_the_rows_evenly(kind, write):
    parts = [
        read(numbered(kind, write, 11, batch_size=3, num_parts=3, part_index=i))[1].tolist()
        for i in range(3)
    ]
    assert parts == [[0, 1, 2], [3, 4, 5, 6], [7, 8, 9, 10]]


@pytest.mark.parametrize("round_batch", [False, True])
@pytest.mark.parametrize("kind, content", [(csv, CSV), (libsvm, LIBSVM)], ids=["csv", "libsvm"])
def test_resumes_anywhere(kind, content, round_batch, write):
    path = write(content)
    assert_resumes_anywhere(lambda: kind(path, batch_size=2, round_batch=round_batch), steps=8)
    with pytest.raises(ValueError, match="examples = 3, but this has 6"):
        kind(write(content * 2, "other")).set_state(kind(path).get_state())


def test_a_module_learns_from_a_libsvm_file(write, rng):
    features = rng.integers(20, size=200)
    batches = libsvm(write("".join(f"{i % 2} {i}:1\n" for i in features)), 20, 20)
    scores = mx.sym.dot(mx.sym.var("data", stype="csr"), mx.sym.var("weight", shape=(20, 2)))
    module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"))
    module.fit(batches, optimizer_params={"learning_rate": 2.0}, num_epoch=3)
    assert module.score(batches, "acc")[0][1] == 1


def test_memory_is_bounded_and_a_forked_child_reads_on(write):
    row = "0.5000000," * 49 + "0.5000000\n"
    small, large = str(write(row * 10_000, "small")), str(write(row * 100_000, "large"))
    script = f"""
        import re

        def peak_after(path):
            batches = mx.io.CSVIter(data_csv=path, data_shape=50, batch_size=500)
            batches.next()
            child = os.fork()
            total = sum(batch.data[0].sum().asscalar() for batch in batches)
            is_right = total == (os.path.getsize(path) // 10 - 25_000) / 2
            if child == 0:
                os._exit(not is_right)
            assert is_right and os.waitpid(child, 0)[1] == 0
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        small, large = peak_after({small!r}), peak_after({large!r})
        assert large - small < 10_000, (small, large)  # KiB, where the files differ by 45 MB.
    """
    run_child(script)


@pytest.mark.peers
def test_batches_match_mxnets(write, rng):
    table = rng.integers(-999, 999, (11, 6)) / 8
    paths = {
        "data": write("".join(",".join(map(str, row)) + "\n" for row in table)),
        "labels": write("".join(f"{i}\n" for i in range(11)), "labels"),
        "sparse": write("".join(f"{a} 1:{b} 4:{c}\n" for a, b, c in table[:, :3]), "sparse"),
    }
    snippet = """
iterators = [
    mx.io.CSVIter(data_csv=str(data), data_shape=(2, 3), label_csv=str(labels), batch_size=4),
    mx.io.CSVIter(data_csv=str(labels), data_shape=(1,), batch_size=3, dtype="int32"),
    mx.io.LibSVMIter(data_libsvm=str(sparse), data_shape=(5,), batch_size=4),
    mx.io.LibSVMIter(data_libsvm=str(sparse), data_shape=(6,), label_libsvm=str(sparse),
                     label_shape=(5,), batch_size=4),
]
for number, batches in enumerate(iterators):
    out[str(number)] = str(batches.provide_data + batches.provide_label)
    for epoch in range(3):
        for step, batch in enumerate(batches):
            arrays = batch.data[0].asnumpy(), batch.label[0].asnumpy(), batch.pad, batch.index
            for part, array in enumerate(arrays):
                out[f"{number} {epoch} {step} {part}"] = array
        batches.reset()
mx.iterators = iterators  # MXNet may crash as it frees them.
"""
    inputs = {name: str(path) for name, path in paths.items()}
    theirs, ours = run_in_peer("mxnet", snippet, **inputs), {}
    exec(snippet.partition("mx.iterators")[0], {"mx": mx, "out": ours, **inputs})
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        np.testing.assert_array_equal(value, theirs[name], name, strict=True)
