"""Stores that hold parameters by key, and update them from the gradients that are pushed."""

from ._store import KVStore, create

__all__ = ["KVStore", "create"]
