"""The exceptions that Plait raises."""

from ._core import MXNetError

__all__ = ["MXNetError", "NotImplementedForSymbol"]

MXNetError.__module__ = __name__


class NotImplementedForSymbol(MXNetError, TypeError):
    """A symbol was asked for what only an array has, such as its elements."""
