"""The demo, on a small generated data set."""

import gzip
import hashlib
import re
import subprocess
import sys

import numpy as np
import pytest

import plait as mx
from plait._demo import DemoError, dataset, download, job
from plait._demo.__main__ import main
from support.demo_data import idx, write_data_set
from support.peers import run_in_peer

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


@pytest.fixture
def data(tmp_path):
    return write_data_set(tmp_path / "data")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder in which the demo has run as a program, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "plait._demo", "--data", write_data_set(folder / "data")]
    return folder, subprocess.check_output(command, cwd=folder, text=True)


def test_it_learns_saves_and_predicts(finished):
    folder, log = finished
    assert float(re.search(r"Test accuracy: ([\d.]+)% on 70 images", log)[1]) > 90
    assert "Epoch 3/3  100%" in log
    assert "\x1b" not in log
    first = dataset.CLASSES[dataset.load(folder / "data", "t10k").labels[0]]
    confidence = re.search(rf" 0  {first} +([\d.]+%)", log)[1]
    assert log.endswith(f"from a C program: {first}, with confidence {confidence}\n")
    assert (folder / "demo-output/fashion-mnist-0003.params").exists()


@pytest.mark.peers
def test_mxnet_predicts_the_same_from_its_checkpoint(finished):
    folder, _ = finished
    prefix = folder / "demo-output/fashion-mnist"
    images = dataset.load(folder / "data", "t10k").images
    snippet = """
        module = mx.mod.Module.load(str(prefix), 3)
        module.bind([("data", images.shape)], for_training=False)
        out["probabilities"] = module.predict(mx.nd.array(images))
    """
    expected = run_in_peer("mxnet", snippet, prefix=str(prefix), images=images)["probabilities"]
    np.testing.assert_allclose(job.predict(images, prefix, 3, mx.cpu()), expected, atol=1e-5)


def test_it_repeats_exactly_and_draws_a_bar_on_a_terminal(data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    examples = dataset.load(data, "t10k")
    for name in "ab":
        job.train(examples, 1, tmp_path / name, mx.cpu())
    assert (tmp_path / "a-0001.params").read_bytes() == (tmp_path / "b-0001.params").read_bytes()
    assert "\r\x1b[KEpoch 1/1  [================]  loss" in capsys.readouterr().out


DAMAGE = [  # file, its new content from its old, what the message says
    (IMAGES, lambda old: old[:-1], "is damaged: .* 501,760 bytes, but it holds 501,759"),
    (IMAGES, lambda old: gzip.compress(old)[:-99], "is damaged"),
    (IMAGES, lambda old: gzip.compress(old)[:20] + bytes(99), "is damaged"),
    (IMAGES, lambda old: b"", "is not an IDX file"),
    (IMAGES, lambda old: b"<html>Not found</html>", "is not an IDX file"),
    (IMAGES, lambda old: idx(np.zeros((640, 32, 32))), "should hold 28x28 images"),
    (IMAGES, lambda old: idx(np.zeros((0, 28, 28))), "should hold 28x28 images"),
    (LABELS, lambda old: idx(np.zeros(5)), "has 5 labels for the 640 images"),
    (LABELS, lambda old: old[:-1] + bytes([10]), "has the label 10"),
]


@pytest.mark.parametrize("name, damage, message", DAMAGE)
def test_a_damaged_file_is_named(name, damage, message, data, tmp_path):
    (data / name).write_bytes(damage((data / name).read_bytes()))
    with pytest.raises(SystemExit, match=f"{name} {message}"):
        main(["--data", str(data), "--output", str(tmp_path)])


def test_a_missing_file_is_named(data, tmp_path):
    (data / LABELS).unlink()
    with pytest.raises(SystemExit, match=f"{LABELS} is missing"):
        main(["--data", str(data), "--output", str(tmp_path)])


def test_an_unusable_output_folder_is_named_before_training(data):
    with pytest.raises(SystemExit, match=f"cannot make the folder .*{LABELS}"):
        main(["--data", str(data), "--output", str(data / LABELS)])


def test_a_missing_gpu_is_named_before_the_data_is_read(tmp_path):
    with pytest.raises(SystemExit, match=r"gpu\(99\)"):
        main(["--data", str(tmp_path / "absent"), "--gpu", "99"])


class TestDownload:
    @pytest.fixture(autouse=True)
    def source(self, tmp_path, monkeypatch):
        """A machine without the data set, and a download location that holds one small file."""
        source = tmp_path / "remote.gz"
        source.write_bytes(gzip.compress(b"content"))
        monkeypatch.setattr(download, "URL", tmp_path.as_uri())
        monkeypatch.setattr(download, "SHA256", {"remote": hashlib.sha256(b"content").hexdigest()})
        monkeypatch.setattr(dataset, "DEBIAN_FOLDER", tmp_path / "debian")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        return source

    def test_the_systems_copy_comes_first(self):
        dataset.DEBIAN_FOLDER.mkdir()
        assert dataset.find_folder() == dataset.DEBIAN_FOLDER

    def test_only_a_missing_or_damaged_file_is_fetched(self, source):
        cached = dataset.find_folder() / source.name
        cached.write_bytes(b"damaged")
        dataset.find_folder()
        source.unlink()
        assert dataset.find_folder() == cached.parent
        assert gzip.decompress(cached.read_bytes()) == b"content"

    @pytest.mark.parametrize("content", [gzip.compress(b"other"), b"<html>"], ids=["other", "html"])
    def test_wrong_content_is_not_kept(self, content, source, tmp_path):
        source.write_bytes(content)
        with pytest.raises(DemoError, match=r"remote\.gz does not have the expected SHA-256"):
            dataset.find_folder()
        assert not any((tmp_path / "cache/plait/fashion-mnist").iterdir())

    def test_failure_suggests_a_way_out(self, source):
        source.unlink()
        with pytest.raises(DemoError, match=r"cannot download .*remote\.gz.*--data DIR"):
            dataset.find_folder()
