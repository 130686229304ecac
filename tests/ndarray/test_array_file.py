import os
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.child import run_child
from support.files import array_file, header, record
from support.peers import run_in_peer

PLAIN_DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
VALUES = np.arange(6, dtype="int32").reshape(2, 3)
BODY = struct.pack("<3i", 2, 1, 4) + VALUES.tobytes()  # Saved from gpu(1), as int32.
RECORDS = {
    "V0": struct.pack("<3I", 2, 2, 3) + BODY,
    "V1": struct.pack("<Ii2q", 0xF993FAC8, 2, 2, 3) + BODY,
    "V2": struct.pack("<I2i2q", 0xF993FAC9, 0, 2, 2, 3) + BODY,
    "V3": struct.pack("<I2i2q", 0xF993FACA, 0, 2, 2, 3) + BODY,
}


def file_of(content, name=b"w"):
    return array_file(content, names=[name])


@pytest.mark.parametrize("layout", RECORDS)
def test_reads_every_layout(layout):
    loaded = nd.load_frombuffer(file_of(RECORDS[layout]))
    assert_array_equal(loaded["w"].asnumpy(), VALUES, strict=True)


@pytest.mark.parametrize(
    "code, stored, loaded",
    [
        *[(code, name, name) for code, name in enumerate(PLAIN_DTYPES)],
        (8, "int16", "int32"),
        (9, "uint16", "int32"),
        (10, "uint32", "int64"),
        (11, "uint64", "int64"),
    ],
)
def test_reads_every_dtype_code(code, stored, loaded):
    limits = np.iinfo(stored) if "int" in stored else np.iinfo("int8")
    values = np.array([limits.min, 0, 1, 77, min(limits.max, 2**63 - 1)], stored)
    array = nd.load_frombuffer(file_of(record("V2", values, code)))["w"]
    assert_array_equal(array.asnumpy(), values.astype(loaded), strict=True)


def test_reads_bfloat16():
    array = nd.load_frombuffer(file_of(record("V2", np.uint16([0x3F80, 0xC020]), 12)))["w"]
    assert_array_equal(array.astype("float32").asnumpy(), [1, -2.5])


@pytest.mark.parametrize(
    "nothing",
    [
        *(header(layout, ()) for layout in ("V0", "V1", "V2")),
        header("V3", (2, -1)),
        struct.pack("<I2i", 0xF993FACA, 0, -1),
    ],
)
def test_a_record_of_no_array_loads_as_none(nothing):
    absent, present = nd.load_frombuffer(array_file(nothing, RECORDS["V1"]) + b"ignored")
    assert absent is None
    assert_array_equal(present.asnumpy(), VALUES)


def test_writes_layout_v2(tmp_path):
    nd.save(tmp_path / "é a.nd", {"arg:é": nd.array(VALUES, dtype="int32")})
    content = struct.pack("<I2i2q3i", 0xF993FAC9, 0, 2, 2, 3, 1, 0, 4) + VALUES.tobytes()
    assert (tmp_path / "é a.nd").read_bytes() == file_of(content, "arg:é".encode())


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
        (file_of(struct.pack("<2I3i", 1, 1, 1, 0, 77)), "dtype code 77"),
        (file_of(struct.pack("<I2i", 0xF993FAC9, 7, 2)), "storage type 7 is impossible"),
        (file_of(struct.pack("<I", 2**31)), "rank 2147483648 is impossible"),
        (file_of(header("V3", (-2,)) + BODY), "negative extent"),
        (file_of(header("V2", (2**62, 8)) + BODY), "too many elements"),
        (file_of(record("V2", np.uint64([1, 2**63]), 11)), f"{2**63} does not fit int64"),
        (array_file(RECORDS["V2"], names=[b"a", b"b"]), "2 names for 1 arrays"),
        (file_of(RECORDS["V2"], b"caf\xe9"), r"the names.*not UTF-8"),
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


@pytest.mark.peers
def test_mxnet_reads_unusual_arrays_and_writes_the_same_bytes(tmp_path):
    odd = [nd.zeros((0, 4)), nd.array([1, 0], dtype="bool"), nd.array([1.5]).astype("bfloat16")]
    nd.save(tmp_path / "plain", odd)
    nd.save(tmp_path / "scalar", [*odd, nd.array(3.5).reshape(())])
    code = """
        for name in ("plain", "scalar"):
            with mx.util.np_shape(name == "scalar"):
                mx.nd.save(f"{folder}/{name}-again", mx.nd.load(f"{folder}/{name}"))
    """
    run_in_peer("mxnet", code, folder=str(tmp_path))
    for name in ("plain", "scalar"):
        assert (tmp_path / f"{name}-again").read_bytes() == (tmp_path / name).read_bytes()
