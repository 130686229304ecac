"""Lists of labelled images: `.lst` files, and folders that have a folder for each class."""

import codecs
import csv
import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ._files import FilePath
from .base import MXNetError

EXTENSIONS = (".jpeg", ".jpg", ".png")

_ID_AND_SEPARATOR = re.compile(r' *"?([0-9]{1,20})(?:\.0+)?"?(?: *([\t;,|])| )')
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|nan)", re.IGNORECASE)
# "1,000" might be a thousand.
_WITH_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,(?![0-9]{3}$)[0-9]+")
# A number as the first or second field, or an image's name anywhere.
_SIGN_OF_AN_ENTRY = re.compile(
    r'^([^\t;,|]*[\t;,|])?[ "]*[+-]?[0-9]|\.(jpe?g|png)\b', re.IGNORECASE
)
_LARGEST_LABEL = 3.4028235e38


class ListedImage(NamedTuple):
    id: int
    labels: tuple[float, ...]
    path: str
    #: From 1, or None for an image that comes from no file.
    line: int | None = None


class ClassFolders(NamedTuple):
    """A label is an index into `classes`. `others` are the files that are not images."""

    images: list[ListedImage]
    classes: list[str]
    others: list[str]


def read_list(path: FilePath) -> Iterator[ListedImage]:
    """The lines `ID<TAB>LABEL[<TAB>LABEL...]<TAB>PATH`, however an editor has saved them."""
    with open(path, "rb") as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
    has_entries = False
    with open(path, encoding=encoding, errors=errors) as lines:
        for number, text in enumerate(lines, 1):
            line = text.lstrip("\ufeff").rstrip("\n\t;,| ")
            if not line.strip('\t;,| "') or not (has_entries or _SIGN_OF_AN_ENTRY.search(line)):
                continue
            try:
                image = ListedImage(*_parse(line), number)
            except (ValueError, csv.Error) as error:
                raise MXNetError(f"'{path}', line {number}: {error}") from None
            has_entries = True
            yield image
    if not has_entries:
        raise MXNetError(f"'{path}' has no line with an id, labels and a path")


def format_list(images: Iterable[ListedImage]) -> Iterator[bytes]:
    """The lines of a `.lst` file."""
    for image in images:
        if re.search(r'[\t\r\n]|^[ "]', image.path):
            raise MXNetError(f"a .lst file cannot hold the name {image.path!r}: rename the file")
        labels = "\t".join(f"{label:f}" for label in image.labels)
        yield os.fsencode(f"{image.id}\t{labels}\t{image.path}\n")


def read_image(root: FilePath, path: str) -> bytes:
    """A listed file's bytes. A list that was made on Windows may name it with backslashes."""
    whole = os.path.join(root, path)
    if "\\" in path and not os.path.exists(whole):
        whole = os.path.join(root, path.replace("\\", "/"))
    try:
        with open(whole, "rb") as file:
            return file.read()
    except OSError as error:
        raise MXNetError(f"cannot read it: {error.strerror}") from None


def scan_folders(root: FilePath, extensions: Collection[str] = EXTENSIONS) -> ClassFolders:
    """Each folder that holds images is a class, and they are numbered in the order of their names.

    Links are followed, and hidden files and folders are passed over.
    """
    found = ClassFolders([], [], [])
    endings = tuple(extension.lower() for extension in extensions)
    for folder, names in _walk(os.fspath(root), "", frozenset()):
        paths = [os.path.join(folder, name) for name in names]
        found.others.extend(path for path in paths if not path.lower().endswith(endings))
        if images := [path for path in paths if path.lower().endswith(endings)]:
            label = (float(len(found.classes)),)
            numbered = enumerate(images, len(found.images))
            found.images.extend(ListedImage(number, label, path) for number, path in numbered)
            found.classes.append(folder or ".")
    if not found.images:
        raise MXNetError(f"'{root}' holds no file that ends in {' or '.join(endings)}")
    if found.classes[0] == "." and len(found.classes) > 1:
        raise MXNetError(
            f"'{os.path.join(root, found.images[0].path)}' lies beside the folders of the classes, "
            "so it has no label: move it into one of them"
        )
    return found


def _walk(root: str, folder: str, above: frozenset[str]) -> Iterator[tuple[str, list[str]]]:
    """Each folder, relative to the root, with the names of its files."""
    whole = os.path.join(root, folder)
    if (real := os.path.realpath(whole)) in above:
        raise MXNetError(f"'{whole}' is a link to a folder that holds it")
    with os.scandir(whole) as listing:
        entries = sorted((e.name, e.is_dir()) for e in listing if not e.name.startswith("."))
    yield folder, [name for name, is_folder in entries if not is_folder]
    for name, is_folder in entries:
        if is_folder:
            yield from _walk(root, os.path.join(folder, name), above | {real})


def _parse(line: str) -> tuple[int, tuple[float, ...], str]:
    start = _ID_AND_SEPARATOR.match(line)
    fields = _split(line[start.end() :], start[2]) if start else []
    # In a line with tabs, "1 500" is not an id and a label.
    is_mixed = start is not None and "\t" in line and start[2] != "\t"
    if start is None or is_mixed or len(fields) < 2 or not fields[-1] or "\0" in line:
        raise ValueError(f"expected an id, labels and a path, got {line[:80]!r}")
    if int(start[1]) >= 2**64:
        raise ValueError(f"the id {start[1]} is not below 2**64")
    return int(start[1]), tuple(map(_label, fields[:-1])), fields[-1]


def _split(text: str, separator: str | None) -> list[str]:
    """With no separator but spaces, the path is all that follows the numbers."""
    if separator is None:
        fields = [text.strip()]
        while len(halves := fields[-1].split(None, 1)) == 2 and _NUMBER.fullmatch(halves[0]):
            fields[-1:] = halves
        return [field.strip('"') for field in fields]
    if '"' in text:
        fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        fields = text.split(separator)
    return [field.strip() for field in fields]


def _label(text: str) -> float:
    if not (_NUMBER.fullmatch(text) or _WITH_DECIMAL_COMMA.fullmatch(text)):
        raise ValueError(f"the label {text[:80]!r} is not a plain number")
    label = float(text.replace(",", "."))
    if abs(label) > _LARGEST_LABEL:
        raise ValueError(f"the label {text[:80]} is too large for float32")
    return label
