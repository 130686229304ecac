"""Packs images into PREFIX.rec, with the index PREFIX.idx.

It packs the lists PREFIX.lst, PREFIX_train.lst, PREFIX_val.lst and PREFIX_test.lst, and their
numbered chunks. If there is none, it first makes one from FOLDER, which has a folder of images for
each class, and names the classes in PREFIX-classes.txt.
"""

import argparse
import contextlib
import math
import os
import random
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .. import _core
from .._image_lists import EXTENSIONS, ListedImage, format_list, read_list, scan_folders
from .options import Parser, at_least
from .packing import Conversion, Packer
from .report import CommandError, bytes_text, listing, note

_EXAMPLES = """
    plait im2rec flowers photos/ --resize 256 --train-ratio 0.9
    plait im2rec flowers photos/ --list      # Only make flowers.lst, to edit it.
    plait im2rec flowers.lst photos/
"""
_LIST_OPTIONS = ("exts", "train_ratio", "test_ratio", "chunks", "no_shuffle", "seed")

#: The images of each list, by its file's name without the .lst.
_Lists = dict[str, list[ListedImage]]


def main(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse(arguments)
    conversion = _conversion(parser, options)
    if options.train_ratio is not None and options.train_ratio + options.test_ratio > 1 + 1e-9:
        parser.error("--train-ratio and --test-ratio add up to more than 1")
    if not os.path.isdir(options.folder):
        raise CommandError(f"'{options.folder}' is not a folder")
    prefix = Path(options.prefix.removesuffix(".lst"))
    if not prefix.parent.is_dir():
        raise CommandError(f"there is no folder '{prefix.parent}' to write into")

    found = [] if options.list else _find_lists(Path(options.prefix))
    if found and any(getattr(options, name) != parser.get_default(name) for name in _LIST_OPTIONS):
        note(f"packing {listing(found)} unchanged; only --list would make the lists anew")
    with _staging(prefix.parent) as stage:
        if found:
            lists = {path.removesuffix(".lst"): _read_distinct(path) for path in found}
        else:
            lists, classes = _make_lists(str(prefix), options)
            names = (os.fsencode(f"{name}\n") for name in classes)
            _write(stage / f"{prefix.name}-classes.txt", names)
            _write_lists(lists, stage)
        if not options.list:
            packer = Packer(options.folder, conversion, options.pack_label, options.num_thread)
            lists = _pack(lists, packer, stage, options.skip_bad)
            if not found:
                _write_lists(lists, stage)  # Now without the bad images.
    for name, images in lists.items():
        path = f"{name}.lst" if options.list else f"{name}.rec"
        print(f"{path}: {len(images):,} images, {bytes_text(os.path.getsize(path))}")


def _parser() -> Parser:
    parser = Parser("im2rec", __doc__, _EXAMPLES)
    parser.add_argument("prefix", metavar="PREFIX", help="the start of the files' names, or a .lst")
    parser.add_argument("folder", metavar="FOLDER", help="where the images' paths start")

    add = parser.add_argument_group("making lists").add_argument
    add("--list", action="store_true", help="make the lists anew, and pack nothing")
    add("--exts", nargs="+", default=EXTENSIONS, metavar="EXT", help="default: .jpeg .jpg .png")
    add("--train-ratio", type=_ratio, metavar="R", help="the share of _train; the rest is _val")
    add("--test-ratio", type=_ratio, default=0, metavar="R", help="the share of _test")
    add("--chunks", type=at_least(1), default=1, metavar="N", help="split each list into N files")
    add("--no-shuffle", action="store_true", help="keep each list in the order of the names")
    add("--seed", type=at_least(0), default=0, metavar="N", help="of the order and the shares")
    add("--recursive", action="store_true", help="has no effect: folders are always searched")

    add = parser.add_argument_group("packing").add_argument
    add("--resize", type=at_least(0), default=0, metavar="N", help="scale the shorter side to N")
    add("--center-crop", action="store_true", help="keep the largest square at the centre")
    add("--color", type=int, choices=(-1, 0, 1), default=1, help="0 makes the images grey")
    add("--encoding", choices=(".jpg", ".png"), help="default: .jpg, for an image that changes")
    add("--quality", type=at_least(1), metavar="N", help="up to 100 (default: 95), or 9 for PNG")
    add("--pass-through", action="store_true", help="pack the files' bytes without a check")
    add("--pack-label", action="store_true", help="store even a single label as a list")
    add("--skip-bad", action="store_true", help="leave out bad images, and pack the others")
    threads = _core.thread_budget()
    add("--num-thread", type=at_least(1), default=threads, metavar="N", help=f"default: {threads}")
    return parser


def _ratio(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"needs a number from 0 to 1, got {text!r}")


def _conversion(parser: Parser, options: argparse.Namespace) -> Conversion:
    conversion = Conversion(
        is_grey=options.color == 0,
        center_crop=options.center_crop,
        shorter_side=options.resize,
        encoding=options.encoding,
        quality=options.quality,
    )
    if options.pass_through and conversion != Conversion():
        parser.error("--pass-through leaves the images as they are, and other options change them")
    if (options.quality or 0) > 100:
        parser.error(f"--quality is at most 100, got {options.quality}")
    conversion.is_unchecked = options.pass_through
    return conversion


def _find_lists(prefix: Path) -> list[str]:
    if prefix.suffix == ".lst":
        return [str(prefix)]
    pattern = re.compile(re.escape(prefix.name) + r"(_\d+)?(_train|_val|_test)?\.lst")
    return sorted(str(path) for path in prefix.parent.iterdir() if pattern.fullmatch(path.name))


def _read_distinct(path: str) -> list[ListedImage]:
    by_id: dict[int, ListedImage] = {}
    for image in read_list(path):
        if (first := by_id.setdefault(image.id, image)) is not image:
            raise CommandError(
                f"'{path}', line {image.line}: line {first.line} has the id {image.id} too"
            )
    return list(by_id.values())


def _make_lists(prefix: str, options: argparse.Namespace) -> tuple[_Lists, list[str]]:
    images, classes, others = scan_folders(options.folder, options.exts)
    if others:
        note(f"leaving out what does not end in {' or '.join(options.exts)}: {listing(others)}")
    if unused := _folders_without_class(options.folder, classes):
        note(f"no image is in {listing(unused)}, so no label is kept for that")
    # The shares are drawn at random even with --no-shuffle, or each would get classes of its own.
    random.Random(options.seed).shuffle(images)
    lists = {}
    for role, share in _shares(images, options.train_ratio, options.test_ratio).items():
        if options.no_shuffle:
            share.sort()
        for chunk in range(options.chunks):
            name = f"{prefix}_{chunk}{role}" if options.chunks > 1 else f"{prefix}{role}"
            first, last = (len(share) * edge // options.chunks for edge in (chunk, chunk + 1))
            if first == last:
                raise CommandError(f"{len(images):,} images are too few to give {name}.lst one")
            lists[name] = share[first:last]
    if stale := [p for p in _find_lists(Path(prefix)) if p.removesuffix(".lst") not in lists]:
        note(f"{listing(stale)} would be packed too, so delete what you no longer need")
    return lists, classes


def _folders_without_class(root: str, classes: Iterable[str]) -> list[str]:
    """A set that is packed apart may have images in these, and then other labels."""
    folders = {path.name for path in Path(root).iterdir() if path.is_dir()}
    used = {name.partition(os.sep)[0] for name in classes}
    return sorted(name for name in folders - used if not name.startswith("."))


def _shares(images: list[ListedImage], train_ratio: float | None, test_ratio: float) -> _Lists:
    if train_ratio is None:
        train_ratio = 1 - test_ratio
    if train_ratio == 1:
        return {"": images}
    first, second = (round(len(images) * r) for r in (train_ratio, train_ratio + test_ratio))
    shares = {
        "_train": (train_ratio > 0, images[:first]),
        "_val": (not math.isclose(train_ratio + test_ratio, 1), images[second:]),
        "_test": (test_ratio > 0, images[first:second]),
    }
    return {role: share for role, (is_wanted, share) in shares.items() if is_wanted}


def _pack(lists: _Lists, packer: Packer, stage: Path, skips_bad: bool) -> _Lists:
    packed = {
        name: packer.pack(images, name, stage / Path(name).name) for name, images in lists.items()
    }
    total, good = (sum(map(len, each.values())) for each in (lists, packed))
    if good < total:
        count = f"{total - good:,} of the {total:,} images"
        if not skips_bad:
            raise CommandError(
                f"{count} cannot be packed, so nothing was written; --skip-bad leaves them out"
            )
        if empty := [f"{name}.rec" for name, images in packed.items() if not images]:
            raise CommandError(f"no image is left for {listing(empty)}, so nothing was written")
        note(f"left out {count}")
    return packed


def _write_lists(lists: _Lists, stage: Path) -> None:
    for name, images in lists.items():
        _write(stage / f"{Path(name).name}.lst", format_list(images))


def _write(path: Path, lines: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(lines)


@contextlib.contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A hidden folder, whose files move to `folder` if all goes well."""
    with tempfile.TemporaryDirectory(prefix=".plait-im2rec-", dir=folder) as stage:
        yield Path(stage)
        # An old index goes first and a new one comes last, so none lies beside the wrong records.
        files = sorted(Path(stage).iterdir(), key=lambda file: file.suffix == ".idx")
        for file in files:
            with file.open("rb") as written:
                os.fsync(written.fileno())
        for file in files:
            if file.suffix == ".rec":
                (folder / file.name).with_suffix(".idx").unlink(missing_ok=True)
            file.replace(folder / file.name)
