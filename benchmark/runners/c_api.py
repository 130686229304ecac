"""The C predict API of any library that has it, by ctypes. It imports neither Plait nor MXNet."""

import ctypes
import itertools
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_uint32, c_void_p

import numpy as np

Shapes = Mapping[str, Sequence[int]]

DTYPES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")


class ApiError(Exception):
    """A function has returned -1. The message is the library's."""


class Library:
    """Its attributes are the C functions, which raise `ApiError` on failure."""

    def __init__(self, path: str) -> None:
        #: The same functions, which only return their status.
        self.unchecked = ctypes.CDLL(path)
        self.unchecked.MXGetLastError.restype = c_char_p

    def __getattr__(self, name: str) -> ctypes._CFuncPtr:
        function = self.unchecked[name]
        function.errcheck = self._check
        setattr(self, name, function)
        return function

    def last_error(self) -> str:
        return self.unchecked.MXGetLastError().decode(errors="replace")

    def _check(self, status: int, *_: object) -> None:
        if status != 0:
            raise ApiError(self.last_error())

    def create(
        self,
        graph: bytes,
        params: bytes,
        shapes: Shapes,
        *more: object,
        variant: str = "",
        gpu=False,
    ) -> "Predictor":
        """Calls MXPredCreate, or the `variant` of it that takes `more` arguments."""
        handle = c_void_p()
        model = (graph, params, len(params), 2 if gpu else 1, 0)
        getattr(self, f"MXPredCreate{variant}")(*model, *inputs(shapes), *more, byref(handle))
        return Predictor(self, handle)


def strings(names: Sequence[str]) -> tuple[int, ctypes.Array]:
    """A count and a list of names, as the functions take them."""
    return len(names), (c_char_p * len(names))(*(name.encode() for name in names))


def inputs(shapes: Shapes) -> tuple[object, ...]:
    """The four arguments that give the inputs' shapes."""
    bounds = [0, *itertools.accumulate(map(len, shapes.values()))]
    extents = list(itertools.chain(*shapes.values()))
    return (*strings(list(shapes)), *((c_uint32 * len(x))(*x) for x in (bounds, extents)))


def elements(array: np.ndarray) -> tuple[c_void_p, int]:
    """A pointer, which keeps the array alive, and a count."""
    return array.ctypes.data_as(c_void_p), array.size


class Predictor:
    """A handle, which a `with` block frees."""

    def __init__(self, library: Library, handle: c_void_p) -> None:
        self.library = library
        self.handle = handle

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *_: object) -> None:
        self.library.MXPredFree(self.handle)

    def reshape(self, shapes: Shapes) -> "Predictor":
        handle = c_void_p()
        self.library.MXPredReshape(*inputs(shapes), self.handle, byref(handle))
        return Predictor(self.library, handle)

    def set(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self.library.MXPredSetInput(self.handle, name.encode(), *elements(array))

    def forward(self, **arrays: np.ndarray) -> "Predictor":
        self.set(**arrays)
        self.library.MXPredForward(self.handle)
        return self

    def shape(self, index: int = 0) -> tuple[int, ...]:
        extents, rank = ctypes.POINTER(c_uint32)(), c_uint32()
        self.library.MXPredGetOutputShape(self.handle, index, byref(extents), byref(rank))
        return tuple(extents[: rank.value])

    def dtype(self, index: int = 0) -> str:
        code = c_int()
        self.library.MXPredGetOutputType(self.handle, index, byref(code))
        return DTYPES[code.value]

    def output(self, index: int = 0, dtype: str = "float32") -> np.ndarray:
        array = np.empty(self.shape(index), dtype)
        self.library.MXPredGetOutput(self.handle, index, *elements(array))
        return array
