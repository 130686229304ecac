import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait as mx
from support.ranks import launch, needs_mpi

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "train_resnet.py"


@pytest.fixture
def command(tmp_path, rng):
    """Trains on noisy images whose class is the direction of their stripes."""
    y, x = np.mgrid[:16, :16]
    for name, count in [("train", 193), ("test", 50)]:
        writer = mx.recordio.MXRecordIO(str(tmp_path / f"{name}.rec"), "w")
        for i, label in enumerate(rng.integers(3, size=count)):
            stripes = ([x, y, x + y][label] + rng.integers(4)) // 2 % 2
            image = (stripes[..., None] * 150 + rng.integers(100, size=(16, 16, 3))).astype("uint8")
            writer.write(mx.recordio.pack_img(mx.recordio.IRHeader(0, int(label), i, 0), image))
        writer.close()
    files = [tmp_path / "train.rec", tmp_path / "test.rec"]
    small = [
        "--classes=3",
        "--size=16",
        "--depth=10",
        "--width=8",
        "--epochs=8",
        "--batch=16",
        "--rate=0.5",
    ]
    return lambda folder: [sys.executable, EXAMPLE, *files, *small, "--folder", tmp_path / folder]


def accuracy(process):
    assert process.returncode == 0, process.stderr
    (percent,) = re.findall(r"Held-out accuracy: ([\d.]+)%", process.stdout)
    return float(percent)


def test_it_learns_and_ends_the_same_after_a_kill(command, tmp_path):
    assert accuracy(subprocess.run(command("whole"), capture_output=True, text=True)) > 90

    with subprocess.Popen(command("killed"), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch[2]"))
        process.kill()
    resumed = subprocess.run(command("killed"), capture_output=True, text=True)
    assert "Resuming from" in resumed.stderr
    assert "Epoch[0]" not in resumed.stderr
    whole, killed = (tmp_path / folder / "resnet-0008.params" for folder in ("whole", "killed"))
    assert killed.read_bytes() == whole.read_bytes()


def test_too_few_classes_are_refused(command):
    process = subprocess.run([*command("run"), "--classes=2"], capture_output=True, text=True)
    assert "--classes is 2, but a held-out image has the label 2" in process.stderr


@needs_mpi
def test_two_ranks_with_parts_of_unequal_size_learn_and_resume(command):
    first, again = (launch(2, [*command("run"), "--kvstore=dist_sync"]) for _ in range(2))
    assert accuracy(again) == accuracy(first) > 90
    assert "Epoch[" not in again.stderr


@pytest.mark.parametrize("depth, weights", [(18, 11_689_512), (50, 25_557_032)])
def test_the_networks_have_their_known_sizes(depth, weights):
    network = runpy.run_path(EXAMPLE)["resnet"](depth, 64, 224, 1000)
    shapes, _, _ = network.infer_shape(data=(1, 3, 224, 224))
    assert sum(map(np.prod, shapes[1:-1])) == weights
