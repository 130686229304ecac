"""`mx.image`, against NumPy, Pillow and MXNet."""

import inspect
import io
import json
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import plait as mx
from support.child import run_child
from support.iterators import assert_resumes_anywhere, step
from support.peers import run_in_peer
from support.records import picture, save_pictures

PIXELS = picture(20, 30)
NAMES = [f"{'abc'[number // 3]}/{number}.PNG" for number in range(7)]
SHAPE = (3, 20, 30)
EVERY_JITTER = dict.fromkeys(
    ["brightness", "contrast", "saturation", "hue", "pca_noise", "rand_gray"], 0.3
)


def image(pixels=PIXELS):
    return mx.nd.array(pixels, dtype=pixels.dtype)


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The same examples as folders, a list and records. Each has its number as its label."""
    monkeypatch.chdir(tmp_path)
    save_pictures(Path("photos"), NAMES)
    Path("a.lst").write_text("".join(f"{10 + i}\t{i}\t{name}\n" for i, name in enumerate(NAMES)))
    with mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
        for i, name in enumerate(NAMES):
            record = mx.recordio.pack((0, i, 10 + i, 0), Path("photos", name).read_bytes())
            writer.write_idx(10 + i, record)


@pytest.mark.parametrize(
    "mode, kind, options",
    [
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGBA", "PNG", {}),
        ("P", "PNG", {}),
    ],
)
def test_any_image_decodes_to_rgb(mode, kind, options):
    file = encoded(Image.fromarray(PIXELS).convert(mode), kind, **options)
    decoded = mx.image.imdecode(file).asnumpy()
    assert decoded.dtype == np.uint8
    assert_allclose(np.int32(decoded), Image.open(io.BytesIO(file)).convert("RGB"), atol=1)


def test_decoding_follows_its_flags():
    grey = PIXELS[..., 0]
    deep = encoded(Image.fromarray(grey.astype(np.uint16) * 257), "PNG")
    assert_array_equal(mx.img.imdecode(bytearray(deep), 0).asnumpy()[..., 0], grey)
    assert mx.img.imdecode(np.frombuffer(deep, np.uint8), -1).shape == (20, 30, 1)
    out = mx.nd.zeros((20, 30, 3), dtype="uint8")
    assert mx.img.imread(Path("photos", NAMES[0]), to_rgb=False, out=out) is out
    assert_array_equal(out.asnumpy(), PIXELS[..., ::-1])

    exif = Image.Exif()
    exif[0x0112] = 6
    turned = image(np.frombuffer(encoded(Image.fromarray(PIXELS), "JPEG", exif=exif), np.uint8))
    assert [mx.img.imdecode(turned, flag).shape[0] for flag in (1, -1, 129)] == [30, 20, 20]


def test_a_bad_file_is_named():
    file = Path("photos", NAMES[0]).read_bytes()
    header = b"IHDR" + struct.pack(">II", 2**14 + 1, 2**14) + file[24:29]
    Path("huge.png").write_bytes(
        file[:12] + header + zlib.crc32(header).to_bytes(4, "big") + file[33:]
    )
    for name, cause in [("huge.png", "limit"), ("a.lst", "not a JPEG"), ("no.jpg", "No such")]:
        with pytest.raises(mx.MXNetError, match=f"'{name}': .*{cause}"):
            mx.image.imread(name)


def test_resizing_and_cropping():
    halved = PIXELS.reshape(10, 2, 15, 2, 3).mean(axis=(1, 3))
    for resized in (mx.img.imresize(image(), 15, 10, 9), mx.img.resize_short(image(), 10, 3)):
        assert_allclose(resized.asnumpy(), halved, atol=1)
    assert mx.img.scale_down((640, 480), (720, 120)) == (640, 106)
    assert_array_equal(mx.img.fixed_crop(image(), 1, 2, 3, 4).asnumpy(), PIXELS[2:6, 1:4])
    crop, box = mx.img.center_crop(image(), (10, 6))
    assert box == (10, 7, 10, 6)
    assert_array_equal(crop.asnumpy(), PIXELS[7:13, 10:20])
    crop, box = mx.img.center_crop(image(), (60, 30))
    assert (crop.shape, box) == ((30, 60, 3), (0, 2, 30, 15))
    with pytest.raises(mx.MXNetError):
        mx.img.fixed_crop(image(), 25, 0, 10, 10)


@pytest.mark.parametrize("interp", range(5))
@pytest.mark.parametrize("shape", [(20, 30, 3), (9, 7, 1), (1, 1, 3)])
def test_bytes_are_resized_as_floats_are(interp, shape, rng):
    pixels = rng.integers(60, 200, shape, np.uint8)
    for size in [(1, 1), (7, 5), (15, 10), (41, 33), (70, 3)]:
        expected = mx.nd.image.resize(mx.nd.array(pixels), size=size, interp=interp).asnumpy()
        resized = mx.img.imresize(image(pixels), *size, interp)
        assert_allclose(resized.asnumpy(), expected, atol=1.5, err_msg=str(size))


def test_resizing_heeds_plait_simd_and_gives_the_same_bytes():
    code = """
        pixels = np.random.default_rng(0).integers(0, 256, (50, 90, 3), np.uint8)
        image = mx.nd.array(pixels, dtype="uint8")
        try:
            print([mx.img.imresize(image, 37, 21, way).asnumpy().tobytes() for way in range(5)])
        except mx.MXNetError as error:
            print(error)
    """
    assert "PLAIT_SIMD must be one of" in run_child(code, PLAIT_SIMD="abacus")
    assert run_child(code, PLAIT_SIMD="baseline") == run_child(code)


def test_a_bad_resize_is_refused():
    for size, cause in [((0, 5), "0 by 5"), ((2**15, 2**15), "limit"), ((5, 5, 7), "interp")]:
        with pytest.raises((mx.MXNetError, ValueError), match=cause):
            mx.img.imresize(image(), *size)


def test_random_crops_reach_every_place_and_keep_their_limits():
    random.seed(0)
    crops = [mx.img.random_crop(image(), (28, 19)) for _ in range(60)]
    assert {box[:2] for _, box in crops} == set(np.ndindex(3, 2))
    for crop, (x, y, w, h) in crops:
        assert_array_equal(crop.asnumpy(), PIXELS[y : y + h, x : x + w])
    for _ in range(30):
        crop, (_, _, w, h) = mx.img.random_size_crop(image(), (8, 6), (0.2, 0.4), (1.5, 2))
        assert crop.shape == (6, 8, 3)
        assert 0.17 < w * h / 600 < 0.44
        assert 1.35 < w / h < 2.2


@pytest.mark.parametrize(
    "kind, mode", list(enumerate(["constant", "edge", "symmetric", "wrap", "reflect"]))
)
def test_borders(kind, mode):
    padded = mx.img.copyMakeBorder(image(), 1, 25, 0, 3, type=kind)
    assert_array_equal(padded.asnumpy(), np.pad(PIXELS, [(1, 25), (0, 3), (0, 0)], mode))


def test_a_border_may_have_a_colour():
    for options, colour in [({"value": 5}, [5, 5, 5]), ({"values": (5, 6, 7)}, [5, 6, 7])]:
        assert (
            mx.img.copyMakeBorder(image(), 1, 0, 0, 0, **options)[0, 4].asnumpy().tolist() == colour
        )


def test_rotation(rng):
    batch = rng.uniform(size=(2, 3, 5, 5)).astype(np.float32)
    turned = mx.img.imrotate(image(batch), mx.nd.array([90, 180])).asnumpy()
    assert_allclose(turned, [np.rot90(batch[i], i + 1, (1, 2)) for i in range(2)], atol=1e-5)
    ones = mx.nd.ones((1, 21, 31))
    assert mx.img.random_rotate(ones, (20, 40)).min() == 0
    assert mx.img.random_rotate(ones, (20, 40), zoom_in=True).min() > 0.9


def test_jitters_follow_their_formulas_and_leave_their_input():
    x = PIXELS.astype(np.float32)
    grey = x @ [[0.299], [0.587], [0.114]]
    factor = 1 + random.Random(1).uniform(-0.5, 0.5)
    source = image(x)
    for augmenter, expected in [
        (mx.img.BrightnessJitterAug(0.5), x * factor),
        (mx.img.ContrastJitterAug(0.5), grey.mean() + (x - grey.mean()) * factor),
        (mx.img.SaturationJitterAug(0.5), grey + (x - grey) * factor),
        (mx.img.RandomGrayAug(1), (x @ [[0.21], [0.72], [0.07]]).repeat(3, axis=2)),
        (mx.img.ColorNormalizeAug([1, 2, 3], [4, 5, 6]), (x - [1, 2, 3]) / [4, 5, 6]),
        (mx.img.SequentialAug([mx.img.HorizontalFlipAug(p) for p in (0, 1)]), x[:, ::-1]),
    ]:
        for given in (source, image()):
            random.seed(1)
            assert_allclose(augmenter(given).asnumpy(), expected, atol=1e-3)
    assert_array_equal(source.asnumpy(), x)

    turned = mx.img.HueJitterAug(0.5)(source).asnumpy()
    assert_allclose(turned @ [[0.299], [0.587], [0.114]], grey, atol=0.5)
    assert np.abs(turned - x).mean() > 10
    lit = mx.img.LightingAug(1, [0, 9, 0], [[0, 1, 0], [0, 2, 0], [0, 0, 0]])(source).asnumpy() - x
    assert lit[0, 0, 0] != 0
    assert_allclose(lit, np.broadcast_to(lit[0, 0, 0] * np.array([1, 2, 0]), x.shape), atol=1e-4)


@pytest.mark.parametrize(
    "source",
    [
        {"path_imgrec": "a.rec"},
        {"path_imgrec": "a.rec", "path_imgidx": "a.idx"},
        {"path_imglist": "a.lst", "path_root": "photos"},
        {"imglist": [[i, f"photos/{name}"] for i, name in enumerate(NAMES)]},
    ],
)
def test_every_source_gives_the_same_batches(source):
    batches = mx.img.ImageIter(4, SHAPE, **source)
    assert (batches.provide_data, batches.provide_label) == (
        [("data", (4, *SHAPE))],
        [("softmax_label", (4,))],
    )
    for numbers, pad in [([0, 1, 2, 3], 0), ([4, 5, 6, 0], 1)]:
        images = [picture(20, 30, phase=i).transpose(2, 0, 1).tolist() for i in numbers]
        assert step(batches)[:2] == ([images, numbers], pad)
    assert step(batches) is None


def epoch(batches):
    """The labels and the pad of each batch."""
    return [(arrays[1], pad) for arrays, pad, _ in iter(lambda: step(batches), None)]


def test_folders_are_classes():
    batches = mx.img.ImageIter(7, (1, 8, 8), path_root="photos", rand_crop=True, saturation=0.5)
    assert batches.classes == ["a", "b", "c"]
    assert epoch(batches) == [([0, 0, 0, 1, 1, 1, 2], 0)]


@pytest.mark.parametrize("index", [None, "a.idx"])
def test_a_list_chooses_and_labels_records(index):
    Path("b.lst").write_text(f"13\t{2**40 + 1}\t2\tx.jpg\n")
    files = {"path_imgrec": "a.rec", "path_imgidx": index, "path_imglist": "b.lst"}
    batch = mx.img.ImageIter(1, SHAPE, 2, dtype="int64", **files).next()
    assert batch.label[0].asnumpy().tolist() == [[2**40 + 1, 2]]
    assert_array_equal(batch.data[0].asnumpy()[0].transpose(1, 2, 0), picture(20, 30, phase=3))
    Path("b.lst").write_text("99\t1\tx.jpg\n")
    with pytest.raises(mx.MXNetError, match=r"the id 99, which 0 records of 'a.rec' have"):
        mx.img.ImageIter(1, SHAPE, **files)


def test_the_last_batch_is_discarded_or_rolls_over():
    batches = mx.img.ImageIter(3, SHAPE, path_imgrec="a.rec", last_batch_handle="discard")
    assert epoch(batches) == epoch(batches) == [([0, 1, 2], 0), ([3, 4, 5], 0)]
    for size in (3, 10):
        batches = mx.img.ImageIter(size, SHAPE, path_imgrec="a.rec", last_batch_handle="roll_over")
        labels = [label for _ in range(size) for row, _ in epoch(batches) for label in row]
        assert labels == list(range(7)) * size


@pytest.mark.parametrize("ending, count", [("pad", 2), ("discard", 1), ("roll_over", 1)])
def test_parts_have_as_many_batches_as_each_other(ending, count):
    options = {"path_imgrec": "a.rec", "shuffle": True, "last_batch_handle": ending}
    parts = [
        epoch(mx.img.ImageIter(2, SHAPE, num_parts=3, part_index=i, **options)) for i in range(3)
    ]
    assert list(map(len, parts)) == [count] * 3
    seen = [label for part in parts for row, pad in part for label in row[: 2 - pad]]
    assert len(set(seen)) == len(seen) == (7 if ending == "pad" else 6)


def augmented(**options):
    return mx.img.ImageIter(
        3,
        (3, 4, 4),
        path_imgrec="a.rec",
        shuffle=True,
        rand_resize=True,
        rand_mirror=True,
        inter_method=10,
        **EVERY_JITTER,
        **options,
    )


def test_epochs_differ_and_a_seed_repeats_them():
    batches, twin = augmented(seed=1), augmented(seed=1)
    assert step(batches) == step(twin) != step(augmented(seed=2))
    assert epoch(batches) == epoch(twin)
    assert epoch(batches) != epoch(batches)


@pytest.mark.parametrize("ending", ["pad", "discard", "roll_over"])
def test_it_resumes_anywhere(ending):
    assert_resumes_anywhere(lambda: augmented(last_batch_handle=ending), steps=9)
    with pytest.raises(ValueError, match="num_parts"):
        augmented(num_parts=2).set_state(augmented().get_state())


def test_it_resumes_under_prefetching():
    assert_resumes_anywhere(lambda: mx.io.PrefetchingIter(augmented()), steps=9)


def test_a_subclass_may_override_the_steps():
    class Doubled(mx.img.ImageIter):
        def next_sample(self):
            label, file = super().next_sample()
            return 2 * label, file

    assert epoch(Doubled(4, SHAPE, path_imgrec="a.rec"))[1] == ([8, 10, 12, 0], 1)


def test_a_bad_example_is_named_and_never_skipped():
    def fails(message, **options):
        batches = mx.img.ImageIter(7, **{"data_shape": SHAPE} | options)
        for _ in range(2):
            with pytest.raises(mx.MXNetError, match=message):
                batches.next()

    fails("record 0 at byte 0: it has 1 labels", path_imgrec="a.rec", label_width=2)
    fails("augmenters give the shape", path_imgrec="a.rec", data_shape=(3, 8, 8), aug_list=[])
    fails("labels .* are not int32", imglist=[[0.5, f"photos/{NAMES[0]}"]], dtype="int32")
    Path("photos", NAMES[2]).write_bytes(b"GIF89a")
    fails("'a.lst', line 3: 'a/2.PNG': it is a GIF", path_imglist="a.lst", path_root="photos")
    Path("a.rec").write_bytes(Path("a.rec").read_bytes()[:-8])
    fails(
        r"^'a.rec', key 16 at byte \d+: the file is cut", path_imgrec="a.rec", path_imgidx="a.idx"
    )


def test_a_module_learns_from_it():
    mx.random.seed(0)
    batches = mx.img.ImageIter(7, (3, 8, 8), path_imgrec="a.rec", resize=8, mean=True, std=True)
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=7)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
    module.fit(batches, num_epoch=30, optimizer_params={"learning_rate": 0.05})
    assert module.score(batches, "acc")[0][1] > 0.7


def observe(mx, pixels, jitters):
    """What either library gives for the same seeds."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    x, seen = mx.nd.array(pixels, dtype="uint8"), {}
    for trial in range(8):
        options = {"resize": 17 * (trial % 2), "rand_crop": trial > 1, "rand_resize": trial > 4}
        y = x
        steps = mx.img.CreateAugmenter(
            (3, 12, 9), rand_mirror=True, mean=True, std=True, **options, **jitters
        )
        for augmenter in steps:
            y = augmenter(y)
        seen[f"augmented{trial}"] = y.asnumpy()
    for interp in (0, 1, 2, 3, 4, 9):
        for size in (11, 33):
            seen[f"resized{interp},{size}"] = mx.img.resize_short(x, size, interp).asnumpy() / 30
    planes = x.transpose((2, 0, 1)).astype("float32")
    for zoom in ("zoom_in", "zoom_out"):
        seen[zoom] = mx.img.imrotate(planes, 30, **{zoom: True}).asnumpy()
    for ending in ("pad", "discard", "roll_over"):
        batches, rows = (
            mx.img.ImageIter(
                3, (3, 8, 8), path_imgrec="a.rec", path_imgidx="a.idx", last_batch_handle=ending
            ),
            [],
        )
        for _ in range(4):
            rows += [[*batch.label[0].asnumpy(), batch.pad] for batch in batches]
            batches.reset()
        seen[ending] = rows
    return seen, json.dumps([augmenter.dumps() for augmenter in steps])


@pytest.mark.peers
def test_it_matches_mxnet():
    call = f"seen, dumps = observe(mx, pixels, {EVERY_JITTER})\nout.update(seen, dumps=dumps)"
    snippet = f"import json, random\n{inspect.getsource(observe)}\n{call}"
    theirs = run_in_peer("mxnet", snippet, pixels=PIXELS)
    ours, dumps = observe(mx, PIXELS, EVERY_JITTER)
    assert dumps == theirs["dumps"]
    for name, values in ours.items():
        # The jitters magnify what two resizes have rounded.
        assert_allclose(values, theirs[name], atol=0.1 if "augm" in name else 0.05, err_msg=name)
