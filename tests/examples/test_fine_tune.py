"""The fine-tuning example, on a small random network and images of three colours."""

import re

import numpy as np
import pytest

import plait as mx
from examples import fine_tune
from plait import nd, sym
from support.examples import refusal_of, run_example

OPTIONS = ["--size=8", "--batch=8", "--rate=0.05", "--mean", 99, 99, 99, "--std", 64, 64, 64]


def write_records(path, labels, rng):
    """The channel that a label names is the brightest."""
    with mx.recordio.MXRecordIO(str(path), "w") as records:
        for number, label in enumerate(labels):
            image = rng.integers(128, size=(10, 12, 3), dtype=np.uint8)
            image[..., int(label) % 3] += 100
            header = mx.recordio.IRHeader(0, label, number, 0)
            records.write(mx.recordio.pack_img(header, image, quality=1, img_fmt=".png"))


@pytest.fixture
def files(tmp_path, rng):
    net = sym.Convolution(sym.var("image"), kernel=(3, 3), num_filter=8, name="first")
    net = sym.relu(sym.BatchNorm(net, name="norm"))
    net = sym.Convolution(net, kernel=(1, 1), num_filter=8, name="second")
    net = sym.Pooling(net, global_pool=True, pool_type="avg", name="pool")
    net = sym.SoftmaxOutput(sym.FullyConnected(net, num_hidden=10, name="old"), name="prob")
    module = mx.mod.Module(net, ["image"], ["prob_label"])
    module.bind([("image", (1, 3, 8, 8))], for_training=False)
    mx.random.seed(0)
    module.init_params(mx.init.Xavier())
    module.save_checkpoint(tmp_path / "net", 0)
    for name, count in ("train.rec", 60), ("test.rec", 21):
        write_records(tmp_path / name, np.arange(count, dtype=float) % 3, rng)
    return [tmp_path / "net", 0, tmp_path / "train.rec", tmp_path / "test.rec"]


@pytest.mark.parametrize(
    "tuned, moving", [(0, set()), (1, {"second"}), (9, {"first", "norm", "second"})]
)
def test_it_learns_and_leaves_frozen_layers_alone(tuned, moving, files, tmp_path, capsys):
    run_example(fine_tune, *files, *OPTIONS, f"--tune={tuned}", "--output", tmp_path / "new")
    assert float(re.findall(r"accuracy ([\d.]+) on", capsys.readouterr().out)[-1]) > 0.9
    old, new = (nd.load(tmp_path / name) for name in ("net-0000.params", "new-0005.params"))
    assert new["arg:head1_weight"].shape == (3, 8)
    changed = [key for key in old.keys() & new if (old[key] != new[key]).asnumpy().any()]
    assert {re.split("[:_]", key)[1] for key in changed} == moving


def test_a_tuned_network_can_get_a_further_head(files, tmp_path, capsys):
    run_example(fine_tune, *files, *OPTIONS, "--epochs=1", "--output", tmp_path / "new")
    run_example(fine_tune, tmp_path / "new", 1, *files[2:], *OPTIONS, "--features=head1")
    assert "3 classes on head1; 8 of 8 weights are frozen" in capsys.readouterr().out


@pytest.mark.parametrize(
    "labels, options, message",
    [
        ([0.0, 1.5], [], "test.rec, record 1: [1.5] is not one class"),
        ([3.0], [], "test.rec has a class beyond the 3 of"),
        ([], [], "test.rec has no images"),
        ([0.0], ["--features=fc7"], "no layer 'fc7'; its last are first, norm"),
        ([0.0], ["--features=prob"], "lacks ['image', 'prob_label']"),
        ([0.0], ["--channels=1"], "'first_weight' needs shape (8, 1, 3, 3)"),
    ],
)
def test_a_fault_is_named(labels, options, message, files, rng, capsys):
    write_records(files[3], labels, rng)
    assert message in refusal_of(fine_tune, capsys, *files, *OPTIONS, *options)
