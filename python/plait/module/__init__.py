"""Training and prediction with a symbolic network. Also known as `mx.mod`."""

from ._base import BaseModule
from ._module import Module

__all__ = ["BaseModule", "Module"]
