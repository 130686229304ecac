"""Stores that hold parameters by key, and update them from the gradients that are pushed."""

from . import _cores
from ._kinds import create
from ._store import KVStore

__all__ = ["KVStore", "create"]

_cores.take_share()
