"""Initializers that choose what to do by a parameter's name."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping, Sequence

from .. import ndarray as nd
from .._files import FilePath
from ..ndarray import NDArray
from ._base import Filler


class Mixed:
    """Gives each parameter to the first initializer whose pattern matches its name's start."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Filler]) -> None:
        if len(patterns) != len(initializers):
            raise ValueError(f"got {len(patterns)} patterns for {len(initializers)} initializers")
        self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: NDArray) -> None:
        for pattern, initializer in self.map:
            if pattern.match(name):
                initializer(name, arr)
                return
        raise ValueError(f"no pattern matches {name!r}; end the patterns with '.*' for a default")


class Load:
    """Copies parameters from a dict or a parameter file, and leaves the rest to `default_init`."""

    def __init__(
        self,
        param: FilePath | Mapping[str, NDArray],
        default_init: Filler | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = nd.load(param) if isinstance(param, (str, os.PathLike)) else param
        if not isinstance(arrays, Mapping):
            raise TypeError("param must be a dict of arrays, or a file of arrays that have names")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init = default_init
        self.verbose = verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        saved = self.param.get(name)
        if saved is not None:
            if saved.shape != arr.shape:
                raise ValueError(f"{name!r} has shape {arr.shape}, but was saved as {saved.shape}")
            arr[:] = saved
        elif self.default_init is not None:
            self.default_init(name, arr)
        else:
            raise ValueError(f"{name!r} is not among the saved arrays, and default_init is None")
        if self.verbose:
            logging.info("%s comes from %s", name, "default_init" if saved is None else "param")
