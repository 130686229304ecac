"""The exception that Plait raises."""

from ._core import MXNetError

__all__ = ["MXNetError"]

MXNetError.__module__ = __name__
