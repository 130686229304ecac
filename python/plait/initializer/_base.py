"""The base class, which tells a parameter's role from its name."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._flat_weights import FlatWeights
from .._registry import Class, Registry
from ..ndarray import NDArray

# Anything that fills a named array: an `Initializer`, `Mixed`, `Load` or a plain function.
Filler: TypeAlias = Callable[[str, NDArray], None]

# How a name ends, and the method that fills a parameter so named.
_METHOD_BY_ENDING = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class InitDesc(str):
    """A parameter's name, with its variable's attributes and the initializer of its network."""

    attrs: Mapping[str, str]
    global_init: Initializer | None

    def __new__(
        cls,
        name: str,
        attrs: Mapping[str, str] | None = None,
        global_init: Initializer | None = None,
    ) -> InitDesc:
        desc = super().__new__(cls, name)
        desc.attrs = attrs or {}
        desc.global_init = global_init
        return desc


class Initializer:
    """Fills weights by a subclass's `_init_weight`, and other parameters with 0 or 1.

    A subclass passes its arguments to this constructor, so that `dumps` can record them.
    """

    # Defaults on the class serve subclasses that never call the constructor.
    _kwargs: Mapping[str, Any] = {}
    _summarize: Callable[[NDArray], object] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fills `arr`. A variable's own `__init__` attribute wins over this initializer."""
        if not isinstance(desc, str):
            raise TypeError(f"desc must be an InitDesc or a name, got {type(desc).__name__}")
        if not isinstance(desc, InitDesc):
            desc = InitDesc(desc)
        if desc.global_init is None:
            desc.global_init = self

        if own := desc.attrs.get("__init__"):
            create(own)._init_weight(desc, arr)
        else:
            methods = (method for end, method in _METHOD_BY_ENDING.items() if desc.endswith(end))
            getattr(self, next(methods, "_init_default"))(desc, arr)
        if self._summarize is not None:
            logging.info("%s starts at %s", desc, self._summarize(arr))

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], object] | None = None
    ) -> Initializer:
        """Logs `print_func` of each array filled, by default its root mean square."""
        self._summarize = (print_func or _root_mean_square) if verbose else None
        return self

    def dumps(self) -> str:
        """This initializer as JSON, the form that `create` and `__init__` attributes take."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_to_json)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override _init_weight")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[:] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[:] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_default(self, name: str, arr: NDArray) -> None:
        attrs = getattr(name, "attrs", {})
        # A module adds the attributes of the RNN that reads a flat vector.
        if "state_size" in attrs and arr.ndim == 1:
            for block, view in FlatWeights.of_node(attrs).views(name, arr).items():
                fill = self._init_bias if block.endswith("bias") else self._init_weight
                fill(InitDesc(f"{name}_{block}", global_init=self), view)
        elif name.endswith("parameters"):
            self._init_weight(name, arr.reshape(1, -1))
        elif name.endswith(("peepholes", "padding")):
            self._init_zero(name, arr)
        else:
            raise ValueError(
                f"cannot tell how to initialize {name!r}: end its name with weight, bias, gamma or"
                " beta, or pass init= to its variable. If it is an input, list it in the module's"
                " data_names or label_names"
            )


registry = Registry("initializer", Initializer)


def register(klass: Class) -> Class:
    """A class decorator that lets `create` and `__init__` attributes name an initializer."""
    return registry.add(klass)


def alias(*aliases: str) -> Callable[[Class], Class]:
    """Like `register`, under each of these names too."""
    return registry.add_with_aliases(*aliases)


def create(*args: Any, **kwargs: Any) -> Initializer:
    """Builds an initializer from its name and arguments, or from the JSON of `dumps`."""
    return registry.create(*args, **kwargs) if args else registry.create(kwargs)


def _root_mean_square(arr: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(arr.asnumpy(), dtype=np.float64))))


def _to_json(value: Any) -> object:
    return (value.asnumpy() if isinstance(value, NDArray) else value).tolist()
