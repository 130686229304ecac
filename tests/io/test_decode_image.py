"""JPEG and PNG decoding, against Pillow and against files written here byte by byte."""

import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import MXNetError, _core

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")

ORIENTATION_TAG = 0x0112
# The first column, first row, column step and row step of each pass of an interlaced PNG.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


def decode(file, channels=0, upright=True):
    pixels, shape = _core.decode_image(file, channels, upright)
    return np.frombuffer(pixels, np.uint8).reshape(shape)


def picture(mode="RGB"):
    y, x = np.mgrid[:37, :53]
    waves = [128 + 120 * np.sin(x / (3 + c) + y / (7 - c) + c) for c in range(4)]
    planes = [Image.fromarray(wave.astype(np.uint8)) for wave in waves]
    if mode in ("RGBA", "CMYK"):
        return Image.merge(mode, planes)
    return Image.merge("RGB", planes[:3]).convert(mode)


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def by_pillow(file, mode):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode))


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(samples, depth, is_interlaced=False, size=None, after=b""):
    """Pillow writes neither interlacing nor 16-bit colour."""
    height, width, channels = samples.shape
    lines = b""
    for x, y, across, down in ADAM7 if is_interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::down, x::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            lines += b"\0" + np.packbits(bits).tobytes() if row.size else b""
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", *(size or (width, height)), depth, kind, 0, 0, is_interlaced)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + after
    return b"\x89PNG\r\n\x1a\n" + body + chunk(b"IEND", b"")


def exif(orientation, order):
    entries = [(0x0100, 3, 1, 53, 0), (ORIENTATION_TAG, 3, 1, orientation, 0)]
    directory = b"".join(struct.pack(order + "HHIHH", *entry) for entry in entries)
    mark = b"II" if order == "<" else b"MM"
    return mark + struct.pack(order + "HIH", 42, 8, len(entries)) + directory + bytes(4)


KINDS = [  # format, mode, options, stored channels
    ("JPEG", "L", {}, 1),
    ("JPEG", "RGB", {"subsampling": 0}, 3),
    ("JPEG", "RGB", {"subsampling": 2}, 3),
    ("JPEG", "RGB", {"progressive": True}, 3),
    ("JPEG", "RGB", {"keep_rgb": True}, 3),
    ("JPEG", "RGB", {"restart_marker_blocks": 2}, 3),
    ("JPEG", "CMYK", {}, 3),
    ("PNG", "1", {}, 1),
    ("PNG", "L", {}, 1),
    ("PNG", "L", {"transparency": 9}, 1),
    ("PNG", "LA", {}, 1),
    ("PNG", "P", {}, 3),
    ("PNG", "P", {"transparency": 3}, 3),
    ("PNG", "RGB", {}, 3),
    ("PNG", "RGBA", {}, 3),
]


@pytest.mark.parametrize("format, mode, options, stored", KINDS, ids=str)
class TestKinds:
    def test_matches_pillow(self, format, mode, options, stored):
        file = encoded(picture(mode), format, **options)
        assert decode(file).shape == (37, 53, stored)
        slack = 1 if format == "JPEG" else 0
        assert_allclose(decode(file, 3), by_pillow(file, "RGB"), atol=slack)
        # A JPEG's own luma differs from that of its colours where those are clipped.
        difference = decode(file, 1) - by_pillow(file, "L").astype(int)
        assert np.abs(difference).mean() <= slack / 2

    def test_every_cut_is_reported(self, format, mode, options, stored):
        file = encoded(picture(mode), format, **options)
        for size in [*range(4, len(file), 7), len(file) - 1]:
            with pytest.raises(MXNetError, match=f"the {format} is cut off after {size} bytes"):
                decode(file[:size])


@pytest.mark.parametrize("is_interlaced", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (19, 21)])
@pytest.mark.parametrize(
    "depth, channels", [(1, 1), (2, 1), (4, 1), *((d, c) for d in (8, 16) for c in (1, 2, 3, 4))]
)
def test_png_depths(depth, channels, size, is_interlaced, rng):
    samples = rng.integers(0, 2**depth, (*size, channels))
    colours = samples[..., : 1 if channels < 3 else 3]
    expected = colours >> 8 if depth == 16 else colours * 255 // (2**depth - 1)
    assert_array_equal(decode(png(samples, depth, is_interlaced)), expected)


@pytest.mark.parametrize("format, mode", [("JPEG", "RGB"), ("PNG", "RGB"), ("PNG", "L")])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(orientation, order, format, mode):
    file = encoded(picture(mode), format, exif=b"Exif\0\0" + exif(orientation, order))
    assert_allclose(decode(file), by_pillow(file, mode), atol=1)
    assert_array_equal(decode(file, upright=False), decode(encoded(picture(mode), format)))


def test_orientation_after_the_pixels(rng):
    samples = rng.integers(0, 256, (3, 5, 3))
    file = png(samples, 8, after=chunk(b"eXIf", exif(6, ">")))
    assert_array_equal(decode(file), np.rot90(samples, -1))


def test_damaged_exif_leaves_the_image_as_stored():
    whole = exif(6, "<")
    for block in [*(whole[:size] for size in range(32)), whole[:4] + b"\xff" * 4 + whole[8:]]:
        assert decode(encoded(picture(), "JPEG", exif=b"Exif\0\0" + block)).shape == (37, 53, 3)


def test_harmless_quirks_of_a_jpeg_are_accepted(capfd):
    file = encoded(picture(), "JPEG")
    tables = file.index(b"\xff\xdb")
    for quirky in [
        file + b"trailer",
        file[:-2] + bytes(40) + file[-2:],
        file[:tables] + b"junk" + file[tables:],
        file.replace(b"JFIF\0\1", b"JFIF\0\7"),
    ]:
        assert_array_equal(decode(quirky), decode(file))
    assert capfd.readouterr().err == ""


def test_a_damaged_scan_is_an_error():
    file = encoded(picture(), "JPEG")
    for damaged in [file[:-300] + file[-2:], file[:-2] + b"left over" * 9 + file[-2:]]:
        with pytest.raises(MXNetError, match="cannot decode the JPEG: Corrupt JPEG data"):
            decode(damaged)


def test_endless_scans_are_refused():
    file = encoded(picture("L"), "JPEG", progressive=True)
    # A first scan of the DC terms that leaves no bits to refine may be repeated with no warning.
    start = file.index(b"\xff\xda")
    scan = bytearray(file[start : file.index(b"\xff\xc4", start)])
    scan[9] = 0
    with pytest.raises(MXNetError, match="more than 500 scans"):
        decode(file[:start] + bytes(scan) * 501 + file[-2:])


def test_any_changed_byte_of_a_png_is_an_error(rng):
    file = png(rng.integers(0, 256, (4, 4, 3)), 8)
    for at in range(len(file) - 4):  # Newer libpng forgives the checksum of the empty last chunk.
        with pytest.raises(MXNetError, match="PNG"):
            decode(file[:at] + bytes([file[at] ^ 4]) + file[at + 1 :])


def test_too_few_rows_are_an_error():
    with pytest.raises(MXNetError, match="Not enough image data"):
        decode(png(np.zeros((2, 4, 1), int), 8, size=(4, 3)))


def test_too_many_pixels_are_refused():
    jpeg = encoded(picture(), "JPEG", progressive=True)
    jpeg = jpeg.replace(struct.pack(">BHH", 8, 37, 53), struct.pack(">BHH", 8, 16384, 16385))
    for file in [jpeg, png(np.zeros((1, 1, 1), int), 8, size=(16385, 16384))]:
        with pytest.raises(MXNetError, match="16385 by 16384, which is more than the limit"):
            decode(file)


@pytest.mark.parametrize("format", ["GIF", "BMP", "TIFF", "WebP"])
def test_other_formats_are_named(format):
    with pytest.raises(MXNetError, match=f"it is a {format}, and not a JPEG or a PNG"):
        decode(encoded(picture(), format))


@pytest.mark.parametrize(
    "file, cause",
    [
        (b"", "empty"),
        (b"\xff", "not a JPEG or a PNG"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_what_is_no_image(file, cause):
    with pytest.raises(MXNetError, match=cause):
        decode(file)


def test_threads_keep_their_pixels_and_their_errors_apart():
    files = [encoded(picture(mode), format, **options) for format, mode, options, _ in KINDS]
    files += [file[: len(file) // 2] for file in files]

    def outcome(file):
        try:
            return decode(file).tobytes()
        except MXNetError as error:
            return str(error)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(outcome, files * 20)) == list(map(outcome, files)) * 20
