"""Graphs bound to arrays."""

from ._executor import Executor
from ._plan import Plan, PlanStep

__all__ = ["Executor", "Plan", "PlanStep"]
