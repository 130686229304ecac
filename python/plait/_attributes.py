"""What attributes, and the registry's summaries of them, say. The stub writer loads this alone."""

import ast
import keyword
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

_SUMMARY = re.compile(r"(?P<type>.*?), ?(?:required|optional, default=(?P<default>.*))", re.DOTALL)

# dmlc-core describes some fields, under C++'s names for their types.
_KINDS = {"long": "int", "long (non-negative)": "int", "double": "float", "number": "float"}


class Attribute(NamedTuple):
    name: str
    #: "boolean", "int", "float", "string", "dtype", "choice", or "tuple of" something.
    kind: str
    choices: tuple[str, ...]
    takes_none: bool
    is_required: bool
    default: Any
    doc: str

    @property
    def parameter(self) -> str:
        """Its name in a signature, where a keyword cannot stand."""
        return f"{self.name}_" if keyword.iskeyword(self.name) else self.name


def parse_attribute(name: str, summary: str, doc: str) -> Attribute:
    parts = _SUMMARY.fullmatch(summary)
    if parts is None:
        raise ValueError(f"the summary of the attribute {name} has no known form: {summary}")
    words = re.findall(r"'(\w+)'", parts["type"])
    kind = "choice" if words else parts["type"].removesuffix(" or None")
    kind = _KINDS.get(kind, kind)
    choices = tuple(word for word in words if word != "None")
    default = None if parts["default"] is None else _value(kind, parts["default"].strip("'"))
    return Attribute(name, kind, choices, "None" in summary, parts["default"] is None, default, doc)


def _value(kind: str, text: str) -> Any:
    if text == "None":
        return None
    if kind in ("choice", "string", "dtype"):
        return text
    if kind == "float":
        return float(text)
    value = ast.literal_eval(text)
    return bool(value) if kind == "boolean" else value


def flag(attrs: Mapping[str, Any], name: str, default: bool = False) -> bool:
    """A boolean attribute, as a call or a file gives it."""
    return str(attrs.get(name, default)).lower() in ("true", "1")
