"""Writes the type stubs of the operator functions: write_stubs.py CORE_FOLDER STUB_FOLDER.

The install step runs this on the extension that was just built.
"""

import importlib
import sys
import textwrap
from inspect import Parameter
from pathlib import Path
from types import ModuleType

NAMESPACES = {
    "op": {},
    "internal": {"internal": True},
    "contrib": {"prefix": "_contrib_"},
    "image": {"prefix": "_image_"},
    "linalg": {"prefix": "_linalg_"},
    "random": {"prefix": "_random_", "suffix": "_like"},
}
OPERANDS = {"ndarray": "NDArray", "symbol": "Symbol"}

HEADER = """\
# Written by the build, from the operator registry.
from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsFloat, SupportsIndex

from ..context import Context
from ..{package}.{package} import {operand}

__all__ = {names}
"""


class Code(str):
    """Text that a signature prints with no quotes."""

    __repr__ = str.__str__


def import_describe(core_folder):
    """Without running the package's own file, which needs NumPy."""
    package = sys.modules["plait"] = ModuleType("plait")
    package.__path__ = [core_folder, str(Path(__file__).with_name("plait"))]
    return importlib.import_module("plait._describe")


def function_stub(describe, name, op, operand):
    signature = describe.signature_of(op, operand)
    parameters = list(signature.parameters.values())
    if operand == "Symbol" and "kwargs" not in signature.parameters:
        notes = [note for note in describe.BARE_KEYS if note not in signature.parameters]
        parameters += [
            Parameter(note, Parameter.KEYWORD_ONLY, default=None, annotation="object")
            for note in notes
        ]
    parameters = [
        p.replace(
            annotation=Code(p.annotation),
            default=Code("...") if "inf" in repr(p.default) else p.default,
        )
        for p in parameters
    ]
    text = signature.replace(
        parameters=parameters, return_annotation=Code(signature.return_annotation)
    )
    body = textwrap.indent(f'r"""{describe.docstring_of(op, operand)}\n"""', "    ")
    return f"\ndef {name}{text}:\n{body}\n"


def stubs(describe):
    yield "__init__.pyi", ""
    for namespace, choice in NAMESPACES.items():
        names = sorted(describe.names_in_namespace(**choice))
        ops = [describe._core.describe_operator(choice.get("prefix", "") + n) for n in names]
        for package, operand in OPERANDS.items():
            text = HEADER.format(package=package, operand=operand, names=names)
            for name, op in zip(names, ops, strict=True):
                text += function_stub(describe, name, op, operand)
            yield f"{package}_{namespace}.pyi", text


if __name__ == "__main__":
    core_folder, stub_folder = sys.argv[1], Path(sys.argv[2])
    stub_folder.mkdir(parents=True, exist_ok=True)
    for file, text in stubs(import_describe(core_folder)):
        (stub_folder / file).write_text(text, encoding="utf-8")
