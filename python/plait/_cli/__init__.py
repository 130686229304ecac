"""The `plait` command. Each subcommand is a module here with a `main(arguments)`."""

import argparse
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from .. import MXNetError, __version__
from .report import CommandError, note, table

_SUBCOMMANDS = {
    "inspect": "Show a model's inputs, outputs, layers, parameters, FLOPs and memory",
    "predict": "Run a model on JPEG, PNG or .npy files",
    "bench": "Time a model, and find its slowest layers",
    "im2rec": "Pack a folder of images into a RecordIO file",
    "info": "Show the build, the SIMD target, the threads and the GPUs",
    "run": "Run an MXNet program, with `import mxnet` giving Plait",
    "demo": "Train a network on Fashion-MNIST, and predict from its checkpoint",
}
_EXAMPLES = """\
examples:
  plait inspect resnet-50 --shape 1,3,224,224
  plait predict resnet-50 cat.jpg --shape 1,3,224,224 --labels synset.txt
  plait im2rec flowers photos/ --resize 256
  plait run train.py --epochs 3

`plait COMMAND --help` tells more."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            try:
                command = _parser().parse_args(arguments[:1]).command
                importlib.import_module(f".{command}", __name__).main(arguments[1:])
            finally:
                sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except Exception as error:
        _discard_output()
        note(_describe(error))
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "plait",
        usage="%(prog)s [--version] COMMAND [ARGUMENT ...]",
        description="Runs MXNet's models and programs.\n\ncommands:\n"
        + table(list(_SUBCOMMANDS.items()), "<<"),
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"plait {__version__}")
    parser.add_argument(
        "command", choices=_SUBCOMMANDS, metavar="COMMAND", help=", ".join(_SUBCOMMANDS)
    )
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, CommandError | MXNetError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return f"{type(error).__name__}: {error}"


def _discard_output() -> None:
    """Python flushes once more as it exits, and would complain of what could not be written."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
