"""The arguments that subcommands share."""

import argparse
import re
import textwrap
from collections.abc import Callable, Sequence

from .. import _core
from .._network import Shape
from ..context import Context, cpu, gpu

#: The name is None where the user gave a bare shape.
NamedShape = tuple[str | None, Shape]


class Parser(argparse.ArgumentParser):
    """A subcommand's parser. Options may come before, between or after the other arguments."""

    def __init__(self, command: str, description: str | None, examples: str) -> None:
        super().__init__(
            f"plait {command}",
            description=description,
            epilog="examples:\n" + textwrap.indent(textwrap.dedent(examples).strip(), "  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # A new option would otherwise break someone's abbreviation.
        )

    def add_model_options(self) -> None:
        self.add_argument(
            "model",
            nargs="+",
            metavar="MODEL",
            help="a checkpoint's prefix, its folder, its -symbol.json, its .params, or both files",
        )
        self.add_argument(
            "--epoch", type=at_least(0), metavar="N", help="which .params (default: the highest)"
        )
        self.add_argument(
            "--shape",
            type=_named_shape,
            action="append",
            default=[],
            metavar="[NAME=]N,N,...",
            help="an input's shape, with the batch; repeat it, with names, for several inputs",
        )
        self.add_argument(
            "--gpu",
            type=at_least(0),
            nargs="?",
            metavar="ID",
            help="use a GPU, the first if no ID is given (default: the CPU)",
        )

    def add_json_option(self) -> None:
        self.add_argument("--json", action="store_true", help="print JSON, for a program to read")

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        # A bare --gpu must not take a file name for its ID.
        following = [*arguments[1:], ""]
        return self.parse_intermixed_args(
            [
                "--gpu=0" if argument == "--gpu" and not after.isdecimal() else argument
                for argument, after in zip(arguments, following, strict=False)
            ]
        )


def chosen_context(options: argparse.Namespace) -> Context:
    """Fails, saying what is missing, if that is a GPU that cannot be used."""
    context = cpu() if options.gpu is None else gpu(options.gpu)
    _core.require_device(context._device)
    return context


def at_least(lowest: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not re.fullmatch(r"\d{1,9}", text) or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"needs a whole number from {lowest}, got {text!r}")
        return int(text)

    return convert


def _named_shape(text: str) -> NamedShape:
    name, _, extents = text.rpartition("=")
    parts = re.split("[,x]", extents.strip("()[], "))
    if not all(re.fullmatch(r" *[1-9]\d{0,17} *", part) for part in parts):
        raise argparse.ArgumentTypeError(
            f"needs extents from 1, as in 1,3,224,224 or data=1,3,224,224, got {text!r}"
        )
    return name or None, tuple(map(int, parts))
