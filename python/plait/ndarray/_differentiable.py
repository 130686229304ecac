"""The members of an array that belong to autograd."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _core

if TYPE_CHECKING:
    from .ndarray import NDArray

_REQUESTS = ("null", "write", "add")


def request_code(grad_req: str) -> int:
    if grad_req not in _REQUESTS:
        raise ValueError(f"grad_req must be 'write', 'add' or 'null', got {grad_req!r}")
    return _REQUESTS.index(grad_req)


class Differentiable(_core.ArrayBase):
    __slots__ = ()

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Gives the array a gradient of zeros, and forgets how it was computed.

        Each backward pass overwrites the gradient or adds to it, as `grad_req` is "write" or "add".
        With "null" the array has no gradient.
        """
        if stype not in (None, "default"):
            raise ValueError(f"a gradient is dense, so stype must be 'default', got {stype!r}")
        if grad_req == "null":
            _core.unmark(self)
            return
        gradient = _core.empty(self.shape, self._dtype, self._device)
        _core.fill(gradient, 0)
        _core.mark(self, gradient, request_code(grad_req))

    @property
    def grad(self) -> NDArray | None:
        """The attached gradient, or None."""
        return _core.gradient_of(self)

    def detach(self) -> NDArray:
        """The same memory, as an array that no gradient flows through."""
        return _core.detached(self)

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """`autograd.backward` from this array alone."""
        if not isinstance(out_grad, _core.ArrayBase | None):
            raise TypeError(f"out_grad must be an NDArray or None, got {type(out_grad).__name__}")
        _core.backward([(self, out_grad)], bool(retain_graph), bool(train_mode))
