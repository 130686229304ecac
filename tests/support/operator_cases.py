"""The rows of the operator table. Each file in tests/operator/cases/ lists some in `CASES`."""

import dataclasses
import functools
import runpy
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Uniform:
    """An input drawn from a range. A bare shape in a row stands for this."""

    shape: Shape
    low: float = -2
    high: float = 2

    def draw(self, rng):
        return rng.uniform(self.low, self.high, self.shape)


class Wide(Uniform):
    """An input that stays float32 when the others are float16."""


@dataclass(frozen=True)
class Distinct:
    """An input with no two values close, for operators that pick the largest."""

    shape: Shape

    def draw(self, rng):
        size = int(np.prod(self.shape))
        return (rng.permutation(size) - size // 2).reshape(self.shape) / 8


@dataclass(frozen=True)
class Whole:
    """Whole numbers from `low` to `high - 1`, such as labels. Their gradient is not checked."""

    shape: Shape
    low: int
    high: int

    def draw(self, rng):
        return rng.integers(self.low, self.high, self.shape)


@dataclass(frozen=True)
class Given(Whole):
    """Whole numbers that must fit the other inputs, so the row lists them."""

    values: object = None

    def draw(self, rng):
        return np.asarray(self.values, np.int64)


def given(values):
    return Given(np.shape(values), 0, 0, values)


@dataclass(frozen=True)
class Case:
    """One call of one operator. The functions take the inputs as float64 or int64 arrays."""

    op: str
    #: In the operator's order, auxiliary states included.
    inputs: Sequence[Shape | Uniform | Distinct | Whole]
    #: Gives the output, or a tuple of the visible ones.
    reference: Callable
    attrs: Mapping[str, object] = field(default_factory=dict)
    _: KW_ONLY
    #: Whether the forward pass runs in training mode.
    train: bool = False
    #: Gives `{input's position: its new value}` for the states that the call changes.
    states: Callable | None = None
    #: `loss(dy, *inputs)`, whose gradient backward gives, if that is not `sum(dy * output)`.
    loss: Callable | None = None
    differentiable: bool = True
    #: Whether to run in the integer dtypes too.
    integers: bool = False
    #: Gives the outputs' dtype from that of the inputs, or a tuple of them if they differ.
    out_dtype: Callable = np.dtype
    #: The inputs whose first axis is made 0 to test an empty call. None stands for all.
    empty: Sequence[int] | None = None
    #: Multiplies the allowed error, for long sums.
    slack: float = 1
    #: The internal operators that this row's gradient runs.
    covers: Sequence[str] = ()
    #: Why MXNet gives another answer or none. Such a row is not compared with it.
    unlike_mxnet: str = ""

    def __post_init__(self):
        inputs = [Uniform(x) if isinstance(x, tuple) else x for x in self.inputs]
        object.__setattr__(self, "inputs", inputs)

    def __str__(self):
        shapes = ["x".join(map(str, x.shape)) or "scalar" for x in self.inputs]
        attrs = [f"{key}={value}".replace(" ", "") for key, value in self.attrs.items()]
        return "-".join([self.op, *shapes, *attrs, *["train"] * self.train])

    def rng(self, purpose):
        """A generator that gives the same values whichever tests run, in whatever order."""
        return np.random.default_rng(zlib.crc32(f"{self} {purpose}".encode()))

    def draw(self, dtype):
        rng = self.rng("inputs")
        values = [np.asarray(x.draw(rng)) for x in self.inputs]
        if np.issubdtype(dtype, np.integer):
            values = [np.ceil(np.nan_to_num(x, posinf=0)).astype(np.int64) for x in values]
        wide = np.promote_types(dtype, np.float32)
        dtypes = [wide if isinstance(x, Wide) else dtype for x in self.inputs]
        return [np.asarray(x).astype(own) for x, own in zip(values, dtypes, strict=True)]

    def out_dtypes(self, dtype, count):
        dtypes = self.out_dtype(dtype)
        return dtypes if isinstance(dtypes, tuple) else (dtypes,) * count

    def emptied(self):
        """The same call on an empty batch, or None if the row has no such form."""
        chosen = range(len(self.inputs)) if self.empty is None else self.empty
        if not chosen or not all(self.inputs[i].shape for i in chosen):
            return None
        inputs = [
            dataclasses.replace(x, shape=(0, *x.shape[1:])) if i in chosen else x
            for i, x in enumerate(self.inputs)
        ]
        return dataclasses.replace(self, inputs=inputs)


@functools.cache
def _files() -> dict[str, dict]:
    folder = Path(__file__).resolve().parents[1] / "operator" / "cases"
    return {file.stem: runpy.run_path(file) for file in sorted(folder.glob("*.py"))}


def all_cases() -> list[Case]:
    return [case for file in _files().values() for case in file["CASES"]]


def varied_cases(rounds: int) -> list[Case]:
    """The rows of seeded random shapes and attributes that each file's `vary(rng)` yields."""
    return [
        case
        for name, file in _files().items()
        for seed in range(rounds if "vary" in file else 0)
        for case in file["vary"](np.random.default_rng([zlib.crc32(name.encode()), seed]))
    ]
