"""`plait im2rec`."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from plait import _status_line
from plait.recordio import MXIndexedRecordIO, unpack
from support.child import run_child
from support.peers import run_in_peer
from support.records import picture, save_pictures

NAMES = ["cat/a.jpg", "cat/b c.JPG", "dog/a.PNG", "dog/b.jpeg", "wild/fox/é.png"]
LABELS = [0, 0, 1, 1, 2]


@pytest.fixture(autouse=True)
def photos(plait):
    save_pictures(Path("photos"), NAMES)


def packed(prefix):
    reader = MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "r")
    return {key: unpack(reader.read_idx(key)) for key in reader.keys}


def listed(prefix):
    rows = [line.split("\t") for line in Path(f"{prefix}.lst").read_text().splitlines()]
    return [(int(key), float(label), path) for key, label, path in rows]


def test_one_command_packs_a_folder(plait):
    Path("photos/cat/._a.jpg").write_text("What macOS leaves.")
    Path("photos/cat/notes.txt").write_text("")
    status, out, err = plait("im2rec all photos")
    assert (status, out.split(",")[0]) == (0, "all.rec: 5 images")
    assert "cat/notes.txt" in err
    assert sorted(os.listdir()) == ["all-classes.txt", "all.idx", "all.lst", "all.rec", "photos"]
    assert Path("all-classes.txt").read_text() == "cat\ndog\nwild/fox\n"
    expected = list(zip(range(5), LABELS, NAMES, strict=True))
    assert sorted(listed("all")) == expected != listed("all")
    assert list(packed("all").items()) == [
        (key, ((0, label, key, 0), Path("photos", path).read_bytes()))
        for key, label, path in listed("all")
    ]


def test_the_result_depends_on_neither_the_steps_nor_the_threads(plait):
    save_pictures(Path("photos"), [f"cat/{number}.png" for number in range(40)])
    plait.text("im2rec one photos --resize 8 --num-thread 1")
    plait.text("im2rec two photos --list --recursive")
    assert not Path("two.rec").exists()
    plait.text("im2rec two photos --resize 8 --num-thread 3")
    assert Path("one.rec").read_bytes() == Path("two.rec").read_bytes()


def test_shares_and_chunks_hold_each_image_once(plait):
    save_pictures(Path("photos"), [f"cat/{number}.png" for number in range(15)])
    plait.text("im2rec a photos --train-ratio .6 --test-ratio .1 --chunks 2 --no-shuffle")
    keys = [list(packed(f"a_{i}_{role}")) for role in ("train", "val", "test") for i in (0, 1)]
    assert list(map(len, keys)) == [6, 6, 3, 3, 1, 1]
    assert sorted(key for part in keys for key in part) == list(range(20))
    assert keys[0] == sorted(keys[0])
    assert "unchanged" in plait("im2rec a photos --train-ratio .5").err


@pytest.mark.parametrize(
    "options, kind, size, mode",
    [
        ("--resize 10", "JPEG", (15, 10), "RGB"),
        ("--resize 40 --encoding .png", "PNG", (60, 40), "RGB"),
        ("--center-crop --quality 100", "JPEG", (20, 20), "RGB"),
        ("--color 0", "JPEG", (30, 20), "L"),
    ],
)
def test_images_are_converted(plait, options, kind, size, mode):
    plait.text(f"im2rec a photos {options}")
    image = Image.open(io.BytesIO(packed("a")[2][1]))
    assert (image.format, image.size, image.mode) == (kind, size, mode)
    box = (5, 0, 25, 20) if "crop" in options else None
    expected = Image.fromarray(picture(20, 30, phase=2)).convert(mode).resize(size, box=box)
    assert np.abs(np.int32(image) - expected).mean() < 4


def test_a_list_keeps_all_its_labels_and_may_come_from_windows(plait):
    Path("a.lst").write_bytes(b"id;label;path\r\n9;1;2,5;cat\\a.jpg\r\n4;3;dog\\a.PNG")
    plait.text("im2rec a.lst photos")
    assert [np.asarray(head.label).tolist() for head, _ in packed("a").values()] == [[1, 2.5], 3]
    plait.text("im2rec a photos --pack-label")
    assert packed("a")[4][0].label.tolist() == [3]


def test_every_bad_image_is_named_and_the_old_files_stay(plait):
    plait.text("im2rec a photos --no-shuffle")
    before = {name: Path(name).read_bytes() for name in os.listdir() if name != "photos"}
    Path("photos/cat/a.jpg").write_bytes(Path("photos/cat/a.jpg").read_bytes()[:-20])
    Path("photos/dog/a.PNG").unlink()
    status, _, err = plait("im2rec a photos")
    assert status == 1
    assert "'a.lst', line 1: 'photos/cat/a.jpg': the JPEG is cut off" in err
    assert "'a.lst', line 3: 'photos/dog/a.PNG': cannot read it: No such file" in err
    assert {name: Path(name).read_bytes() for name in os.listdir() if name != "photos"} == before

    plait.text("im2rec a photos --skip-bad")
    assert list(packed("a")) == [1, 3, 4]
    plait.text("im2rec b photos --skip-bad")
    assert [row[0] for row in listed("b")] == list(packed("b"))
    plait.text("im2rec c photos --pass-through")
    assert len(packed("c")) == 4


def test_a_full_disk_leaves_nothing():
    status = run_child("""
        import resource
        from plait._cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print(main(["im2rec", "a", "photos"]))
    """)
    assert (status, os.listdir()) == ("1", ["photos"])


def test_mistakes_are_named(plait):
    assert "'nowhere' is not a folder" in plait.error("im2rec a nowhere")
    assert "no folder 'out'" in plait.error("im2rec out/a photos")
    assert "no file that ends in .bmp" in plait.error("im2rec a photos --exts .bmp")
    assert "too few to give a_val.lst" in plait.error("im2rec a photos --train-ratio .99")
    assert "b.lst: No such file" in plait.error("im2rec b.lst photos")
    for options in ["--pass-through --resize 8", "--train-ratio .9 --test-ratio .2"]:
        assert plait(f"im2rec a photos {options}").status == 2
    Path("b.lst").write_text("1\t0\tcat/a.jpg\n1\t1\tdog/a.PNG\n")
    assert "'b.lst', line 2: line 1 has the id 1 too" in plait.error("im2rec b photos")
    save_pictures(Path("photos"), ["cat/a\tb.png"])
    assert "cannot hold the name" in plait.error("im2rec a photos")
    save_pictures(Path("photos"), ["stray.png"])
    assert "'photos/stray.png' lies beside" in plait.error("im2rec a photos")
    Path("photos/dog/up").symlink_to("..")
    assert "'photos/dog/up' is a link" in plait.error("im2rec a photos")


def test_a_folder_with_no_image_is_pointed_out(plait):
    Path("photos/cow").mkdir()
    assert "no image is in cow, so" in plait("im2rec a photos").err
    assert Path("a-classes.txt").read_text() == "cat\ndog\nwild/fox\n"


def test_a_terminal_shows_a_bar(plait, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(_status_line, "_REDRAW_SECONDS", 0)
    assert f"a.rec  [{'=' * 24}]  5/5" in plait("im2rec a photos").err


@pytest.mark.peers
def test_mxnet_trains_from_the_files(plait):
    plait.text("im2rec a photos --no-shuffle --center-crop --encoding .png")
    snippet = """
        files = dict(path_imgrec="a.rec", path_imgidx="a.idx")
        batch = mx.io.ImageRecordIter(**files, data_shape=(3, 20, 20), batch_size=5).next()
        out.update(data=batch.data[0], label=batch.label[0])
    """
    seen = run_in_peer("mxnet", snippet)
    assert seen["label"].tolist() == LABELS
    assert_allclose(seen["data"][4].transpose(1, 2, 0), picture(20, 30, phase=4)[:, 5:25])
