"""The base of augmenters, and those that join others or move pixels."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import ndarray as nd
from .._dtype import DTypeLike, dtype_name
from ..ndarray import NDArray
from . import _draws, _geometry
from ._geometry import Size


class Augmenter:
    """A function from an image to an image, which remembers its settings for `dumps`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def dumps(self) -> Any:
        """The JSON of the class's name in lower case, and the settings."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_as_lists)

    def __call__(self, src: NDArray) -> NDArray:
        raise NotImplementedError(f"{type(self).__name__} must override __call__")


class _Several(Augmenter):
    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> Any:
        """A list of the class's name in lower case, and a list of what the parts give."""
        return [type(self).__name__.lower(), [part.dumps() for part in self.ts]]


class SequentialAug(_Several):
    """Applies augmenters one after another."""

    def __call__(self, src: NDArray) -> NDArray:
        return apply_all(self.ts, src)


class RandomOrderAug(_Several):
    """Applies augmenters in a new random order each time."""

    def __call__(self, src: NDArray) -> NDArray:
        order = list(self.ts)
        _draws.generator().shuffle(order)
        return apply_all(order, src)


class ResizeAug(Augmenter):
    """Applies `resize_short`."""

    def __init__(self, size: int, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size = size
        self.interp = interp

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.resize_short(src, self.size, self.interp)


class _ToSize(Augmenter):
    def __init__(self, size: Size, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size = size
        self.interp = interp


class ForceResizeAug(_ToSize):
    """Resizes to `size`, which is (width, height), whatever the proportions."""

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.imresize(src, self.size[0], self.size[1], self.interp)


class CenterCropAug(_ToSize):
    """Applies `center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.center_crop(src, self.size, self.interp)[0]


class RandomCropAug(_ToSize):
    """Applies `random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.random_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """Applies `random_size_crop`."""

    def __init__(
        self,
        size: Size,
        area: float | Sequence[float],
        ratio: Sequence[float],
        interp: int = 2,
        *,
        min_area: float | None = None,
    ) -> None:
        self.size = size
        self.area = area if min_area is None else min_area
        self.ratio = ratio
        self.interp = interp
        super().__init__(size=size, area=self.area, ratio=ratio, interp=interp)

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


class HorizontalFlipAug(Augmenter):
    """Swaps left and right, with the probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray) -> NDArray:
        return nd.flip(src, axis=1) if _draws.generator().random() < self.p else src


class CastAug(Augmenter):
    """Converts to another dtype."""

    def __init__(self, typ: DTypeLike = "float32") -> None:
        super().__init__(type=dtype_name(typ))
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype(self.typ, copy=False)


def apply_all(augmenters: Iterable[Callable[[NDArray], NDArray]], image: NDArray) -> NDArray:
    for augmenter in augmenters:
        image = augmenter(image)
    return image


def _as_lists(array: Any) -> Any:
    return (array.asnumpy() if isinstance(array, NDArray) else array).tolist()
