"""RecordIO files, against bytes that are laid out here, Pillow and MXNet."""

import io
import os
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from plait import MXNetError
from plait.io import ImageRecordIter
from plait.recordio import MXIndexedRecordIO, MXRecordIO, pack, pack_img, unpack, unpack_img
from support.child import run_child
from support.peers import run_in_peer
from support.records import MAGIC, part, picture, read_all

LAYOUTS = [  # A record, and its parts.
    (b"", part(b"")),
    (b"a", part(b"a")),
    (b"abcde", part(b"abcde")),
    (b"a" + MAGIC, part(b"a" + MAGIC)),
    (MAGIC, part(b"", 1) + part(b"", 3)),
    (b"abcd" + MAGIC + b"e", part(b"abcd", 1) + part(b"e", 3)),
    (2 * MAGIC + b"abcd" + MAGIC, part(b"", 1) + part(b"", 2) + part(b"abcd", 2) + part(b"", 3)),
]
RECORDS = [record for record, _ in LAYOUTS]
FILE = b"".join(parts for _, parts in LAYOUTS)
OFFSETS = np.cumsum([0] + [len(parts) for _, parts in LAYOUTS]).tolist()
INDEX = "".join(f"{key}\t{offset}\n" for key, offset in enumerate(OFFSETS[:-1]))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.rec").write_bytes(FILE)
    (tmp_path / "a.idx").write_text(INDEX)
    return tmp_path


def test_records_are_written_as_the_format_says(folder):
    with MXIndexedRecordIO("b.idx", "b.rec", "w") as writer:
        for key, record in enumerate(RECORDS):
            assert writer.tell() == OFFSETS[key]
            writer.write_idx(key, bytearray(record))
    assert (folder / "b.rec").read_bytes() == FILE
    assert (folder / "b.idx").read_text() == INDEX


def test_records_are_read_in_order_and_by_key():
    reader = MXIndexedRecordIO("a.idx", "a.rec", "r")
    assert list(iter(reader.read, None)) == RECORDS
    reader.reset()
    assert reader.read() == RECORDS[0]
    assert (reader.read_idx(4), reader.read()) == tuple(RECORDS[4:6])
    reader.seek(2)
    assert reader.read() == RECORDS[2]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reader.read_idx, reader.keys * 50)) == RECORDS * 50
    with pytest.raises(KeyError):
        reader.read_idx(99)


def test_keys_may_be_text():
    with MXIndexedRecordIO("b.idx", "b.rec", "w", str) as writer:
        writer.write_idx("é, a", b"1")
        for key, cause in [("é, a", "already has"), ("a\tb", "cannot hold"), ("", "cannot hold")]:
            with pytest.raises(ValueError, match=cause):
                writer.write_idx(key, b"2")
    assert MXIndexedRecordIO("b.idx", "b.rec", "r", str).read_idx("é, a") == b"1"
    assert read_all("b.rec") == [b"1"]


def test_a_pickled_reader_goes_on_alone_and_a_writer_refuses():
    reader = MXIndexedRecordIO("a.idx", "a.rec", "r")
    reader.read_idx(1)
    copy = pickle.loads(pickle.dumps(reader))
    assert (copy.read(), copy.read_idx(5), reader.read()) == (RECORDS[2], RECORDS[5], RECORDS[2])
    with pytest.raises(TypeError, match="open writer"):
        pickle.dumps(MXRecordIO("b.rec", "w"))


def test_a_forked_child_leaves_a_writer_alone():
    run_child("""
        writer = mx.recordio.MXIndexedRecordIO("b.idx", "b.rec", "w")
        writer.write_idx(0, b"a")
        if os.fork() == 0:
            try:
                writer.write(b"x")
            except RuntimeError:
                sys.exit(0)
            sys.exit(1)
        assert os.wait()[1] == 0
        writer.write_idx(1, b"b")
    """)
    assert MXIndexedRecordIO("b.idx", "b.rec", "r").keys == [0, 1]
    assert read_all("b.rec") == [b"a", b"b"]


def test_a_write_that_fails_leaves_the_file_whole():
    message = run_child("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        writer = mx.recordio.MXRecordIO("b.rec", "w")
        writer.write(b"a")
        try:
            writer.write(bytes(200))
        except mx.MXNetError as error:
            print(error)
        writer.write(b"b")
    """)
    assert message == "cannot write 'b.rec': File too large"
    assert read_all("b.rec") == [b"a", b"b"]


def test_a_file_cut_anywhere_but_between_records_says_so(folder):
    for size in range(len(FILE)):
        (folder / "b.rec").write_bytes(FILE[:size])
        whole = np.searchsorted(OFFSETS, size, "right") - 1
        if size in OFFSETS:
            assert read_all("b.rec") == RECORDS[:whole]
            continue
        message = f"'b.rec', record {whole} at byte {OFFSETS[whole]}: the file is cut off after"
        with pytest.raises(MXNetError, match=message):
            read_all("b.rec")


@pytest.mark.parametrize(
    "contents, cause",
    [
        (part(b"a") + bytes(8), "record 1 at byte 12: there is no magic number at byte 12"),
        (part(b"a", 2), "flag 2, so it cannot start"),
        (part(b"a", 7), "flag 7, so it cannot start"),
        (part(b"abcd", 1) + part(b"a"), "byte 12 has the flag 0, so it cannot continue"),
        (MAGIC + struct.pack("<I", 2**29 - 1), "cut off after 8 bytes"),
        (b"\x1f\x8b\x08\0", "not a RecordIO file, but a gzip archive"),
        (INDEX.encode(), "not a RecordIO file"),
    ],
)
def test_damage_is_named(folder, contents, cause):
    (folder / "b.rec").write_bytes(contents)
    with pytest.raises(MXNetError, match=f"'b.rec', .*{cause}"):
        read_all("b.rec")


def test_misuse_is_named():
    os.mkfifo("pipe")
    for path, cause in [("no.rec", "No such file"), (".", "directory"), ("pipe", "not a regular")]:
        with pytest.raises(MXNetError, match=cause):
            MXRecordIO(path, "r")
    with pytest.raises(ValueError, match="flag"):
        MXRecordIO("a.rec", "a")
    with pytest.raises(ValueError, match="not open for writing"):
        MXRecordIO("a.rec", "r").write(b"")
    with pytest.raises(ValueError, match="not open for reading"):
        MXRecordIO("b.rec", "w").read()


@pytest.mark.parametrize(
    "text",
    [
        INDEX.replace("\n", "\r\n"),
        INDEX.replace("\n", "\r"),
        "\ufeff" + INDEX.rstrip(),
        "Export 2024\n\nkey\toffset\n" + INDEX.replace("\n", "\n\n"),
        "key;offset;\n;;\n" + INDEX.replace("\t", ";").replace("\n", ";\n"),
        INDEX.replace("\t", ", "),
        INDEX.replace("\t", "   "),
        '"' + INDEX.replace("\t", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_an_index_may_be_saved_in_any_way(folder, text):
    (folder / "a.idx").write_bytes(text.encode())
    assert MXIndexedRecordIO("a.idx", "a.rec", "r").idx == dict(enumerate(OFFSETS[:-1]))


def test_an_index_may_be_utf_16(folder):
    (folder / "a.idx").write_bytes(INDEX.replace("\n", "\r\n").encode("utf-16"))
    assert MXIndexedRecordIO("a.idx", "a.rec", "r").idx == dict(enumerate(OFFSETS[:-1]))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_long_index_loses_no_line(folder, end):
    offsets = {key: OFFSETS[key % (len(OFFSETS) - 1)] for key in range(30_000)}
    text = end.join(f"{key}\t{offset}" for key, offset in offsets.items())
    (folder / "a.idx").write_bytes(text.encode())
    assert MXIndexedRecordIO("a.idx", "a.rec", "r").idx == offsets
    (folder / "a.idx").write_bytes(f"{text}{end}x".encode())
    with pytest.raises(MXNetError, match="line 30001: expected"):
        MXIndexedRecordIO("a.idx", "a.rec", "r")


def test_an_index_that_is_cut_between_lines_gets_a_warning(folder):
    (folder / "a.idx").write_text("".join(INDEX.splitlines(keepends=True)[:2]))
    expected = f"'a.idx' lists no record in the last {OFFSETS[-1] - OFFSETS[2]} of .* cut off"
    with pytest.warns(UserWarning, match=expected):
        assert MXIndexedRecordIO("a.idx", "a.rec", "r").keys == [0, 1]
    with pytest.warns(UserWarning, match=expected):
        ImageRecordIter(
            path_imgrec="a.rec", path_imgidx="a.idx", data_shape=(3, 1, 1), batch_size=1
        )


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"0\tx\n1\t8\n", "line 1: expected a key and an offset"),
        (b"0\t0\r\nkey\toffset\r\n", "line 2: expected a key and an offset"),
        (b"0\t0\n1", "line 2: expected"),
        (b"0\t0\t8\n", "line 1: expected"),
        (b"0\t-8\n", "line 1: expected"),
        (b"0\t99999999999999999999\n", "line 1: expected"),
        (b"0\t4000\n", "line 1: the offset 4000 is outside 'a.rec'"),
        (b"0\t6\n", "line 1: no record can start"),
        (b"x\t0\n", "line 1: the key does not fit"),
        (b"0\t0\n0\t8\n", "line 2: an earlier line gives the key 0"),
        (b"0\t4\n", "byte 4: there is no magic number"),
        (b"", "has no line with a key"),
        (INDEX.encode("utf-16-le"), "UTF-16"),
        pytest.param(b"0\t0\n" + b"1" * 200_000, "line 2: it is too long", id="endless"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lists no record")
def test_a_bad_index_is_named(folder, contents, cause):
    (folder / "a.idx").write_bytes(contents)
    with pytest.raises(MXNetError, match=f"'a.idx'.*{cause}"):
        MXIndexedRecordIO("a.idx", "a.rec", "r").read_idx(0)


def test_headers_are_laid_out_as_the_format_says():
    single = struct.pack("<IfQQ", 0, 1.5, 2**64 - 1, 4) + b"x"
    listed = struct.pack("<IfQQff", 2, 0, 3, 4, 5, 6) + b"x"
    assert pack((9, 1.5, 2**64 - 1, 4), b"x") == single
    assert pack((0, [5, 6], 3, 4), b"x") == listed
    assert unpack(single) == ((0, 1.5, 2**64 - 1, 4), b"x")
    header, rest = unpack(listed)
    assert (header.flag, header.label.tolist(), header.id, rest) == (2, [5, 6], 3, b"x")


def test_bad_headers_are_refused():
    with pytest.raises(MXNetError, match="23 bytes, too few"):
        unpack(bytes(23))
    with pytest.raises(MXNetError, match="announces 4294967295 labels"):
        unpack(b"\xff" * 40)
    for header in [(0, [], 0, 0), (0, None, 0, 0), (0, 1, -1, 0), (0, 1, 0.5, 0)]:
        with pytest.raises(ValueError, match="a record"):
            pack(header, b"")


@pytest.mark.parametrize("extension, tolerance", [(".png", 0), (".JPG", 12)])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_images_are_packed_from_bgr(extension, tolerance, channels):
    pixels = picture(20, 30, channels)
    bgr = pixels[..., [2, 1, 0, 3][:channels]] if channels > 1 else pixels[..., 0]
    record = pack_img((0, 1, 2, 3), bgr, img_fmt=extension)
    stored = np.atleast_3d(Image.open(io.BytesIO(record[24:]))).astype(int)
    assert_allclose(stored, pixels if extension == ".png" else pixels[..., :3], atol=tolerance)
    header, image = unpack_img(record)
    assert header == (0, 1, 2, 3)
    assert image.flags.writeable
    assert_array_equal(image, stored[..., 2::-1] if channels > 1 else stored[..., 0])
    assert (unpack_img(record, 0)[1].shape, unpack_img(record, 1)[1].ndim) == ((20, 30), 3)


def test_quality_and_dtype_are_honoured():
    sizes = [len(pack_img((0, 0, 0, 0), picture(40, 40), quality)) for quality in (10, 60, 100)]
    assert sizes[0] < sizes[1] < sizes[2]
    record = pack_img((0, 0, 0, 0), [[-3.0, 1.6, 260.0]], 1, ".png")
    assert unpack_img(record)[1].tolist() == [[0, 2, 255]]


@pytest.mark.parametrize(
    "image, options, cause",
    [
        (np.zeros((3, 8, 8)), {}, "1, 3 or 4 channels"),
        (np.zeros((0, 8)), {}, "8 by 0"),
        (np.zeros((1, 70000)), {}, "cannot encode a JPEG"),
        (np.zeros(8), {}, "a height, a width"),
        ([[np.nan]], {}, "NaN"),
        (np.uint16([[1000]]), {"img_fmt": ".png"}, "0 to 255"),
        ([[0]], {"img_fmt": ".bmp"}, "'.bmp'"),
        ([[0]], {"quality": 101}, "0 to 100"),
    ],
)
def test_what_cannot_be_encoded_is_refused(image, options, cause):
    with pytest.raises((ValueError, MXNetError), match=cause):
        pack_img((0, 0, 0, 0), image, **options)


@pytest.mark.parametrize("name", ["cnocr-train", "cnocr-test"])
def test_published_files_agree_with_their_lists(shared_data, name):
    prefix = shared_data / "recordio" / name
    reader = MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "r")
    rows = [line.split("\t") for line in prefix.with_suffix(".lst").read_text().splitlines()]
    assert reader.keys == [int(row[0]) for row in rows]
    for key, *labels, _ in rows:
        record = reader.read_idx(int(key))
        header, image = unpack_img(record, 1)
        assert (header.id, header.label.tolist()) == (int(key), list(map(float, labels)))
        expected = Image.open(io.BytesIO(unpack(record)[1])).convert("RGB")
        assert_array_equal(image[..., ::-1], expected)


@pytest.mark.peers
def test_files_pass_both_ways_with_mxnet(folder):
    pixels = picture(9, 11)
    with MXIndexedRecordIO("ours.idx", "ours.rec", "w") as writer:
        for key, record in enumerate(RECORDS):
            writer.write_idx(key, pack((0, [key, 0.5] if key % 2 else key, key, 7), record))
        writer.write_idx(50, pack_img((0, 0, 0, 0), pixels[..., ::-1], img_fmt=".png"))
    snippet = """
        ours = mx.recordio.MXIndexedRecordIO("ours.idx", "ours.rec", "r")
        theirs = mx.recordio.MXIndexedRecordIO("theirs.idx", "theirs.rec", "w")
        for key in ours.keys:
            header, rest = mx.recordio.unpack(ours.read_idx(key))
            out[f"label{key}"], out[f"rest{key}"] = header.label, rest.hex()
            theirs.write_idx(key, mx.recordio.pack(header, rest))
        theirs.close()
        out["image"] = mx.image.imdecode(rest)
    """
    seen = run_in_peer("mxnet", snippet)
    for key, record in enumerate(RECORDS):
        assert seen[f"label{key}"].tolist() == ([key, 0.5] if key % 2 else key)
        assert seen[f"rest{key}"] == record.hex()
    assert_array_equal(seen["image"], pixels)
    for suffix in ("rec", "idx"):
        assert (folder / f"theirs.{suffix}").read_bytes() == (
            folder / f"ours.{suffix}"
        ).read_bytes()
