"""Checkpoints of every age give the same predictions, and a wrong file is named."""

import gzip
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait as mx
from support.child import run_child
from support.files import array_file, graph, node, record

STORED = {
    "arg:w": np.float32([[1, 2], [3, 4]]),
    "arg:gamma": np.float32([2, 3]),
    "arg:beta": np.float32([0.5, -1]),
    "aux:bn_moving_mean": np.float32([1, 2]),
    "aux:bn_moving_var": np.float32([3, 15]),
}


def write_checkpoint(prefix, key="attrs", layout="V2", version=10901):
    dense = {key: {"num_hidden": "2", "no_bias": "True"}}
    nodes = [node("null", name) for name in ("data", "w", "gamma", "beta")]
    nodes.append(node("FullyConnected", "fc", 0, 1, **dense))
    states = (5, 6) if version else ()
    nodes += [node("null", name) for name in ("bn_moving_mean", "bn_moving_var") if states]
    nodes.append(node("BatchNorm", "bn", 4, 2, 3, *states, **{key: {"eps": "1", "fix_gamma": "0"}}))
    files = (
        prefix.with_name(f"{prefix.name}-symbol.json"),
        prefix.with_name(f"{prefix.name}-0000.params"),
    )
    files[0].write_text(graph(*nodes, **({"mxnet_version": version} if version else {})))
    records = [record(layout, values, 0) for values in STORED.values()]
    files[1].write_bytes(array_file(*records, names=[name.encode() for name in STORED]))
    return files


@pytest.mark.parametrize(
    "era",
    [("param", "V0", None), ("attr", "V0", 903), ("attr", "V1", 1100), ("attrs", "V2", 10200)],
)
def test_every_era_gives_the_same_predictions(era, tmp_path):
    write_checkpoint(tmp_path / "modèle 1", *era)
    module = mx.mod.Module.load(tmp_path / "modèle 1", 0, label_names=None)
    module.bind([("data", (1, 2))], for_training=False)
    expected = [[(3 - 1) / 2 * 2 + 0.5, (7 - 2) / 4 * 3 - 1]]
    assert_allclose(module.predict(np.float32([[1, 1]])).asnumpy(), expected, rtol=1e-6)


@pytest.mark.parametrize("which", [0, 1], ids=["graph", "params"])
def test_a_file_cut_off_anywhere_is_named(which, tmp_path):
    path = write_checkpoint(tmp_path / "net")[which]
    whole = path.read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(mx.MXNetError, match=rf"{path.name}.*(column|byte) \d+.*cut off"):
            mx.model.load_checkpoint(tmp_path / "net", 0)


def test_swapped_files_are_told_apart(tmp_path):
    graph_file, params_file = write_checkpoint(tmp_path / "net")
    with pytest.raises(mx.MXNetError, match=r"0000\.params': it is not an MXNet graph.*array file"):
        mx.sym.load(params_file)
    with pytest.raises(mx.MXNetError, match=r"symbol\.json' .*not an MXNet array file.*JSON"):
        mx.nd.load(graph_file)


@pytest.mark.parametrize("load", [mx.nd.load, mx.sym.load], ids=["arrays", "graph"])
@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"PK\x03\x04\x14\0", "zip archive"),
        (b"DJL@\0\0\0\1", "Deep Java Library"),
        (gzip.compress(b"{}"), "gzip"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (pickle.dumps({}), "pickle"),
        (b"\n\n<!DOCTYPE html>\n<title>404</title>", "HTML"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b"\xe9\xe9\xe9", "not an MXNet array file|line 1, column 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named_for_what_it_is(load, content, cause, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(mx.MXNetError, match=rf"cannot load '.*/model'.*({cause})"):
        load(tmp_path / "model")


@pytest.mark.parametrize("load", [mx.nd.load, mx.sym.load], ids=["arrays", "graph"])
def test_a_path_that_is_not_utf_8_is_still_named(load, tmp_path):
    with pytest.raises(mx.MXNetError, match=r"caf\\xe9': No such file"):
        load(tmp_path / "caf\udce9")


def test_forked_workers_each_get_the_right_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = """
        import multiprocessing

        def payload(key):
            return bytes([key]) * (key * 37)

        with mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
            for key in range(200):
                header = mx.recordio.IRHeader(0, [key, -key, 0.5], key, 0)
                writer.write_idx(key, mx.recordio.pack(header, payload(key)))
        reader = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "r")
        reader.read_idx(7)

        def is_right(key):
            header, rest = mx.recordio.unpack(reader.read_idx(key))
            return (header.label.tolist(), rest) == ([key, -key, 0.5], payload(key))

        with multiprocessing.get_context("fork").Pool(4) as pool:
            print(sum(pool.map(is_right, np.random.randint(0, 200, 4000).tolist(), 50)))
        print(mx.recordio.unpack(reader.read())[0].id)
    """
    assert run_child(program).split() == ["4000", "8"]
