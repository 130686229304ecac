"""MNISTIter. The demo's tests cover damaged IDX files."""

import gc
import gzip
import struct

import numpy as np
import pytest

import plait as mx
from support.iterators import assert_resumes_anywhere
from support.peers import run_in_peer

IMAGES = np.arange(11 * 6, dtype=np.uint8).reshape(11, 2, 3) * 3
LABELS = np.arange(11, dtype=np.uint8)


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def files(tmp_path):
    (tmp_path / "images").write_bytes(idx(IMAGES))
    (tmp_path / "labels").write_bytes(idx(LABELS))
    return {"image": tmp_path / "images", "label": tmp_path / "labels"}


def order(batches):
    return [int(label) for batch in batches for label in batch.label[0].asnumpy()]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("flat, shape", [(False, (4, 1, 2, 3)), (True, (4, 6))])
def test_images_stay_with_their_labels(flat, shape, pack, files):
    files["image"].write_bytes(pack(idx(IMAGES)))
    batches = mx.io.MNISTIter(**files, batch_size=4, flat=flat)
    assert batches.provide_data == [("data", shape)]
    first, second = batches
    for batch in (first, second):
        expected = IMAGES[batch.label[0].asnumpy().astype(int)].reshape(shape) / np.float32(256)
        np.testing.assert_array_equal(batch.data[0].asnumpy(), expected, strict=True)


def test_the_seed_fixes_one_order_for_every_epoch(files):
    batches = mx.io.MNISTIter(**files, batch_size=1, seed=5)
    first = order(batches)
    batches.reset()
    assert sorted(first) == list(range(11))
    assert first == order(batches) == order(mx.io.MNISTIter(**files, batch_size=1, seed=5))
    assert first != order(mx.io.MNISTIter(**files, batch_size=1))


def test_parts(files):
    parts = [mx.io.MNISTIter(**files, batch_size=1, num_parts=2, part_index=i) for i in range(2)]
    assert [sorted(order(part)) for part in parts] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9, 10]]


def test_resumes_anywhere(files):
    assert_resumes_anywhere(lambda: mx.io.MNISTIter(**files, batch_size=4), steps=7)


@pytest.mark.parametrize("asked, made", [(0, 1), (3, 4), (99, 11)])
def test_batches_are_made_ahead(asked, made, files):
    def live_images():
        mx.nd.waitall()
        return mx.storage.memory_stats().live / (4 << 20)

    files["image"].write_bytes(idx(np.ones((11, 1024, 1024), np.uint8)))
    batches = mx.io.MNISTIter(**files, batch_size=1, prefetch_buffer=asked)
    gc.collect()
    before = live_images()
    batches.next()
    assert round(live_images() - before) == made


def test_a_write_to_a_batch_reaches_no_later_one(files):
    batches = mx.io.MNISTIter(**files, batch_size=4, shuffle=False)
    for _ in range(2):
        for batch, first in zip(batches, [0, 4], strict=True):
            assert batch.data[0][0, 0, 0, 1].asscalar() == IMAGES[first, 0, 1] / 256
            batch.data[0][:] = 0
        batches.reset()


def test_bad_files_and_arguments(files):
    with pytest.raises(ValueError, match="11 images, too few for a batch of 128"):
        mx.io.MNISTIter(**files)
    with pytest.raises(ValueError, match="dtype must be a float"):
        mx.io.MNISTIter(**files, dtype="uint8")
    with pytest.raises(mx.MXNetError, match="labels is not an IDX file that holds a 3-dim"):
        mx.io.MNISTIter(image=files["label"], label=files["image"])
    files["label"].write_bytes(idx(LABELS[1:]))
    with pytest.raises(mx.MXNetError, match="labels has 10 labels for the 11 images"):
        mx.io.MNISTIter(**files)


@pytest.mark.peers
def test_batches_match_mxnets(files):
    arguments = {"batch_size": 2, "shuffle": False, "num_parts": 2, "part_index": 1}
    arguments |= {name: str(path) for name, path in files.items()}
    snippet = f"""
        mx.batches = mx.io.MNISTIter(**{arguments})
        out["data"] = [batch.data[0].asnumpy() for batch in mx.batches]
    """
    ours = [batch.data[0].asnumpy() for batch in mx.io.MNISTIter(**arguments)]
    np.testing.assert_array_equal(ours, run_in_peer("mxnet", snippet)["data"], strict=True)
