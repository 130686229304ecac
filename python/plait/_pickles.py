"""Reads a pickle as inert data: nothing that it names is imported or called.

Python's own unpickler is unfit for this even with `find_class` overridden, as a few bytes can make
it take gigabytes or overflow the stack.
"""

from __future__ import annotations

import pickletools
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import ndarray as nd
from .ndarray import NDArray

_MOST_STEPS = 2**21
_DEEPEST = 32

_LITERALS = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT"}
    | {"STRING", "BINSTRING", "SHORT_BINSTRING"}
    | {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
    | {"BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"}
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_ARRAY_CLASSES = ("NDArray", "RowSparseNDArray", "CSRNDArray")


@dataclass(eq=False, repr=False, slots=True)
class Instance:
    """Stands for the object that a pickle asks to be made by the class or function `name`."""

    name: str
    arguments: Any
    state: Any = None

    @property
    def class_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True, slots=True)
class _Name:
    text: str


class Pickle:
    """A parsed pickle. Whatever is wrong with one raises ValueError, or for an array MXNetError.

    Attributes:
        root: Its value, with an `Instance` for each object. This may share parts, or hold itself.
    """

    def __init__(self, data: bytes) -> None:
        self.root = _Machine().run(data)
        # One byte string can be referred to many times over, so the size of what is built from it
        # needs a limit of its own.
        self._bytes_left = 4 * len(data)
        self._steps_left = min(4 * len(data), _MOST_STEPS)

    def build(self, node: Any, depth: int = 0) -> Any:
        """A part of `root` as a tree of plain values and arrays. Other objects are refused."""
        self._steps_left -= 1
        if self._steps_left < 0 or depth > _DEEPEST:
            raise ValueError("it nests too deeply, or repeats its own parts too often")
        match node:
            case None | int() | float() | str():
                return node
            case list() | tuple():
                return type(node)(self.build(item, depth + 1) for item in node)
            case dict():
                return {key: self.build(item, depth + 1) for key, item in node.items()}
            case Instance(name, _, {"handle": record}) if _is_array_class(name):
                return self._array(_as_bytes(record))
            case Instance(
                "numpy.core.multiarray.scalar" | "numpy._core.multiarray.scalar",
                (Instance("numpy.dtype", ("f2" | "f4" | "f8" | "i4" | "i8" as code, *_)), value),
            ):
                return np.frombuffer(_as_bytes(value), code).item()
        raise ValueError(f"it holds {what_is(node)} where only numbers and arrays may be")

    def _array(self, record: bytes) -> NDArray:
        self._bytes_left -= len(record)
        if self._bytes_left < 0:
            raise ValueError("it repeats its own arrays too often")
        # The header and the end of an array file that holds one record and no names.
        arrays = nd.load_frombuffer(b"".join([struct.pack("<3Q", 0x112, 0, 1), record, bytes(8)]))
        if isinstance(arrays, Mapping) or arrays[0] is None:
            raise ValueError("the record of an array is damaged")
        return arrays[0]


def what_is(node: object) -> str:
    match node:
        case Instance(name) | _Name(name):
            return f"a use of {name[:100]!r}"
    return f"a value of type {type(node).__name__}"


def _is_array_class(name: str) -> bool:
    return name.startswith("mxnet.ndarray.") and name.rpartition(".")[2] in _ARRAY_CLASSES


def _as_bytes(node: Any) -> bytes:
    """Each protocol spells bytes in its own way, and the oldest as Latin-1 text."""
    for spellings in (("builtins.bytearray", "__builtin__.bytearray"), ("_codecs.encode",)):
        match node:
            case Instance(name, (inner, *_)) if name in spellings:
                node = inner
    if isinstance(node, str):
        return node.encode("latin-1")
    if not isinstance(node, bytes | bytearray):
        raise ValueError(f"it holds {what_is(node)} where bytes should be")
    return bytes(node)


class _Machine:
    """The stack machine that a pickle is a program for."""

    def __init__(self) -> None:
        self._stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def run(self, data: bytes) -> Any:
        for steps, (opcode, argument, offset) in enumerate(pickletools.genops(data)):
            if steps > _MOST_STEPS:
                raise ValueError(f"it has more than {_MOST_STEPS} instructions")
            if isinstance(argument, int) and argument.bit_length() > 64:
                raise ValueError(f"the number at byte {offset} has more than 64 bits")
            try:
                self._step(opcode.name, argument)
            except (LookupError, TypeError, ValueError):
                raise ValueError(f"{opcode.name} at byte {offset} is out of place") from None
        return self._stack[-1]

    def _step(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "PROTO" | "FRAME":
                pass
            case "STOP":
                self._stack = [self._stack[-1]]
            case "MARK":
                self._below_marks.append(self._stack)
                self._stack = []
            case "MEMOIZE":
                self._memo[len(self._memo)] = self._stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = self._stack[-1]
            case "APPEND" | "APPENDS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_to_mark()
                if not isinstance(self._stack[-1], Instance):
                    list.extend(self._stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if opcode == "SETITEM" else self._pop_to_mark()
                if not isinstance(self._stack[-1], Instance):
                    dict.update(self._stack[-1], _paired(items))
            case "BUILD":
                state = self._stack.pop()
                _checked(self._stack[-1], Instance).state = state
            case _:
                value = self._value(opcode, argument)  # This may replace the stack.
                self._stack.append(value)

    def _value(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case _ if opcode in _LITERALS:
                return argument
            case "GET" | "BINGET" | "LONG_BINGET":
                return self._memo[argument]
            case "EMPTY_LIST":
                return []
            case "EMPTY_DICT":
                return {}
            case "LIST":
                return self._pop_to_mark()
            case "DICT":
                return _paired(self._pop_to_mark())
            case "TUPLE":
                return tuple(self._pop_to_mark())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(int(opcode[-1])))
            case "GLOBAL":
                return _Name(argument.replace(" ", ".", 1))
            case "STACK_GLOBAL":
                return _Name(".".join(_checked(part, str)[:100] for part in self._pop(2)))
            case "REDUCE" | "NEWOBJ":
                maker, arguments = self._pop(2)
                if _checked(maker, _Name).text == "copy_reg._reconstructor":
                    maker = _checked(arguments, tuple)[0]
                return Instance(_checked(maker, _Name).text, arguments)
        return _CONSTANTS[opcode]

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self._stack = self._stack, self._below_marks.pop()
        return items


def _paired(items: list[Any]) -> dict[Any, Any]:
    # Hashing a tuple recurses, without limit.
    return {_checked(key, int, str): x for key, x in zip(items[::2], items[1::2], strict=True)}


def _checked(value: Any, *types: type) -> Any:
    if not isinstance(value, types):
        raise TypeError
    return value
