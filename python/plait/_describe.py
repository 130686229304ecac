"""The names, signatures and docstrings of the registry's operators.

The build writes type stubs from these before NumPy is there, so this imports little.
"""

from collections.abc import Iterable
from inspect import Parameter, Signature
from typing import Any

from . import _core
from ._attributes import Attribute, parse_attribute

#: What a call takes after the operator's attributes: the type and the meaning of each.
Extras = dict[str, tuple[str, str]]

EXTRAS: dict[str, Extras] = {
    "NDArray": {
        "out": ("NDArray | Sequence[NDArray]", "Arrays to write the result to."),
        "name": ("str", "Has no effect on arrays."),
    },
    "Symbol": {
        "name": ("str", "The node's name."),
        "attr": ("Mapping[str, str]", "Further attributes for the node."),
    },
}

# Attributes that any node takes. Programs write these bare, and files hold them as `__key__`.
BARE_KEYS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")

# Inputs that Plait adds to MXNet's operators. They come after the attributes, which so keep their
# positions. The arrays that lead a call still go to the inputs in order.
_ADDED_INPUTS = {
    "CTCLoss": ("offsets", "label_offsets"),
    "RNN": ("offsets", "peepholes"),
    "SequenceLast": ("offsets",),
}

_TYPES = {
    "boolean": "bool | int",
    "int": "SupportsIndex",
    "float": "SupportsFloat",
    "string": "str",
    "tuple of boolean": "bool | Sequence[bool]",
    "tuple of int": "SupportsIndex | Sequence[SupportsIndex | None]",
    "tuple of float": "SupportsFloat | Sequence[SupportsFloat]",
}


def names_in_namespace(prefix: str = "", internal: bool = False, suffix: str = "") -> list[str]:
    """The operators whose names have `prefix` and `suffix`, less the prefix. They are `internal` if
    what is left starts with an underscore."""
    names = (n.removeprefix(prefix) for n in _core.operator_names() if n.startswith(prefix))
    return [name for name in names if name.startswith("_") == internal and name.endswith(suffix)]


def attributes_of(op: _core.Op) -> list[Attribute]:
    """Those that a caller gives."""
    given = (attr for attr in op.attrs if attr.name != op.list_length_attr)
    return [parse_attribute(attr.name, attr.summary, attr.doc) for attr in given]


def added_inputs(op: _core.Op) -> tuple[str, ...]:
    return _ADDED_INPUTS.get(op.name, ())


def in_call_order(op: _core.Op, names: Iterable[str]) -> list[str]:
    """The `names` of inputs and then attributes, in the order of a call's positional arguments."""
    return sorted(names, key=added_inputs(op).__contains__)


def signature_of(op: _core.Op, operand: str) -> Signature:
    """For the function on `operand`s: "NDArray" or "Symbol". The annotations are text.

    A required attribute follows inputs that have defaults, so it shows None.
    """
    parameters: list[Parameter] = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD

    def add(name: str, annotation: str, default: object = None) -> None:
        parameters.append(Parameter(name, kind, default=default, annotation=f"{annotation} | None"))

    for port in op.inputs:
        if port.name in added_inputs(op):
            continue
        if not port.is_list:
            add(port.name, operand)
        elif kind != Parameter.KEYWORD_ONLY:
            parameters.append(Parameter(port.name, Parameter.VAR_POSITIONAL, annotation=operand))
            kind = Parameter.KEYWORD_ONLY
    for attribute in attributes_of(op):
        if attribute.name == "ctx":  # In a file it is text, and in a call it is a context.
            add("ctx", "Context")
        else:
            add(attribute.parameter, _annotation(attribute), attribute.default)
    for name in added_inputs(op):
        add(name, operand)
    for name, (annotation, _) in EXTRAS[operand].items():
        add(name, annotation)
    if kind == Parameter.KEYWORD_ONLY:  # The members of a list may be given by name.
        parameters.append(Parameter("kwargs", Parameter.VAR_KEYWORD, annotation="Any"))

    has_one_output = len(op.outputs) <= 1 and not any(port.is_list for port in op.outputs)
    gives_one = operand == "Symbol" or (has_one_output and not op.takes_any_attrs)
    return Signature(parameters, return_annotation=operand if gives_one else "Any")


def _annotation(attribute: Attribute) -> str:
    if attribute.choices:
        return f"Literal{list(attribute.choices)}"
    return _TYPES.get(attribute.kind, "Any")


def docstring_of(op: _core.Op, operand: str) -> str:
    lines = [op.doc, "", "Parameters", "----------"]
    lines += [f"{'*' * p.is_list}{p.name} : {operand}\n    {p.doc}" for p in op.inputs]
    lines += [f"{a.parameter} : {_summary(a)}\n    {a.doc}" for a in attributes_of(op)]
    lines += [f"{name} : {kind}\n    {doc}" for name, (kind, doc) in EXTRAS[operand].items()]
    if op.outputs:
        lines += ["", "Outputs", "-------"]
        lines += [f"{port.name}\n    {port.doc}" for port in op.outputs]
    return "\n".join(lines)


def _summary(attribute: Attribute) -> str:
    kind = f"{{{', '.join(map(repr, attribute.choices))}}}" if attribute.choices else attribute.kind
    return f"{kind}, " + ("required" if attribute.is_required else f"default {attribute.default!r}")
