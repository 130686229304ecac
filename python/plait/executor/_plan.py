"""What an executor runs, for its user to read."""

from typing import NamedTuple


class PlanStep(NamedTuple):
    """One kernel. The names of operators that start with an underscore may change."""

    #: "forward", "backward", "cached" (it runs when a weight has changed) or "recomputed".
    kind: str
    node: str
    operator: str
    #: The other nodes whose work it does.
    fused: list[str]


class Plan(NamedTuple):
    """What an executor runs, and the memory that it takes besides the caller's arrays."""

    steps: list[PlanStep]
    #: The arena that the values share. Kernels take their scratch from the pool as they run.
    planned_bytes: int
    #: The results of cached steps, such as packed weights.
    kept_bytes: int
    #: What the values would take with no optimisation, and an array each.
    unplanned_bytes: int

    def __str__(self) -> str:
        lines = [
            f"{kind:<10} {node} ({operator})" + (f" + {', '.join(fused)}" if fused else "")
            for kind, node, operator, fused in self.steps
        ]
        lines.append(
            f"{len(self.steps)} steps; {self.planned_bytes:,} bytes planned, against"
            f" {self.unplanned_bytes:,} unplanned; {self.kept_bytes:,} kept"
        )
        return "\n".join(lines)
