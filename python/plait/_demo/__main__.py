"""The demo's command line."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._checkpoint import params_path, symbol_path
from ..base import MXNetError
from ..context import Context, cpu, gpu
from ..ndarray import zeros
from . import DemoError, dataset, from_c, job

_PROGRAM = "plait demo"
_PREDICTIONS_SHOWN = 10


def main(argv: Sequence[str] | None = None) -> None:
    options = _parse(argv)
    context = cpu() if options.gpu is None else gpu(options.gpu)
    try:
        _run(options.data, options.output, options.epochs, context)
    except (DemoError, MXNetError, OSError) as error:
        sys.exit(f"{_PROGRAM}: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        _PROGRAM, description="Trains a network on Fashion-MNIST and predicts from its checkpoint."
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="folder of the four IDX files, gzipped or plain"
        " (default: Debian's dataset-fashion-mnist, or else a download)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default="demo-output",
        metavar="DIR",
        help="folder for the checkpoints (default: %(default)s)",
    )
    parser.add_argument(
        "--epochs", type=int, default=3, metavar="N", help="passes over the data (default: 3)"
    )
    parser.add_argument(
        "--gpu",
        type=int,
        nargs="?",
        const=0,
        metavar="ID",
        help="train and predict on a GPU, the first if no ID is given (default: the CPU)",
    )
    options = parser.parse_args(argv)
    if options.epochs < 1:
        parser.error(f"--epochs must be at least 1, got {options.epochs}")
    return options


def _run(data: Path | None, output: Path, epochs: int, context: Context) -> None:
    zeros(1, context).wait_to_read()  # A missing GPU is reported before any download.
    folder = data or dataset.find_folder()
    train, test = dataset.load(folder, "train"), dataset.load(folder, "t10k")
    _make_writable_folder(output)
    prefix = output / "fashion-mnist"

    print(f"Training on {len(train.labels):,} images from {folder}, on {context}", flush=True)
    job.train(train, epochs, prefix, context)
    print(f"\nLoading the checkpoint {symbol_path(prefix)}, {params_path(prefix, epochs)}\n")
    _report(job.predict(test.images, prefix, epochs, context), test.labels)
    verdict = from_c.classify(test.images[0], prefix, epochs, context)
    print(f"\nTest image 0, from a C program: {verdict}")


def _make_writable_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DemoError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise DemoError(f"cannot write to the folder {folder}")


def _report(probabilities: NDArray[np.float32], labels: NDArray[np.uint8]) -> None:
    guesses = probabilities.argmax(axis=1)
    print("Test image  Predicted    Confidence  Actual")
    for index, guess in enumerate(guesses[:_PREDICTIONS_SHOWN]):
        actual = dataset.CLASSES[labels[index]] + ("" if guess == labels[index] else " (missed)")
        confidence = probabilities[index, guess]
        print(f"{index:10}  {dataset.CLASSES[guess]:11}  {confidence:10.1%}  {actual}")
    print(f"\nTest accuracy: {np.mean(guesses == labels):.2%} on {len(labels):,} images")


if __name__ == "__main__":
    main()
