"""The members of an array that belong to autograd."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from .. import _core
from .._requests import request_code

if TYPE_CHECKING:
    from .ndarray import NDArray


def mark(variable: NDArray, gradient: NDArray, request: int) -> None:
    if gradient.stype == "default":
        _core.mark(variable._history, gradient, request)
    else:
        _core.mark_sparse(variable._history, gradient._history, gradient, request)


class Differentiable(_core.ArrayBase):
    __slots__ = ()

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Gives the array a gradient of zeros, and forgets how it was computed.

        Each backward pass overwrites the gradient or adds to it, as `grad_req` is "write" or "add".
        With "null" the array has no gradient. `stype` is the gradient's storage type, which is the
        array's own by default. A "row_sparse" one has just the rows of a table that were read.
        """
        if grad_req == "null":
            _core.unmark(self._history)
            return
        from .sparse import zeros

        array = cast("NDArray", self)
        gradient = zeros(stype or array.stype, self.shape, array.context, self._dtype)
        mark(array, gradient, request_code(grad_req))

    @property
    def _history(self) -> NDArray:
        """The dense array that has this one's place on the tape."""
        return self  # type: ignore[return-value]

    def _dense(self) -> NDArray:
        """The value, to be read, as a dense array with the same history."""
        return self  # type: ignore[return-value]

    @property
    def grad(self) -> NDArray | None:
        """The attached gradient, or None."""
        return _core.gradient_of(self._history)

    def detach(self) -> NDArray:
        """The same memory, as an array that no gradient flows through."""
        return _core.detached(self)

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """`autograd.backward` from this array alone."""
        if not isinstance(out_grad, _core.ArrayBase | None):
            raise TypeError(f"out_grad must be an NDArray or None, got {type(out_grad).__name__}")
        head = self._dense(), None if out_grad is None else out_grad._dense()
        _core.backward([head], bool(retain_graph), bool(train_mode))
