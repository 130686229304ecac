"""Binding a graph to arrays, of which some may be sparse."""

from .executor import Binding, Compiled, SparseExecutor, compile_on
from .storage import storage_types

__all__ = ["Binding", "Compiled", "SparseExecutor", "compile_on", "storage_types"]
