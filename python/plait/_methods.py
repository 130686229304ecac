"""The operators that arrays and symbols both offer as methods."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any


def _method(name: str) -> Callable[..., Any]:
    def method(self: "OperatorMethods", *args: Any, **kwargs: Any) -> Any:
        return self._apply(name, *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"OperatorMethods.{name}"
    method.__doc__ = f"Applies the operator `{name}`, with this as its first input."
    return method


class OperatorMethods:
    __slots__ = ()

    def _apply(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __neg__(self) -> Any:
        return self._apply("negative")

    def __abs__(self) -> Any:
        return self._apply("abs")

    def diag(self, k: int = 0, **kwargs: Any) -> Any:
        """Applies the operator `diag`, with this as its first input."""
        return self._apply("diag", k, **kwargs)

    def split_v2(
        self, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False
    ) -> Any:
        """Cuts an axis into that many equal parts, or before each of those positions."""
        if isinstance(indices_or_sections, Integral):
            cuts: dict[str, Any] = {"indices": (), "sections": indices_or_sections}
        elif isinstance(indices_or_sections, Iterable):
            cuts = {"indices": (0, *indices_or_sections), "sections": 0}
        else:
            raise ValueError(f"expected a count or some positions, got {indices_or_sections!r}")
        return self._apply("_split_v2", axis=axis, squeeze_axis=squeeze_axis, **cuts)

    abs = _method("abs")
    arccos = _method("arccos")
    arccosh = _method("arccosh")
    arcsin = _method("arcsin")
    arcsinh = _method("arcsinh")
    arctan = _method("arctan")
    arctanh = _method("arctanh")
    argmax = _method("argmax")
    argmax_channel = _method("argmax_channel")
    argmin = _method("argmin")
    argsort = _method("argsort")
    broadcast_axes = _method("broadcast_axes")
    broadcast_like = _method("broadcast_like")
    broadcast_to = _method("broadcast_to")
    cbrt = _method("cbrt")
    ceil = _method("ceil")
    clip = _method("clip")
    cos = _method("cos")
    cosh = _method("cosh")
    degrees = _method("degrees")
    depth_to_space = _method("depth_to_space")
    exp = _method("exp")
    expm1 = _method("expm1")
    fix = _method("fix")
    flip = _method("flip")
    floor = _method("floor")
    log = _method("log")
    log10 = _method("log10")
    log1p = _method("log1p")
    log2 = _method("log2")
    log_softmax = _method("log_softmax")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nanprod = _method("nanprod")
    nansum = _method("nansum")
    norm = _method("norm")
    one_hot = _method("one_hot")
    ones_like = _method("ones_like")
    pad = _method("pad")
    pick = _method("pick")
    prod = _method("prod")
    radians = _method("radians")
    rcbrt = _method("rcbrt")
    reciprocal = _method("reciprocal")
    relu = _method("relu")
    repeat = _method("repeat")
    reshape_like = _method("reshape_like")
    rint = _method("rint")
    round = _method("round")
    rsqrt = _method("rsqrt")
    shape_array = _method("shape_array")
    sigmoid = _method("sigmoid")
    sign = _method("sign")
    sin = _method("sin")
    sinh = _method("sinh")
    size_array = _method("size_array")
    slice = _method("slice")
    slice_axis = _method("slice_axis")
    slice_like = _method("slice_like")
    softmax = _method("softmax")
    softmin = _method("softmin")
    sort = _method("sort")
    space_to_depth = _method("space_to_depth")
    split = _method("split")
    sqrt = _method("sqrt")
    square = _method("square")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    tan = _method("tan")
    tanh = _method("tanh")
    tile = _method("tile")
    topk = _method("topk")
    transpose = _method("transpose")
    trunc = _method("trunc")
    zeros_like = _method("zeros_like")
