import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import sym

Image = pytest.importorskip("PIL.Image")

DATA = sym.var("data")


@pytest.fixture
def pixels(plait, rng):
    """Those of a.png, which is 6 high and 8 wide."""
    values = rng.integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(values).save("a.png")
    return values


@pytest.fixture
def echo(plait):
    """Runs a model that gives back its input."""
    sym.identity(DATA).save("echo-symbol.json")

    def run(arguments):
        assert plait.text(f"predict echo {arguments} --output out.npy") == ""
        return np.load("out.npy")

    return run


def test_layouts(echo, pixels):
    grey = np.asarray(Image.open("a.png").convert("L"))
    assert_array_equal(echo("a.png"), [pixels.transpose(2, 0, 1)])
    assert_array_equal(echo("a.png --shape 1,6,8,3"), [pixels])
    assert_array_equal(echo("a.png --shape 32,1,6,8"), [[grey]])
    assert_array_equal(echo("a.png --shape 1,6,8"), [grey])
    assert_array_equal(echo("a.png --shape 1,36 --crop"), [grey[:, 1:7].ravel()])


def test_normalisation(echo, pixels):
    got = echo("a.png --shape 1,6,8,3 --bgr --scale 1/255 --mean 0.1,0.2,0.3 --std 0.5")
    assert_allclose(got[0], (pixels[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / 0.5, atol=1e-6)


def test_resizing(echo, pixels):
    means = pixels.reshape(2, 3, 4, 2, 3).mean((1, 3))
    assert_allclose(echo("a.png --shape 1,2,4,3")[0], means, atol=0.51)
    larger = Image.open("a.png").resize((24, 12), Image.Resampling.BILINEAR)
    assert_allclose(echo("a.png --shape 1,12,24,3")[0], larger, atol=1.01)


def test_a_jpeg_is_known_by_its_contents_and_turned_upright(echo, pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save("photo.npy", "JPEG", exif=exif)
    upright = np.rot90(np.asarray(Image.open("photo.npy")), -1)
    assert_allclose(echo("photo.npy")[0].transpose(1, 2, 0), upright, atol=1)


def test_the_graphs_own_shape_is_the_default(plait, pixels):
    sym.identity(sym.var("data", shape=(16, 3, 4, 5))).save("g.json")
    assert plait.json("predict g.json a.png")[0]["outputs"][0]["shape"] == [1, 3, 4, 5]


@pytest.mark.parametrize("device", ["", pytest.param("--gpu", marks=pytest.mark.gpu)])
def test_top_classes(device, plait, save_model, pixels):
    graph = sym.SoftmaxOutput(sym.FullyConnected(DATA, num_hidden=4, name="fc"), name="prob")
    weights = save_model("m", graph, data=(1, 48))
    grey = np.asarray(Image.open("a.png").convert("L")).ravel() / 255
    scores = np.exp(weights["fc_weight"] @ grey + weights["fc_bias"])
    scores /= scores.sum()
    names = ["zéro", "one thing", "two", "three"]
    Path("labels.txt").write_text("\n".join(names), "utf-8")

    line = f"predict m --top 3 a.png --scale 1/255 a.png --labels labels.txt {device}"
    first, second = plait.json(line)
    assert first == second
    (top,) = first["outputs"][0]["top"]
    best = np.argsort(-scores)[:3]
    assert [(x["class"], x["label"]) for x in top] == [(i, names[i]) for i in best]
    assert_allclose([x["score"] for x in top], scores[best], rtol=1e-4)
    rows = [f"  {scores[i]:.4f}  {i}  {names[i]}" for i in best]
    assert plait.text(line).splitlines() == ["a.png", *rows] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_label_files(encoding, end, plait, echo):
    np.save("x.npy", [[3, np.nan, 2]])
    Path("labels").write_bytes(end.join(["café", "", "b c ", "", ""]).encode(encoding))
    (top,) = plait.json("predict echo x.npy --labels labels")[0]["outputs"][0]["top"]
    assert [(x["label"], x["score"]) for x in top] == [("café", 3), ("b c", 2), ("", None)]


def test_arrays_of_any_kind_are_joined(plait, save_model, rng):
    weights = save_model("m", sym.FullyConnected(DATA, num_hidden=2, name="fc"), data=(1, 3))
    x = rng.integers(0, 9, (4, 3))
    np.save("one.npy", x[0].astype(np.uint8))
    np.save("lr=3.npy", np.asfortranarray(x[1:].astype(">f8")))
    plait.text("predict m one.npy lr=3.npy -o out")
    assert_allclose(np.load("out"), x @ weights["fc_weight"].T + weights["fc_bias"], atol=1e-5)


def test_half_precision_weights_decide_the_inputs_dtype(plait):
    graph = sym.FullyConnected(DATA, sym.var("w"), num_hidden=1, no_bias=True)
    mx.model.save_checkpoint("m", 0, graph, {"w": mx.nd.array([[2, 3]], dtype="float16")}, {})
    np.save("x.npy", [[1.0, 2.0]])
    plait.text("predict m x.npy -o y.npy")
    assert (np.load("y.npy").dtype, np.load("y.npy").item()) == (np.float16, 8)


def test_several_inputs_and_outputs(plait):
    a, b = sym.var("a"), sym.var("b")
    sym.Group([sym.elemwise_add(a, b, name="sum"), sym.elemwise_sub(a, b, name="gap")]).save(
        "g.json"
    )
    for value in (1, 2, 7):
        np.save(f"{value}.npy", [[value]])
    files = "predict g.json b=1.npy b=2.npy 7.npy"
    plait.text(f"{files} -o all.npz")
    with np.load("all.npz") as saved:
        assert {k: v.tolist() for k, v in saved.items()} == {
            "sum_output": [[8], [9]],
            "gap_output": [[6], [5]],
        }
    for name in ("gap", "gap_output", "1"):
        plait.text(f"{files} --select {name} -o one.npy")
        assert np.load("one.npy").tolist() == [[6], [5]]
    assert "--select" in plait.error(f"{files} -o one.npy")
    assert "a=1.npy" in plait.error("predict g.json 1.npy")
    assert "add b=FILE" in plait.error("predict g.json a=1.npy")
    assert "one file or 3" in plait.error(f"{files} 7.npy 7.npy")


def test_a_reshaped_label_needs_nothing(plait):
    sym.SoftmaxOutput(DATA, sym.reshape(sym.var("my_label"), (-1,))).save("g.json")
    np.save("x.npy", np.zeros((3, 2)))
    assert plait("predict g.json x.npy -o y.npy") == (0, "", "")
    assert_allclose(np.load("y.npy"), np.full((3, 2), 0.5))


def test_a_label_that_changes_the_output_is_pointed_out(plait):
    (DATA + sym.var("label")).save("g.json")
    np.save("x.npy", [[3]])
    assert "add label=FILE" in plait("predict g.json x.npy").err
    assert plait("predict g.json x.npy label=x.npy -o y.npy") == (0, "", "")
    assert np.load("y.npy") == 6


class MakesAFile:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_nothing_is_unpickled(plait, echo):
    np.save("x.npy", np.array([MakesAFile()]))
    assert "x.npy: cannot read the array" in plait.error("predict echo x.npy")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("absent.jpg", "absent.jpg: No such file"),
        ("a.png", "at its own size, 8 by 6; give the shape to resize it to, as in --shape data="),
        ("cut.png --shape 1,3,8,8", "cut.png: the PNG is cut off"),
        ("cut.npy", "cut.npy: cannot read the array"),
        ("text.npy", "not real numbers"),
        ("two.txt", "two.txt: it is not a JPEG or a PNG"),
        ("last.npy", "does not take data=8,8,3"),
        ("last.npy --shape 1,3,8,8", "its shape is 8,8,3, but --shape says 1,3,8,8"),
        ("last.npy --mean 1", "only to images"),
        ("a.png --shape 3,8,8", "needs a batch"),
        ("a.png --shape 1,1,8,8 --mean 1,2,3", "takes grey"),
        ("a.png --shape 1,3,8,8 --labels two.txt", "2 lines, which fits none of softmax_output"),
        ("a.png --shape 1,3,8,8 --select fc", "no output 'fc'"),
        ("a.png --shape 1,3,8,8 -o no/such.npy", "no/such.npy"),
    ],
)
def test_mistakes_get_one_line(arguments, message, plait, net, pixels):
    np.save("last.npy", np.zeros((8, 8, 3)))
    np.save("text.npy", ["a"])
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:99])
    Path("cut.npy").write_bytes(Path("last.npy").read_bytes()[:-9])
    Path("two.txt").write_text("a\nb\n")
    assert message in plait.error(f"predict net {arguments}")


@pytest.mark.parametrize("order", [1, -1])
def test_a_name_with_its_prefix_wins(order, plait):
    (sym.var("data") * sym.var("w")).save("g.json")
    arrays = [("arg:w", mx.nd.array([2, 3])), ("w", mx.nd.array([9, 9]))]
    mx.nd.save("g.params", dict(arrays[::order]))
    np.save("x.npy", [5, 7])
    plait.text("predict g.json x.npy -o y.npy")
    assert np.load("y.npy").tolist() == [10, 21]


def test_missing_weights_are_named(plait, net, pixels):
    arrays = mx.nd.load("net-0000.params")
    del arrays["arg:fc_bias"]
    mx.nd.save("net-0000.params", arrays)
    assert "lacks the weights fc_bias" in plait.error(
        "predict net-symbol.json net-0000.params a.png"
    )
    os.remove("net-0000.params")
    assert "no .params beside" in plait.error("predict net a.png")


@pytest.mark.parametrize(
    "name, shape",
    [("mnist-mlp", (1, 1, 28, 28)), ("mtcnn-det2", (1, 3, 24, 24)), ("linreg", (1, 2))],
)
def test_sample_checkpoints_agree_with_an_executor(name, shape, plait, shared_data, rng):
    prefix, x = shared_data / "checkpoints" / name, rng.uniform(size=shape)
    graph, weights, states = mx.model.load_checkpoint(prefix, 0)
    executor = graph.simple_bind(mx.cpu(), "null", data=shape)
    executor.copy_params_from(weights, states)
    np.save("x.npy", x)
    plait.text("predict", prefix, "x.npy", "-o", "y.npz")
    with np.load("y.npz") as saved:
        for got, expected in zip(saved.values(), executor.forward(data=x), strict=True):
            assert_allclose(got, expected.asnumpy(), rtol=1e-5)
