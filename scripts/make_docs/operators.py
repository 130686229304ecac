"""Writes the operator reference from the registry: a page for each family, and an index."""

import argparse
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

import plait as mx
from plait._attributes import Attribute
from plait._describe import attributes_of, in_call_order

from . import DOCS
from .families import FAMILIES, Family, describe_gradient, rows_by_operator

_FOLDER = DOCS / "operators"
_NOTICE = "<!-- Written by scripts/make-docs operators. Edit the registration, not this page. -->"
_INTRODUCTION = """\
Each operator is a function of arrays in `mx.nd`, and of symbols in `mx.sym`. `help` shows the same
text as these pages, and the package's type stubs let mypy check a call.

- After the parameters that are listed, a call on arrays takes `out`, and one on symbols `name` and
  `attr`.
- An operator's parameters decide which inputs it needs. A symbol makes a variable for each of those
  that is left out.
- Some outputs are returned only if a parameter asks for them, and some only serve the gradient.
- A gradient of *zero* lets a backward pass go by, and one of *none* makes it an error.
- Plain functions, such as `zeros`, `arange`, `maximum` and `random.normal`, are not listed. Where
  one has an operator's name, as `mx.sym.var` has, the operator is in `mx.nd.op` and `mx.sym.op`.
- [Coming from MXNet](../mxnet.md#operators) lists the differences from MXNet's operators."""


class Entry(NamedTuple):
    op: mx._core.Op
    #: As programs write them after `mx.nd.`, with the main one first.
    names: list[str]
    gradient: str


class Parameter(NamedTuple):
    name: str
    in_signature: str
    type: str
    doc: str


def main() -> None:
    parser = argparse.ArgumentParser("scripts/make-docs operators", description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a page is out of date")
    options = parser.parse_args()

    wanted = dict(_pages())
    present = {file.name: file.read_text(encoding="utf-8") for file in _FOLDER.glob("*.md")}
    stale = sorted(name for name in wanted | present if wanted.get(name) != present.get(name))
    if options.check and stale:
        sys.exit(f"Out of date in docs/operators: {', '.join(stale)}. Run {parser.prog}")
    _FOLDER.mkdir(exist_ok=True)
    for name in stale:
        if name in wanted:
            (_FOLDER / name).write_text(wanted[name], encoding="utf-8")
        else:
            (_FOLDER / name).unlink()


def _public_name(name: str) -> str | None:
    name = re.sub(r"^_(contrib|image|linalg|random(?=_\w+_like$))_(?!_)", r"\1.", name)
    # The gradient of `image_to_sequence` only looks like a member of `image`.
    return None if name.startswith("_") or name == "image.to_sequence_grad" else name


def _entries() -> dict[Family, list[Entry]]:
    names: dict[str, list[str]] = {}
    for name in mx._core.operator_names():
        if public := _public_name(name):
            names.setdefault(mx._core.describe_operator(name).name, []).append(public)

    rows, entries = rows_by_operator(), {family: [] for family in FAMILIES}
    for own, aliases in names.items():
        if own not in rows:
            sys.exit(f"{own} has no row in any file that scripts/make_docs/families.py lists")
        family, cases = rows[own]
        main_name = _public_name(own) or own.lstrip("_")
        aliases.sort(key=lambda name: (name != main_name, "." in name, name))
        op = mx._core.describe_operator(own)
        entries[family].append(Entry(op, aliases, describe_gradient(own, cases)))
    for members in entries.values():
        members.sort(key=lambda entry: (entry.names[0].lower(), entry.names[0]))
    return entries


def _pages() -> Iterator[tuple[str, str]]:
    index = [_NOTICE, "# Operators", _INTRODUCTION]
    for family, entries in _entries().items():
        file = f"{family.page}.md"
        sections = [part for entry in entries for part in _section(entry)]
        yield file, _joined([_NOTICE, f"# {family.title}", "[All operators](README.md)", *sections])
        links = [f"[`{name}`]({file}#{anchor})" for name, anchor in _anchors(entries)]
        index += [f"## [{family.title}]({file})", ",\n".join(links)]
    yield "README.md", _joined(index)


def _anchors(entries: list[Entry]) -> Iterator[tuple[str, str]]:
    """Anchors ignore case, so the second of `Crop` and `crop` gets a number."""
    stems: list[str] = []
    for entry in entries:
        stem = entry.names[0].lower().replace(".", "")
        yield entry.names[0], f"{stem}-{stems.count(stem)}" if stem in stems else stem
        stems.append(stem)


def _section(entry: Entry) -> Iterator[str]:
    op, (name, *aliases) = entry.op, entry.names
    by_name = {p.name: p for p in [*map(_input, op.inputs), *map(_attribute, attributes_of(op))]}
    parameters = [by_name[key] for key in in_call_order(op, by_name)]

    yield f"## `{name}`"
    yield f"`{name}({', '.join(p.in_signature for p in parameters)})`"
    yield _escaped(op.doc)
    lines = [f"- `{p.name}` ({p.type}): {_escaped(p.doc)}" for p in parameters]
    lines += [f"- Gives `{port.name}`: {_escaped(port.doc)}" for port in op.outputs]
    also = f" Aliases: {', '.join(f'`{alias}`' for alias in aliases)}." if aliases else ""
    yield "\n".join([*lines, f"- Gradient: {entry.gradient}.{also}"])


def _input(port: mx._core.Port) -> Parameter:
    in_signature, kind = (f"*{port.name}", "arrays") if port.is_list else (port.name, "array")
    return Parameter(port.name, in_signature, kind, port.doc)


def _attribute(attribute: Attribute) -> Parameter:
    name = attribute.parameter
    in_signature = name if attribute.is_required else f"{name}={attribute.default!r}"
    kind = ", ".join(f"`{choice!r}`" for choice in attribute.choices) or attribute.kind
    return Parameter(name, in_signature, kind + " or None" * attribute.takes_none, attribute.doc)


def _escaped(text: str) -> str:
    """Outside code spans, keeps Markdown from taking a formula's signs for its own."""
    signs = r"(?<! )\*|\*(?! )|(?<!\w)_|<(?=[\w/])|\](?=\()"
    return re.sub(rf"(`[^`]*`)|({signs})", lambda match: match[1] or f"\\{match[2]}", text)


def _joined(paragraphs: list[str]) -> str:
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    main()
