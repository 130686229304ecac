"""Images of bytes, and the choices that the random image operators make."""

import json

import numpy as np
import pytest
from scipy import stats

import plait as mx
from support.operator_calls import call_imperative, call_symbolic
from support.peers import run_in_peer

UNLIKELY = 1e-6
JITTER = {"brightness": 0.5, "contrast": 0.5, "saturation": 0.5, "hue": 0.3}


def exactly(factor):
    return {"min_factor": factor, "max_factor": factor}


ON_BYTES = [  # operator, attributes, how the result on floats becomes bytes
    ("random_brightness", exactly(1.25), np.floor),
    ("random_contrast", exactly(2), np.floor),
    ("random_saturation", exactly(2), np.floor),
    ("random_hue", exactly(0.125), lambda y: np.floor(y + 0.5)),
    ("adjust_lighting", {"alpha": (2, 9, 1)}, np.floor),
    *(("resize", {"size": (13, 11), "interp": i}, lambda y: np.floor(y + 0.5)) for i in range(5)),
]


@pytest.fixture(autouse=True)
def _seed():
    mx.random.seed(0)


@pytest.fixture
def photo(rng):
    return rng.integers(0, 256, (7, 9, 3), dtype=np.uint8)


def image(name, x, /, **attrs):
    return call_imperative(mx, f"_image_{name}", attrs, [x]).outputs[0]


@pytest.mark.parametrize("name, attrs, to_whole", ON_BYTES)
def test_bytes_saturate(name, attrs, to_whole, photo):
    expected = to_whole(image(name, photo.astype(np.float32), **attrs)).clip(0, 255)
    np.testing.assert_array_equal(image(name, photo, **attrs), expected.astype("u1"), strict=True)


@pytest.mark.parametrize("factor, level", [(1e30, 255), (-1e30, 0), (np.nan, 0)])
def test_any_brightness_gives_bytes(factor, level, photo):
    y = image("random_brightness", photo, **exactly(factor))
    np.testing.assert_array_equal(y, np.where(photo > 0, level, 0))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 1025, 1028])
@pytest.mark.parametrize("name, axis", [("left_right", 1), ("top_bottom", 0)])
def test_flips_of_narrow_and_wide_images(name, axis, width, rng):
    x = rng.integers(0, 256, (2, width, 3), dtype=np.uint8)
    np.testing.assert_array_equal(image(f"flip_{name}", x), np.flip(x, axis))


@pytest.mark.peers
def test_bytes_are_within_a_level_of_mxnets(photo):
    calls = [row[:2] for row in ON_BYTES if row[0] != "random_saturation"]
    snippet = """
        import json
        for i, (name, attrs) in enumerate(json.loads(str(calls))):
            out[str(i)] = getattr(mx.nd.image, name)(mx.nd.array(x, dtype="uint8"), **attrs)
    """
    results = run_in_peer("mxnet", snippet, x=photo, calls=json.dumps(calls))
    for i, (name, attrs) in enumerate(calls):
        assert np.abs(image(name, photo, **attrs).astype(int) - results[str(i)]).max() <= 1, name


@pytest.mark.parametrize(
    "name, attrs",
    [
        ("random_contrast", exactly(1)),
        ("random_saturation", exactly(1)),
        ("random_hue", exactly(1)),
        ("random_color_jitter", dict.fromkeys(JITTER, 0)),
        *(("resize", {"size": (9, 7), "interp": i}) for i in range(5)),
    ],
)
def test_no_change_changes_no_byte(name, attrs, photo):
    np.testing.assert_array_equal(image(name, photo, **attrs), photo)


@pytest.mark.parametrize("name", ["random_saturation", "random_hue", "random_lighting"])
def test_a_grey_image_has_no_colour_to_change(name, photo):
    attrs = {"alpha_std": 1} if name == "random_lighting" else exactly(0.3)
    np.testing.assert_array_equal(image(name, photo[..., :1], **attrs), photo[..., :1])


@pytest.mark.parametrize("name, axis", [("left_right", 2), ("top_bottom", 1)])
def test_each_image_tosses_its_own_coin(name, axis, rng):
    x = rng.random((1000, 2, 3, 3))
    result = call_symbolic(mx, f"_image_random_flip_{name}", {}, [x], heads=[x])
    (y,) = result.outputs
    flipped = (y != x).any((1, 2, 3))
    assert stats.binomtest(flipped.sum(), 1000).pvalue > UNLIKELY
    np.testing.assert_array_equal(y[flipped], np.flip(x[flipped], axis))
    np.testing.assert_array_equal(result.gradients[0], y)


@pytest.mark.parametrize(
    "name, attrs",
    [
        ("random_brightness", {"min_factor": 0.5, "max_factor": 1.5}),
        ("random_color_jitter", {**dict.fromkeys(JITTER, 0), "brightness": 0.5}),
    ],
)
def test_each_image_draws_its_own_factor(name, attrs):
    y = image(name, np.ones((1000, 2, 1, 3)), **attrs).reshape(1000, -1)
    assert (y == y[:, :1]).all()
    assert stats.kstest(y[:, 0], stats.uniform(0.5, 1).cdf).pvalue > UNLIKELY


def test_random_lighting_draws_three_normal_amounts():
    black = np.zeros((1, 1, 3))
    components = [image("adjust_lighting", black, alpha=tuple(unit)) for unit in np.eye(3).tolist()]
    y = image("random_lighting", np.zeros((1000, 1, 1, 3)), alpha_std=2)
    amounts = y.reshape(-1, 3) @ np.linalg.inv(np.reshape(components, (3, 3))) / 2
    assert stats.kstest(amounts.ravel(), "norm").pvalue > UNLIKELY
    np.testing.assert_allclose(np.cov(amounts.T), np.eye(3), atol=0.2)


def test_jitter_makes_its_changes_in_either_order():
    """Red turned and then greyed is lighter or darker. Greyed first, it keeps red's grey."""
    red = np.tile([1.0, 0, 0], (1000, 1, 1, 1))
    y = image("random_color_jitter", red, brightness=0, contrast=0, saturation=0.9, hue=0.3)
    least, most = y.min(-1), y.max(-1)
    greyed_first = np.isclose(least + 0.299 * (most - least), 0.299, rtol=0, atol=1e-12)
    assert stats.binomtest(greyed_first.sum(), 1000).pvalue > UNLIKELY


@pytest.mark.parametrize("channels", [1, 3])
def test_the_gradient_of_jitter_in_every_order(channels, rng):
    def run(x):
        mx.random.seed(0)
        return call_symbolic(mx, "_image_random_color_jitter", JITTER, [x], heads=[dy])

    x, dy, direction = rng.random((3, 100, 2, 2, channels))
    up, down = (run(x + step * direction).outputs[0] for step in (1e-7, -1e-7))
    expected = np.sum((up - down) / 2e-7 * dy, (1, 2, 3))
    actual = np.sum(run(x).gradients[0] * direction, (1, 2, 3))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    "name, shape, attrs, message",
    [
        ("to_tensor", (2, 3), {}, "height, width, channels"),
        ("crop", (2, 3, 1), {"x": 1, "y": 0, "width": 3, "height": 2}, "3 wide and 2 high at x=1"),
        ("normalize", (3, 2, 2), {"mean": (1, 2)}, "1 or 3 numbers, got 2 and 1"),
        ("random_hue", (2, 2, 4), exactly(0), "1 or 3 channels, got 4"),
        ("adjust_lighting", (2, 2, 3), {"alpha": (1, 2)}, "must have 3 numbers"),
        ("resize", (2, 2, 3), {"size": (3, 0)}, "one or two positive numbers"),
        ("resize", (0, 2, 3), {"size": 3}, "no pixels"),
        ("resize", (2, 2, 3), {"size": 3, "interp": 9}, "interp=9"),
    ],
)
def test_mistakes(name, shape, attrs, message):
    with pytest.raises(mx.MXNetError, match=message):
        image(name, np.ones(shape), **attrs)
