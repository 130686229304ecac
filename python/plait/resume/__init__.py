"""Checkpoints of a whole run, from which it goes on as if it had never stopped."""

from ._checkpointer import Checkpointer

__all__ = ["Checkpointer"]
