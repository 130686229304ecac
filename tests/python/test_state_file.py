"""The format of optimizer states and run checkpoints, and how all files are replaced."""

import fcntl
import io
import json
import math
import os
import struct
import zlib

import numpy as np
import pytest

import plait as mx
from plait import _state_file
from support.child import run_child
from support.states import assert_same


def by_hand(content, *arrays, version=1, kind="test"):
    """A file by the description in docs/formats.md."""
    text = json.dumps({"version": version, "kind": kind, "content": content}).encode()
    blocks = [struct.pack("<QI", len(x), zlib.crc32(x)) + x for x in (text, *arrays)]
    return b"\x89PLAIT\r\n" + b"".join(blocks)


def loads(data):
    return _state_file.read(io.BytesIO(data), "test", "it")


def test_every_kind_of_value_comes_back(tmp_path):
    dense = mx.nd.array([[0, 1.5], [0, 0], [2, 3]])
    value = {
        "plain": [None, True, 2**100, 0.1, -math.inf, math.nan, "é\udc80", (), {}],
        3: (dense, dense.astype("bfloat16"), dense.astype("bool"), mx.nd.array(7), dense[:0]),
        (1, "a"): [dense.tostype("csr"), dense.tostype("row_sparse")],
        "numpy": [np.arange(6, dtype="u4").reshape(2, 3).T, np.float32(0.1), np.float64(0.2)],
    }
    _state_file.save(tmp_path / "file", "test", value)
    assert_same(_state_file.load(tmp_path / "file", "test"), value)


def test_the_layout_is_the_documented_one():
    content = {"dict": [[1, {"tuple": [{"array": ["float32", [2]]}, {"scalar": ["int16", []]}]}]]}
    data = by_hand(content, struct.pack("<2f", 1, 2), struct.pack("<h", -3))
    assert_same(loads(data), {1: (mx.nd.array([1, 2]), np.int16(-3))})


def test_any_changed_or_missing_byte_is_noticed():
    data = _state_file.dumps("test", {"w": mx.nd.ones(3), "n": 5})
    for i in range(len(data)):
        for damaged in data[:i], data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :]:
            with pytest.raises(mx.MXNetError, match=r"damaged|empty|not a state file"):
                loads(damaged)
    with pytest.raises(mx.MXNetError, match=r"the array w, at byte \d+, is damaged"):
        loads(data[:-1] + b"\0")


@pytest.mark.parametrize(
    "data, cause",
    [
        (by_hand(None, version=2), "has version 2 of the format.*upgrade Plait"),
        (by_hand(None, kind="run"), "of the kind 'run', not 'test'"),
        (by_hand(None) + b"\n", "1 bytes follow its end"),
        (by_hand({"array": ["float32", [2**40]]}, b"1234"), "malformed"),
        (by_hand({"numpy": ["object", [1]]}, bytes(8)), "unknown form"),
        (by_hand({"sparse": [1, {"tuple": [2]}, None, None, None]}), "lacks a part"),
        (struct.pack("<3Q", 0x112, 0, 0), "those of an array file"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(data, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        loads(data)


def test_a_value_that_cannot_be_saved_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(TypeError, match="notes/1 is a set"):
        _state_file.save(tmp_path / "file", "test", {"notes": [0, set()]})
    assert not os.listdir(tmp_path)


def test_a_state_file_is_not_mistaken_for_an_array_file():
    with pytest.raises(mx.MXNetError, match="those of a Plait state file"):
        mx.nd.load_frombuffer(by_hand(None))


def test_saving_clears_the_temporary_files_of_dead_writers_only(tmp_path):
    for name in ".plait-1.tmp", ".plait-2.tmp", "mine.tmp":
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / ".plait-3.tmp").touch()  # Its writer may be about to lock it.
    with open(tmp_path / ".plait-2.tmp", "w") as living:
        os.utime(living.fileno(), (0, 0))
        fcntl.flock(living, fcntl.LOCK_EX)
        mx.nd.save(tmp_path / "new", mx.nd.ones(1))
    assert sorted(os.listdir(tmp_path)) == [".plait-2.tmp", ".plait-3.tmp", "mine.tmp", "new"]


def test_a_full_disk_raises_and_leaves_the_old_files_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failures = run_child("""
        import pathlib, resource
        module = mx.mod.Module(mx.sym.SoftmaxOutput(
            mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=100), name="softmax"))
        data = mx.io.NDArrayIter(np.ones((2, 100)), np.ones(2), 2)
        module.fit(data, optimizer="adam", num_epoch=1)
        run = mx.resume.Checkpointer(".", {"module": module})
        run.resume()
        saves = [
            run.save,
            lambda: module.save_optimizer_states("net.states"),
            lambda: module.save_checkpoint("net", 0),
        ]
        for save in saves:
            save()
        files = lambda: {path: path.read_bytes() for path in pathlib.Path().iterdir()}
        before = files()
        module.forward_backward(next(data))
        module.update()
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        for save in saves:
            try:
                save()
            except mx.MXNetError as error:
                print(error)
        assert files() == before
        run.resume()
        assert module._optimizer.num_update == 1
    """)
    names = [tmp_path / "save-2.rank-0-of-1.plait", "net.states", "net-0000.params"]
    assert failures.splitlines() == [f"cannot write '{name}': File too large" for name in names]
