"""From the files that the user names to the arrays that a model takes."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._network import Shape
from ..base import MXNetError
from . import images
from .model import Model
from .report import CommandError, listing, note, shape_text

#: The file for each input, in one forward pass.
Sample = dict[str, str]


def gather(model: Model, arguments: Sequence[str]) -> list[Sample]:
    """Sorts `FILE` and `NAME=FILE` arguments into passes. An input with one file keeps it."""
    pairs = [(None, x) if os.path.exists(x) or "=" not in x else x.split("=", 1) for x in arguments]
    unnamed = [name for name in model.inputs if name not in {given for given, _ in pairs}]
    paths: dict[str, list[str]] = {}
    for name, path in pairs:
        paths.setdefault(model.resolve(name, unnamed, str(path)), []).append(str(path))
    if lacking := [name for name in model.inputs if name not in paths]:
        raise CommandError(f"no file is given for {listing(lacking)}; add {lacking[0]}=FILE")

    count = max(map(len, paths.values()))
    if any(len(files) not in (1, count) for files in paths.values()):
        counts = [f"{len(files)} for {name}" for name, files in paths.items()]
        raise CommandError(f"each input needs one file or {count}, got {listing(counts)}")
    return [{name: files[i % len(files)] for name, files in paths.items()} for i in range(count)]


class Reader:
    """Reads samples, and settles the shapes that the user has left open."""

    def __init__(
        self, model: Model, shapes: Mapping[str, Shape], preparation: images.Preparation
    ) -> None:
        self._model, self._shapes, self._preparation = model, dict(shapes), preparation
        self._fitting: dict[tuple[object, ...], Shape | None] = {}
        self._has_noted_size = False

    def read(self, sample: Sample) -> dict[str, NDArray[Any]]:
        files = {name: Path(path).read_bytes() for name, path in sample.items()}
        is_array = {
            name: file.startswith(np.lib.format.MAGIC_PREFIX) for name, file in files.items()
        }
        if all(is_array.values()) and self._preparation != images.Preparation():
            raise CommandError("--crop, --bgr, --scale, --mean and --std apply only to images")
        arrays = {}
        for name, file in files.items():
            try:
                arrays[name] = (self._array if is_array[name] else self._image)(name, file)
            except (CommandError, MXNetError) as error:
                raise CommandError(f"{sample[name]}: {error}") from None
        return arrays

    def _array(self, name: str, file: bytes) -> NDArray[Any]:
        try:
            array: NDArray[Any] = np.load(io.BytesIO(file), allow_pickle=False)
        except Exception as error:  # NumPy's kind of error varies with the damage.
            raise CommandError(f"cannot read the array: {error}") from None
        if array.dtype.kind not in "biuf" or not array.size:
            raise CommandError(
                f"it holds {array.size} items of {array.dtype}, and not real numbers"
            )
        if name not in self._shapes:
            return array.reshape(
                self._first_fit(name, array.shape, (1, *array.shape)) or array.shape
            )
        # Only axes of one item are added or dropped: any other reshaping would mix the values up.
        shape = self._shapes[name]
        if array.squeeze().shape != tuple(extent for extent in shape if extent != 1):
            raise CommandError(
                f"its shape is {shape_text(array.shape)}, but --shape says {shape_text(shape)}"
            )
        return array.reshape(shape)

    def _image(self, name: str, file: bytes) -> NDArray[Any]:
        declared = self._model.inputs[name].shape if name in self._model.inputs else None
        shape = self._shapes.get(name) or declared or self._own_shape(name, file)
        return self._preparation.apply(file, shape)

    def _own_shape(self, name: str, file: bytes) -> Shape:
        candidates = images.own_shapes(file)
        shape = self._first_fit(name, *candidates)
        if shape is None:
            height, width = candidates[0][2:]
            raise CommandError(
                f"the model does not take this image at its own size, {width} by {height}; give "
                f"the shape to resize it to, as in --shape {name}=1,3,224,224"
            )
        larger = tuple(extent * 2 if extent > 3 else extent for extent in shape)
        if not self._has_noted_size and self._first_fit(name, larger):
            self._has_noted_size = True
            note("images keep their own sizes; --shape resizes them to the one that was trained on")
        return shape

    def _first_fit(self, name: str, *candidates: Shape) -> Shape | None:
        key = (name, *candidates)
        if key not in self._fitting:
            fits = (x for x in candidates if self._model.accepts(self._shapes | {name: x}))
            self._fitting[key] = next(fits, None)
        return self._fitting[key]
