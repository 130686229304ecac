"""Reads strips of several Fashion-MNIST images from left to right, with md_lstm and CTC.

    python examples/read_strips.py /usr/share/datasets/fashion-mnist

The network is told which classes a strip shows, in their order, but not where each image lies.
Any folder with MNIST's four files will do.
"""

import argparse
import gzip
import itertools
import struct
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import plait as mx
from plait import nd

PATCH = 4
SIDE = 28
CLASSES = 10
BLANK = CLASSES
CORNERS = list(itertools.product([True, False], repeat=2))

Array = np.ndarray[Any, Any]
Weights = dict[str, nd.NDArray]


class Strip(NamedTuple):
    #: Of shape (width, height), so that a batch packs along the width.
    columns: Array
    classes: list[int]


def read_idx(folder: Path, name: str) -> Array:
    """An array of bytes in MNIST's format, gzipped or not."""
    path = folder / name
    content = (
        path.read_bytes() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes())
    )
    if content[:3] != b"\0\0\x08":
        raise ValueError(f"{path} is not an IDX file of bytes")
    shape = struct.unpack_from(f">{content[3]}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)


def load(folder: Path, part: str) -> tuple[Array, Array]:
    images = read_idx(folder, f"{part}-images-idx3-ubyte")
    labels = read_idx(folder, f"{part}-labels-idx1-ubyte")
    if images.shape != (len(labels), SIDE, SIDE) or labels.size == 0 or labels.max() >= CLASSES:
        raise ValueError(f"{part} must have {SIDE}x{SIDE} images, each with a label from 0 to 9")
    return images, labels


def make_strips(images: Array, labels: Array, rng: np.random.Generator) -> Iterator[Strip]:
    """Deals all the images into strips of up to five, with gaps of up to 11 pixels."""
    order = rng.permutation(len(images))
    while order.size:
        chosen, order = np.split(order, [rng.integers(2, 6)])
        lefts = np.cumsum(rng.integers(0, 12, len(chosen)) + SIDE) - SIDE
        columns = np.zeros((-(-(lefts[-1] + SIDE) // PATCH) * PATCH, SIDE), np.float32)
        for left, image in zip(lefts, images[chosen], strict=True):
            columns[left : left + SIDE] = image.T / 255
        yield Strip(columns, labels[chosen].tolist())


def in_batches(strips: Iterator[Strip], size: int) -> Iterator[list[Strip]]:
    while batch := list(itertools.islice(strips, size)):
        yield batch


def make_weights(hidden: int) -> Weights:
    shapes = {"out_weight": (CLASSES + 1, SIDE // PATCH * 4 * hidden), "out_bias": (CLASSES + 1,)}
    weights = {name: nd.zeros(shape) for name, shape in shapes.items()}
    for i in range(len(CORNERS)):
        weights[f"in{i}"] = nd.random.normal(scale=0.5, shape=(5 * hidden, PATCH * PATCH))
        weights[f"weight{i}"] = nd.random.normal(scale=hidden**-0.5, shape=(5 * hidden, hidden))
        weights[f"bias{i}"] = nd.zeros(5 * hidden)
        weights[f"peepholes{i}"] = nd.zeros((4, hidden))
    for weight in weights.values():
        weight.attach_grad()
    return weights


def logits_of(strips: Sequence[Strip], w: Weights) -> tuple[nd.NDArray, nd.NDArray]:
    """The scores of the classes for each column of patches, packed, and their offsets."""
    pixels, _ = mx.sequence.pack(strip.columns for strip in strips)
    # Widths are whole patches, so the strips can be cut as one long image.
    patches, _, _ = nd.image_to_sequence(pixels.reshape(1, 1, -1, SIDE), (PATCH,) * 2, (PATCH,) * 2)
    grids = np.array([strip.columns.shape for strip in strips]) // PATCH
    dims, offsets = nd.array(grids), nd.array(np.cumsum([0, *grids.prod(axis=1)]))

    sweeps = []
    for i, corner in enumerate(CORNERS):
        gates = nd.dot(patches, w[f"in{i}"], transpose_b=True)
        learned = (w[f"{name}{i}"] for name in ("weight", "bias", "peepholes"))
        sweeps.append(nd.md_lstm(gates, offsets, dims, *learned, corner, state_act="tanh"))
    steps, offsets = nd.sequence_reshape(nd.concat(*sweeps), offsets, w["out_weight"].shape[1])
    return nd.FullyConnected(steps, w["out_weight"], w["out_bias"], CLASSES + 1), offsets


def train_on(strips: Sequence[Strip], weights: Weights, update: mx.optimizer.Updater) -> nd.NDArray:
    """Takes one step, and returns the total loss."""
    labels, label_offsets = mx.sequence.pack(strip.classes for strip in strips)
    with mx.autograd.record():
        logits, offsets = logits_of(strips, weights)
        loss: nd.NDArray = nd.CTCLoss(
            logits,
            labels,
            offsets=offsets,
            label_offsets=label_offsets,
            packed=True,
            blank_label="last",
        )
    loss.backward()
    for i, weight in enumerate(weights.values()):
        update(i, weight.grad, weight)
    return loss


def read(strips: Sequence[Strip], weights: Weights) -> Iterator[list[int]]:
    """The best class of each column, with repeats merged and blanks dropped."""
    logits, offsets = logits_of(strips, weights)
    for path in mx.sequence.unpack(logits.argmax(axis=1), offsets):
        yield [int(best) for best, _ in itertools.groupby(path.asnumpy()) if best != BLANK]


def edit_distance(a: Sequence[int], b: Sequence[int]) -> int:
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def score(strips: Sequence[Strip], weights: Weights) -> str:
    readings = [found for batch in in_batches(iter(strips), 64) for found in read(batch, weights)]
    edits = list(map(edit_distance, readings, (strip.classes for strip in strips)))
    images = sum(len(strip.classes) for strip in strips)
    return (
        f"label error {sum(edits) / images:.1%}, {edits.count(0) / len(edits):.1%} of strips right"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds train-images-idx3-ubyte.gz and the rest")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--hidden", type=int, default=32, help="the size of each of the 4 sweeps")
    parser.add_argument("--batch", type=int, default=16, help="the strips in a batch")
    parser.add_argument("--rate", type=float, default=0.004, help="the first learning rate")
    args = parser.parse_args()
    try:
        train, test = load(args.folder, "train"), load(args.folder, "t10k")
    except (OSError, EOFError, ValueError, struct.error) as error:
        parser.error(f"cannot read {args.folder}: {error}")

    mx.random.seed(0)
    rng = np.random.default_rng(0)
    held_out = list(make_strips(*test, rng))
    weights = make_weights(args.hidden)
    optimizer = mx.optimizer.Adam(rescale_grad=1 / args.batch, clip_gradient=1)
    update = mx.optimizer.get_updater(optimizer)
    print(f"{len(held_out)} held-out strips, before training: {score(held_out, weights)}")
    for epoch in range(args.epochs):
        start = time.perf_counter()
        optimizer.set_learning_rate(args.rate * (1 - epoch / args.epochs))
        batches = in_batches(make_strips(*train, rng), args.batch)
        loss = sum(train_on(batch, weights, update).sum() for batch in batches)
        print(
            f"epoch {epoch + 1}: loss {float(loss) / len(train[0]):.3f} for each image,"
            f" {time.perf_counter() - start:.0f} s; held out: {score(held_out, weights)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
