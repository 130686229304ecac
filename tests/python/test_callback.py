"""The callbacks that report on training. test_module.py has those that save it."""

import io
import logging
import struct
import sys

import numpy as np
import pytest

import plait as mx
from plait.model import BatchEndParam
from support.child import run_child
from support.peers import run_in_peer

LOGGED = """
    import logging
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger().addHandler(handler)
    logging.getLogger().setLevel(logging.INFO)
    metric = mx.metric.create(["acc", "mae"])
    metric.update([mx.nd.array([1, 2])], [mx.nd.array([1, 5])])
    for nbatch in (0, 2, 7):
        mx.callback.ProgressBar(7, 10)(mx.model.BatchEndParam(3, nbatch, metric, None))
    for callback in (mx.callback.LogValidationMetricsCallback(), mx.callback.log_train_metric(2)):
        for measure in (metric, None):
            callback(mx.model.BatchEndParam(3, 4, measure, None))
    out["lines"] = repr(lines)
"""
LINES = [
    "[----------] 0%\r",
    "[===-------] 29%\r",
    "[==========] 100%\r",
    "Epoch[3] Validation-accuracy=0.500000",
    "Epoch[3] Validation-mae=1.500000",
    "Iter[3] Batch[4] Train-accuracy=0.500000",
    "Iter[3] Batch[4] Train-mae=1.500000",
]


def test_what_is_logged():
    program = f"import plait as mx\nout = {{}}\nif True:{LOGGED}print(out['lines'])"
    assert run_child(program).strip() == repr(LINES)


@pytest.mark.peers
def test_mxnet_logs_the_same():
    assert str(run_in_peer("mxnet", LOGGED)["lines"]) == repr(LINES)


class Counted(mx.metric.EvalMetric):
    """Its value is how often it has been read."""

    reads = 0

    def get(self):
        self.reads += 1
        return self.name, self.reads


def test_a_speedometer_reads_the_clock_after_it_has_waited(monkeypatch, caplog):
    metric = Counted("reads")
    monkeypatch.setattr(mx.callback.time, "perf_counter", lambda: 4 * metric.reads)
    speedometer = mx.callback.Speedometer(batch_size=10, frequent=2)
    with caplog.at_level(logging.INFO):
        for nbatch in range(3):
            speedometer(BatchEndParam(0, nbatch, metric, None))
    assert caplog.messages == ["Epoch[0] Batch [0-2]\tSpeed: 5.00 samples/sec\treads=1.000000"]


def fit(**callbacks):
    """Two epochs of four batches, of which every example is classified rightly."""
    batches = mx.io.NDArrayIter(np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4), batch_size=2)
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"))
    start = {"fc_weight": mx.nd.eye(2)}
    module.fit(batches, batches, arg_params=start, num_epoch=2, **callbacks)


def last_drawings(screen):
    return [line.rpartition("\r")[2] for line in screen.getvalue().split("\n")[:-1]]


@pytest.mark.parametrize("total, first", [(4, " 4/4 "), (None, " 4batch ")])
def test_a_bar_for_each_epoch(total, first):
    pytest.importorskip("tqdm")
    screen = io.StringIO()
    bar = mx.callback.TqdmBar(total, file=screen)
    fit(batch_end_callback=bar, epoch_end_callback=None if total else bar.close)
    lines = last_drawings(screen)
    assert [line[:8] for line in lines] == ["Epoch 0:", "Epoch 1:"]
    assert first in lines[0]
    assert " 4/4 " in lines[1]
    assert all("accuracy=1]" in line for line in lines)


@pytest.mark.parametrize("interval, reads", [(0, 51), (1e6, 1)])
def test_a_bar_reads_the_metric_only_to_draw_it(interval, reads):
    pytest.importorskip("tqdm")
    metric, screen = Counted("reads"), io.StringIO()
    bar = mx.callback.TqdmBar(60, file=screen, mininterval=interval, miniters=1)
    for nbatch in range(10, 60):  # As when a run resumes.
        bar(BatchEndParam(0, nbatch, metric, None))
    [line] = last_drawings(screen)
    assert " 60/60 " in line
    assert f"reads={reads}]" in line


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * varint(stream)


def fields(message):
    """A protocol buffer's, by number."""
    stream, found = io.BytesIO(message), {}
    while stream.tell() < len(message):
        number, kind = divmod(varint(stream), 8)
        size = {0: 0, 1: 8, 5: 4}[kind] if kind != 2 else varint(stream)
        found[number] = stream.read(size) if kind else varint(stream)
    return found


def scalars(folder):
    """The tag, step and value of each, read as TensorFlow's documents lay out an event file."""
    [path] = folder.glob("*tfevents*")
    stream = io.BytesIO(path.read_bytes())
    while length := stream.read(8):
        assert stream.read(4) == masked_crc(length)
        event = stream.read(*struct.unpack("<Q", length))
        assert stream.read(4) == masked_crc(event)
        event = fields(event)
        if 5 in event:
            value = fields(fields(event[5])[1])
            yield value[1].decode(), event.get(2, 0), *struct.unpack("<f", value[2])


def test_scalars_reach_the_event_files(tmp_path):
    pytest.importorskip("tensorboardX")
    log = mx.contrib.tensorboard.LogMetricsCallback
    train, held_out = log(tmp_path / "a", period=3, by_batch=True), log(tmp_path / "b", "eval")
    fit(batch_end_callback=train, eval_end_callback=held_out)
    train.close()
    held_out.close()
    assert list(scalars(tmp_path / "a")) == [("accuracy", 3, 1), ("accuracy", 6, 1)]
    assert list(scalars(tmp_path / "b")) == [("eval-accuracy", 0, 1), ("eval-accuracy", 1, 1)]


def test_the_end_of_the_program_writes_what_is_queued(tmp_path):
    pytest.importorskip("tensorboardX")
    run_child(f"""
        import sys
        import plait as mx
        assert not {{"tqdm", "tensorboardX"}} & sys.modules.keys()
        metric = mx.metric.Loss()
        metric.update(None, mx.nd.array([2, 3]))
        log = mx.contrib.tensorboard.LogMetricsCallback({str(tmp_path)!r})
        log(mx.model.BatchEndParam(300, 0, metric, None))
    """)
    assert list(scalars(tmp_path)) == [("loss", 300, 2.5)]


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    for module in ("tqdm.auto", "tensorboardX"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="pip install tqdm"):
        mx.callback.TqdmBar()
    with pytest.raises(ImportError, match="pip install tensorboardX"):
        mx.contrib.tensorboard.LogMetricsCallback(tmp_path)
