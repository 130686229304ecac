"""A run that is stopped, or killed, goes on in another process as if it had not been."""

import contextlib
import os
import random
import signal
import subprocess
import time

import numpy as np
import pytest

import plait as mx
from support.child import child_command, run_child

TRAINING = """
    mx.random.seed(1)
    np.random.seed(2)
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=64, name="hidden")
    x = mx.sym.Dropout(mx.sym.relu(mx.sym.BatchNorm(x, name="norm")), p=0.3)
    x = mx.sym.FullyConnected(x, num_hidden=3, name="out")
    network = mx.sym.SoftmaxOutput(x, name="softmax")
    rates = {"learning_rate": 0.01, "lr_scheduler": mx.lr_scheduler.FactorScheduler(3, 0.9)}
    adam = {"optimizer": "adam", "optimizer_params": rates}
    X, Y = np.random.normal(size=(54, 20)), np.arange(54) % 3
"""


@pytest.mark.parametrize("device", ["cpu(1)", pytest.param("gpu(0)", marks=pytest.mark.gpu)])
def test_states_saved_mid_schedule_go_on_in_a_new_process_on_another_device(
    device, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    step = """
        mx.random.seed(5)
        module.forward_backward(mx.io.DataBatch([mx.nd.array(X[:9])], [mx.nd.array(Y[:9])]))
        module.update()
        print(module._optimizer.num_update, module._optimizer.learning_rate)
        module.save_params(name)
    """
    first = """
        module, name = mx.mod.Module(network), "straight"
        module.fit(mx.io.NDArrayIter(X, Y, 9), num_epoch=2, **adam)
        module.save_checkpoint("net", 2, save_optimizer_states=True)
    """
    second = f"""
        module, name = mx.mod.Module.load("net", 2, True, context=mx.{device}), "resumed"
        module.bind([("data", (9, 20))], [("softmax_label", (9,))])
        module.init_optimizer(**adam)
    """
    printed = run_child(TRAINING, first, step)
    assert list(map(float, printed.split())) == [13, pytest.approx(0.01 * 0.9**4)]
    assert run_child(TRAINING, second, step) == printed
    straight, resumed = mx.nd.load("straight"), mx.nd.load("resumed")
    # BatchNorm leaves this bias a gradient of rounding errors alone, which Adam scales up.
    for name in straight.keys() - {"arg:hidden_bias"}:
        tolerance = 1e-5 if "gpu" in device else 0
        np.testing.assert_allclose(resumed[name], straight[name], rtol=0, atol=tolerance)


# The parent lets it have one batch for each byte of input, so that no run ends before its kill.
FIT = """
    def report(param):
        print(param.epoch, param.nbatch, param.eval_metric.get(), flush=True)
        os.read(0, 1)

    module = mx.mod.Module(network)
    checkpoint = mx.resume.Checkpointer("run", batches=2) if sys.argv[1:] else None
    module.fit(data, None, "ce", None, report, num_epoch=15, checkpoint=checkpoint, **adam)
    module.save_checkpoint("end", 0, save_optimizer_states=True)
"""


def arrays(folder):
    return "data = mx.io.NDArrayIter(X, Y, 8, shuffle=True)"


def images(folder):
    pixels = np.random.default_rng(0).integers(0, 256, (54, 12, 12, 3), np.uint8)
    with contextlib.closing(
        mx.recordio.MXIndexedRecordIO(str(folder / "a.idx"), str(folder / "a.rec"), "w")
    ) as records:
        for i, image in enumerate(pixels):
            records.write_idx(i, mx.recordio.pack_img((0, i % 3, i, 0), image))
    return """
        data = mx.io.ImageRecordIter(
            path_imgrec="a.rec", path_imgidx="a.idx", data_shape=(3, 8, 8), batch_size=8,
            shuffle=True, rand_crop=True, rand_mirror=True, brightness=0.3, scale=1 / 255)
    """


def kill_soon(command, choice, aims_at_save):
    """Returns the lines that the run printed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            batches = choice.randint(1, 3)
            os.write(process.stdin.fileno(), bytes(batches + 1))
            lines = [process.stdout.readline().strip() for _ in range(batches)]
            deadline = time.monotonic() + (0.05 if aims_at_save else choice.uniform(0, 0.003))
            while time.monotonic() < deadline and not (aims_at_save and temporaries()):
                pass
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    return lines


def temporaries():
    return [name for name in os.listdir("run") if name.endswith(".tmp")]


@pytest.mark.alone
@pytest.mark.parametrize("data", [arrays, images])
def test_a_run_killed_at_twenty_moments_ends_as_an_unbroken_one(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = child_command(TRAINING, data(tmp_path), FIT)

    def finish(*arguments):
        output = subprocess.check_output(
            [*command, *arguments], stdin=subprocess.DEVNULL, text=True
        )
        files = [(tmp_path / f"end-0000.{end}").read_bytes() for end in ("params", "states")]
        return output.splitlines(), files

    expected_lines, expected_files = finish()
    choice = random.Random(0)
    for kill in range(20):
        assert set(kill_soon([*command, "resume"], choice, kill % 2)) <= set(expected_lines)
    lines, files = finish("resume")
    assert files == expected_files
    assert 0 < len(lines) < len(expected_lines) - 5
    assert lines == expected_lines[-len(lines) :]
    assert len(os.listdir("run")) == 1
