"""The pixels of `ImageRecordIter`, against Pillow's decoder and resampling in NumPy."""

import colorsys

import numpy as np
import pytest
from PIL import Image

import plait as mx
from support.image_records import decode, encode, noise, open_records, ramp
from support.peers import run_in_peer


@pytest.fixture
def views(pack):
    """`count` augmented copies of one image, with their channels last."""

    def make(image, size, count=1, channels=3, **options):
        path = pack([image if isinstance(image, bytes) else encode(image)] * count)
        batches = open_records(path, count, (channels, *size), **options)
        return batches.next().data[0].asnumpy().transpose(0, 2, 3, 1)

    return make


JPEGS = {
    "4:2:0": {"subsampling": 2},
    "4:2:2": {"subsampling": 1},
    "4:4:4": {"subsampling": 0},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 3},
    "grey": {"mode": "L"},
    "CMYK": {"mode": "CMYK"},
}


class TestDecoding:
    @pytest.mark.parametrize("kind", JPEGS)
    @pytest.mark.parametrize("size", [(1, 1), (9, 17), (48, 3), (67, 83)])
    def test_a_crop_has_the_pixels_of_the_whole_image(self, pack, kind, size):
        file = encode(noise(67, 83), "JPEG", **JPEGS[kind])
        # The same seed crops a picture of coordinates in the same places.
        crops, places = (
            open_records(pack([image] * 60, name=name), 60, (3, *size), rand_crop=True)
            for name, image in (("jpeg", file), ("ramp", encode(ramp(67, 83))))
        )
        whole = open_records(pack([file]), 1, (3, 67, 83)).next().data[0].asnumpy()[0]
        assert np.abs(whole.transpose(1, 2, 0) - decode(file)).max() <= 1
        for _ in range(7):  # Later epochs, beyond those read ahead, stop at the crop's last row.
            x, y, _ = places.next().data[0].asnumpy().astype(int).swapaxes(0, 1)
            assert np.array_equal(crops.next().data[0].asnumpy().swapaxes(0, 1), whole[:, y, x])
            crops.reset()
            places.reset()

    @pytest.mark.parametrize("format", ["JPEG", "PNG"])
    def test_one_channel_is_the_luma(self, views, format):
        file = encode(ramp(20, 30) * [8, 12, 1], format, quality=95)
        grey = views(file, (20, 30), channels=1)[0, ..., 0]
        assert np.abs(grey - decode(file) @ [0.299, 0.587, 0.114]).max() < 1.5

    def test_an_image_is_turned_upright(self, views):
        exif = Image.Exif()
        exif[0x0112] = 6
        file = encode(noise(8, 16), "JPEG", exif=exif)
        assert np.abs(views(file, (16, 8))[0] - np.rot90(decode(file), -1)).max() <= 1


def cubic(x):
    near, far = 1.25 * x**3 - 2.25 * x**2 + 1, -0.75 * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.where(x < 1, near, far * (x < 2))


def resampling(method, source, target):
    """The matrix that resizes one axis."""
    step, taps = source / target, np.arange(-8, source + 8)
    left = np.arange(target)[:, None] * source / target
    x = np.abs(taps + 0.5 - left - step / 2)
    weights = [
        1.0 * (taps == np.floor(left)),
        np.maximum(1 - x, 0),
        cubic(x),
        np.maximum(np.minimum(taps + 1, left + step) - np.maximum(taps, left), 0),
        np.sinc(x) * np.sinc(x / 4) * (x < 4),
    ][method]
    return weights / weights.sum(1, keepdims=True) @ np.eye(source)[taps.clip(0, source - 1)]


def resized(image, size, method=1):
    rows, columns = (resampling(method, image.shape[i], size[i]) for i in (0, 1))
    return (columns @ np.tensordot(rows, image, 1).clip(0, 255)).clip(0, 255)


def frames(images):
    """For views of a ramp: the source's coordinates at the centre, and of a step right and down."""
    xy = images[..., :2].astype(float)
    right = (xy[:, :, -1] - xy[:, :, 0]).mean(1) / (xy.shape[2] - 1)
    down = (xy[:, -1] - xy[:, 0]).mean(1) / (xy.shape[1] - 1)
    return xy.mean((1, 2)), right, down


def assert_spans(values, low, high, slack):
    assert values.min() == pytest.approx(low, abs=slack)
    assert values.max() == pytest.approx(high, abs=slack)


class TestGeometry:
    @pytest.mark.parametrize("method", range(5))
    @pytest.mark.parametrize(
        "source, side", [((40, 61), 17), ((23, 9), 31), ((2, 3), 7), ((90, 300), 3), ((1, 1), 2)]
    )
    def test_resize(self, views, method, source, side):
        image, size = noise(*source), [length * side // min(source) for length in source]
        ours = views(image, size, resize=side, inter_method=method)[0]
        assert np.abs(ours - resized(image, size, method)).max() < 1.4

    @pytest.mark.parametrize("side, method", [(10, 3), (50, 2)])
    def test_the_automatic_filter(self, views, side, method):
        image, size = noise(33, 33), (side, side)
        ours = views(image, size, resize=side, inter_method=9)[0]
        assert np.abs(ours - resized(image, size, method)).max() < 1.4

    def test_the_random_filter_is_any_of_the_five(self, views):
        ours = views(noise(33, 33), (10, 10), 40, resize=10, inter_method=10)
        assert len(np.unique(ours, axis=0)) == 5

    def test_resize_then_centre_crop_then_mirror(self, views):
        file = encode(noise(75, 100), "JPEG")
        expected = resized(decode(file), (32, 42))[3:28, 7:34][:, ::-1]
        assert np.abs(views(file, (25, 27), resize=32, mirror=True)[0] - expected).max() < 1.4

    def test_a_small_image_is_enlarged_to_cover_the_crop(self, views):
        image = noise(9, 12)
        assert np.abs(views(image, (12, 12))[0] - resized(image, (12, 16))[:, 2:14]).max() < 1.4

    def test_padded_crops_and_mirrors_reach_every_place(self, views):
        image = noise(3, 4)
        padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), constant_values=9).astype(np.float32)
        crops = [padded[y : y + 2, x : x + 3] for y in range(6) for x in range(6)]
        expected = np.unique(crops + [crop[:, ::-1] for crop in crops], axis=0)
        ours = views(image, (2, 3), 900, pad=2, fill_value=9, rand_crop=True, rand_mirror=True)
        assert np.array_equal(np.unique(ours, axis=0), expected)

    @pytest.mark.parametrize("turns", [1, 2, 3])
    @pytest.mark.parametrize("mirror", [1, -1])
    def test_quarter_turns_are_exact(self, views, turns, mirror):
        image = noise(9, 9)
        ours = views(image, (9, 9), rotate=90 * turns, mirror=mirror < 0)[0]
        assert np.array_equal(ours, np.rot90(image, turns)[:, ::mirror])

    def test_rotation_after_resize_matches_pillow(self, views):
        image = noise(30, 40)
        small = Image.fromarray(resized(image, (21, 28)).round().astype(np.uint8))
        expected = np.asarray(small.rotate(25, Image.Resampling.BILINEAR))
        ours = views(image, (21, 28), resize=21, rotate=25, fill_value=7)[0]
        assert np.abs(ours - expected)[5:-5, 6:-6].max() <= 3
        assert (ours[[0, 0, -1, -1], [0, -1, 0, -1]] == 7).all()

    def test_random_rotation_shear_scale_and_aspect(self, views):
        def draw(**options):
            centre, right, down = frames(views(ramp(101, 201), (41, 41), 200, **options))
            assert np.abs(centre - [100, 50]).max() <= 1.5
            return right, down

        right, _ = draw(max_rotate_angle=30)
        assert_spans(np.degrees(np.arctan2(right[:, 1], right[:, 0])), -30, 30, 2)
        assert_spans(draw(max_shear_ratio=0.3)[1][:, 0], -0.3, 0.3, 0.04)
        assert_spans(1 / draw(min_random_scale=0.5, max_random_scale=1.2)[0][:, 0], 0.5, 1.2, 0.05)
        right, down = draw(max_aspect_ratio=0.3)
        assert_spans(right[:, 0] / down[:, 1], 0.7, 1.3, 0.06)
        assert_spans(draw(min_crop_size=20, max_crop_size=80)[0][:, 0] * 41, 20, 80, 3)

    def test_random_resized_crop(self, views):
        options = {"min_random_area": 0.1, "max_random_area": 0.4}
        options |= {"min_aspect_ratio": 0.5, "max_aspect_ratio": 2, "random_resized_crop": True}
        centre, right, down = frames(views(ramp(200, 200), (30, 30), 300, **options))
        width, height = right[:, 0] * 30, down[:, 1] * 30
        assert_spans(width * height / 200**2, 0.1, 0.4, 0.015)
        assert_spans(np.log2(width / height), -1, 1, 0.1)
        assert_spans(np.array([centre[:, 0] - width / 2, centre[:, 0] + width / 2]), 0, 199, 2)

    def test_size_limits_cut_and_extend_the_canvas(self, views):
        options = {"min_img_size": 12, "max_img_size": 12, "rand_crop": True, "fill_value": 0}
        image = noise(8, 20)
        expected = np.pad(image[:, 4:16], ((2, 2), (0, 0), (0, 0)))
        assert np.array_equal(views(image, (12, 12), **options)[0], expected)


LUMA = np.array([0.299, 0.587, 0.114])


class TestColours:
    IMAGE = noise(5, 7) // 3 + 70

    @pytest.mark.parametrize(
        "option, centre",
        [
            ("brightness", 0),
            ("contrast", (IMAGE @ LUMA).mean()),
            ("saturation", (IMAGE @ LUMA)[..., None]),
            ("max_random_contrast", 0),
        ],
    )
    def test_a_jitter_scales_about_its_centre(self, views, option, centre):
        ours, away = views(self.IMAGE, (5, 7), 200, **{option: 0.4}) - centre, self.IMAGE - centre
        factors = (ours * away).sum((1, 2, 3), keepdims=True) / (away**2).sum()
        assert_spans(factors, 0.6, 1.4, 0.03)
        assert np.abs(ours - factors * away).max() < 1

    def test_values_clamp(self, views):
        ours = views(np.full((1, 1, 3), 200), (1, 1), 100, brightness=2)
        assert_spans(ours, 0, 255, 0)
        assert (ours == 255).mean() > 0.3

    @pytest.mark.parametrize("axis, option, unit", [(0, "h", 180), (1, "l", 255), (2, "s", 255)])
    def test_hue_lightness_and_saturation(self, views, axis, option, unit):
        def to_hls(pixels):
            return np.apply_along_axis(lambda rgb: colorsys.rgb_to_hls(*rgb / 255), -1, pixels)

        hues = [colorsys.hls_to_rgb(hue / 11, 0.45, 0.6) for hue in range(11)]
        image = (255 * np.array([hues])).round()
        ours = views(image, (1, 11), 100, **{f"random_{option}": 40})
        shifts = ((to_hls(ours) - to_hls(image) + 0.5) % 1 - 0.5) * unit
        assert_spans(shifts[..., axis], -40, 40, 4)
        assert np.ptp(shifts, axis=2).max() < 4
        assert np.abs(np.delete(shifts, axis, -1)).max() < 3

    def test_pca_noise_has_the_covariance_of_imagenet(self, views):
        shifts = views(np.full((1, 1, 3), 128), (1, 1), 1000, pca_noise=0.5)[:, 0, 0] - 128
        variances, directions = np.linalg.eigh(np.cov(shifts.T))
        assert np.sqrt(variances[1:]) == pytest.approx([4.794 / 2, 55.46 / 2], rel=0.1)
        assert np.abs(directions[:, 2]) == pytest.approx([0.5675, 0.5808, 0.5836], abs=0.01)

    @pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
    def test_mean_deviation_and_scale(self, views, dtype):
        options = {"mean_r": 10, "mean_b": -3.5, "std_g": 4, "std_b": 0.5, "scale": 0.25}
        ours = views(self.IMAGE, (5, 7), dtype=dtype, **options)[0]
        assert ours.dtype == dtype
        assert np.array_equal(ours, (self.IMAGE - [10, 0, -3.5]) / [1, 4, 0.5] / 4)

    def test_illumination_is_added_before_the_scale(self, views):
        ours = views(self.IMAGE, (5, 7), 200, max_random_illumination=20, scale=0.5)
        assert_spans(ours - self.IMAGE / 2, -10, 10, 0.5)

    def test_bytes(self, views, pack):
        image = noise(4, 4)
        signed = views(image, (4, 4), dtype="int8", mean_r=128, mean_g=100)[0]
        assert np.array_equal(signed, (image - [128, 100, 0]).clip(-128, 127))
        batches = mx.io.ImageRecordUInt8Iter(
            path_imgrec=pack([encode(image)]), data_shape=(3, 4, 4), batch_size=1
        )
        data = batches.next().data[0]
        assert data.dtype == batches.provide_data[0].dtype == np.uint8
        assert np.array_equal(data.asnumpy()[0].transpose(1, 2, 0), image)

    def test_the_mean_image_is_made_once_and_mirrors_with_the_image(self, pack, tmp_path):
        images = np.array([noise(4, 4, seed) for seed in range(3)])
        path, mean_path = pack(map(encode, images)), tmp_path / "mean.nd"
        planes = images.transpose(0, 3, 1, 2)
        ours = open_records(path, 3, mean_img=mean_path, mirror=True).next().data[0].asnumpy()
        assert np.allclose(ours, (planes - planes.mean(0))[..., ::-1], atol=1e-4)
        mx.nd.save(mean_path, [mx.nd.ones((3, 4, 4))])
        ours = open_records(path, 3, mean_img=mean_path).next().data[0].asnumpy()
        assert np.array_equal(ours, planes - 1)
        with pytest.raises(mx.MXNetError, match=r"mean.nd.* of shape \(3, 2, 8\)"):
            open_records(path, data_shape=(3, 2, 8), mean_img=mean_path)


@pytest.mark.peers
def test_matches_mxnet(pack):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [
        encode(noise(75, 100), "JPEG"),
        encode(noise(90, 50)),
        encode(noise(20, 30), "JPEG", "L"),
        encode(noise(60, 80), "JPEG", exif=exif),
    ]
    common = {"path_imgrec": str(pack(files)), "batch_size": 3, "data_shape": (3, 28, 32)}
    cases = [
        {"mirror": True, "mean_r": 120, "std_r": 2, "scale": 0.5},
        {"resize": 36},
        {"resize": 36, "inter_method": 0},
        {"resize": 28, "pad": 3, "fill_value": 9},
        {"resize": 64, "min_crop_size": 56, "max_crop_size": 56, "data_shape": (3, 56, 56)},
    ]
    snippet = f"""
        for i, case in enumerate({cases}):
            for j, batch in enumerate(mx.io.ImageRecordIter(**dict({common}, **case))):
                out[f"{{i}} {{j}}"] = batch.data[0].asnumpy()
                out[f"{{i}} {{j}} labels"] = np.append(batch.label[0].asnumpy(), batch.pad)
    """
    theirs = run_in_peer("mxnet", snippet)
    for i, case in enumerate(cases):
        for j, batch in enumerate(mx.io.ImageRecordIter(**common | case)):
            assert np.abs(batch.data[0].asnumpy() - theirs[f"{i} {j}"]).max() <= 2, (case, j)
            assert [*batch.label[0].asnumpy(), batch.pad] == theirs[f"{i} {j} labels"].tolist()
