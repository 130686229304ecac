import os
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.child import run_child
from support.peers import run_in_peer

VALUES = np.arange(6, dtype="int32").reshape(2, 3)
BODY = struct.pack("<3i", 2, 1, 4) + VALUES.tobytes()  # Saved from gpu(1), as int32.
RECORDS = {
    "V0": struct.pack("<3I", 2, 2, 3) + BODY,
    "V1": struct.pack("<Ii2q", 0xF993FAC8, 2, 2, 3) + BODY,
    "V2": struct.pack("<I2i2q", 0xF993FAC9, 0, 2, 2, 3) + BODY,
    "V3": struct.pack("<I2i2q", 0xF993FACA, 0, 2, 2, 3) + BODY,
}


def file_of(record, name=b"w"):
    return struct.pack("<3Q", 0x112, 0, 1) + record + struct.pack("<2Q", 1, len(name)) + name


@pytest.mark.parametrize("layout", RECORDS)
def test_reads_every_layout(layout):
    loaded = nd.load_frombuffer(file_of(RECORDS[layout]))
    assert_array_equal(loaded["w"].asnumpy(), VALUES, strict=True)


def test_writes_layout_v2(tmp_path):
    nd.save(tmp_path / "é a.nd", {"arg:é": nd.array(VALUES, dtype="int32")})
    record = struct.pack("<I2i2q3i", 0xF993FAC9, 0, 2, 2, 3, 1, 0, 4) + VALUES.tobytes()
    assert (tmp_path / "é a.nd").read_bytes() == file_of(record, "arg:é".encode())


def test_scalars_empty_arrays_and_views_come_back_whole(tmp_path):
    arrays = [nd.array(3.5), nd.zeros((0, 4), dtype="bool"), nd.arange(12).reshape(4, 3)[1:3]]
    nd.save(tmp_path / "a", arrays)
    for loaded, saved in zip(nd.load(tmp_path / "a"), arrays, strict=True):
        assert_array_equal(loaded.asnumpy(), saved.asnumpy(), strict=True)


def test_reads_real_files(shared_data):
    oldest = nd.load(shared_data / "legacy" / "legacy_ndarray.v0")
    assert_array_equal([a.asnumpy() for a in oldest], [np.arange(128)] * 6)
    assert len(nd.load(shared_data / "legacy" / "sockeye-gluon-names.params")) == 33


def test_a_file_cut_off_anywhere_is_named(tmp_path):
    whole, path = file_of(RECORDS["V2"]), tmp_path / "cut.params"
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(mx.MXNetError, match=r"cut\.params.*byte \d+.*(cut off|empty)"):
            nd.load(path)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"version https://git-lfs", "not an MXNet array file"),
        (struct.pack("<3Q", 0x112, 0, 2**60), "cut off or damaged"),
        (
            file_of(struct.pack("<I2i2q", 0xF993FAC9, 0, 2, 2**20, 2**20) + BODY),
            "cut off or damaged",
        ),
        (file_of(struct.pack("<I2i2q", 0xF993FAC9, 0, 2, 2, -3) + BODY), "negative extent"),
        (file_of(struct.pack("<I2i", 0xF993FAC9, 1, 2)), "dense arrays only"),
        (file_of(struct.pack("<2I3i", 1, 1, 1, 0, 77)), "dtype code 77"),
    ],
)
def test_damage_is_explained(content, message):
    with pytest.raises(mx.MXNetError, match=message):
        nd.load_frombuffer(content)


def test_missing_places_are_named(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"absent\.params': No such file"):
        nd.load(tmp_path / "absent.params")
    with pytest.raises(mx.MXNetError, match=r"absent/a': No such file"):
        nd.save(tmp_path / "absent" / "a", nd.ones(1))


def test_a_save_that_fails_or_is_killed_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.params"
    nd.save(path, nd.ones(3))
    before = path.read_bytes()
    run_child(
        f"""
        import resource, signal
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try:
            mx.nd.save({str(path)!r}, mx.nd.zeros(100_000))
        except mx.MXNetError as error:
            assert "model.params': File too large" in str(error)
        assert os.listdir({str(tmp_path)!r}) == ["model.params"]

        if os.fork() == 0:  # Now the same limit kills the writer halfway.
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            mx.nd.save({str(path)!r}, mx.nd.zeros(100_000))
            os._exit(0)
        assert os.WTERMSIG(os.wait()[1]) == signal.SIGXFSZ
        """
    )
    assert path.read_bytes() == before


def test_saving_follows_a_link_and_keeps_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    nd.save(link, nd.ones(1))
    assert link.is_symlink()
    assert os.stat(target).st_mode & 0o777 == 0o600
    assert nd.load(target)[0].asscalar() == 1


@pytest.mark.peers
def test_files_pass_both_ways_with_mxnet(tmp_path):
    dtypes = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64"]
    nd.save(tmp_path / "ours", {dtype: nd.array(VALUES, dtype=dtype) for dtype in dtypes})
    code = """
        ours = mx.nd.load(f"{folder}/ours")
        mx.nd.save(f"{folder}/theirs", {name: array + 1 for name, array in ours.items()})
    """
    run_in_peer("mxnet", code, folder=str(tmp_path))
    theirs = nd.load(tmp_path / "theirs")
    for dtype in dtypes:
        assert_array_equal(theirs[dtype].asnumpy(), (VALUES + 1).astype(dtype), strict=True)
