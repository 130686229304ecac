"""`.lst` files as people save them."""

import pytest

from plait import MXNetError
from plait._image_lists import read_list

CLEAN = "7\t1.000000\tcat/é 1.JPG\n3\t2.5\t-4\tdog/2.png\n"
EXPECTED = [(7, (1,), "cat/é 1.JPG"), (3, (2.5, -4), "dog/2.png")]


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").rstrip().encode(),
        CLEAN.encode("utf-16"),
        ("Export 2024\n\nid\tlabel\tpath\n" + CLEAN.replace("\n", "\t\n\t\t\n")).encode(),
        CLEAN.replace("\t", ", ").encode(),
        CLEAN.replace("\t", "  ").encode(),
        "7;1,000000;cat/é 1.JPG\n3;2,5;-4;dog/2.png".encode(),
        '"7","1","cat/é 1.JPG"\n3.0,25e-1,-4,"dog/2.png"'.encode(),
    ],
)
def test_any_form_gives_the_clean_files_images(tmp_path, contents):
    (tmp_path / "a.lst").write_bytes(contents)
    assert [image[:3] for image in read_list(tmp_path / "a.lst")] == EXPECTED


@pytest.mark.parametrize(
    "text, cause",
    [
        ("x\t1\ta.bmp\n" + CLEAN, "line 1: expected an id"),
        ("a.jpg 1\n", "line 1: expected an id"),
        ("-1\t1\ta.jpg\n", "line 1: expected an id"),
        ("1 500\t1\ta.jpg\n", "line 1: expected an id"),
        ("1.5\t1\ta.jpg\n", "line 1: expected an id"),
        (CLEAN + "\n5\t1.0", "line 4: expected an id"),
        (CLEAN + "id\tlabel\tpath", "line 3: expected an id"),
        (f"{2**64}\t1\ta.jpg", "line 1: the id .* is not below"),
        ("0\tcat\ta.jpg", "line 1: the label 'cat' is not"),
        ("0\t\t1\ta.jpg", "line 1: the label '' is not"),
        ("0\t1,000\ta.jpg", "line 1: the label '1,000' is not"),
        ("0\t1_0\ta.jpg", "line 1: the label '1_0' is not"),
        ("0\t1e39\ta.jpg", "line 1: .*too large"),
        ("id\tlabel\tpath\n", "has no line"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, cause):
    (tmp_path / "a.lst").write_text(text)
    with pytest.raises(MXNetError, match=f"a.lst'.*{cause}"):
        list(read_list(tmp_path / "a.lst"))
