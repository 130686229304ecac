"""A view of the arrays of a module, in the form in which programs for MXNet reach them."""

from __future__ import annotations

from dataclasses import dataclass

from ..executor import Executor
from ..ndarray import NDArray
from ._replicas import Replicas


@dataclass
class ExecutorGroup:
    """What `Module._exec_group` gives, to clip gradients or add to them before an update.

    Each list of arrays has, for every name, a list with an item for each context. The arrays are
    the module's own. The gradient of a weight that does not learn is None.
    """

    execs: list[Executor]
    param_names: list[str]
    param_arrays: list[list[NDArray]]
    grad_arrays: list[list[NDArray | None]]
    aux_names: list[str]
    aux_arrays: list[list[NDArray]]

    @classmethod
    def of(cls, replicas: Replicas) -> ExecutorGroup:
        bindings, weights, aux_states = replicas.bindings, replicas.weights, replicas.aux_states
        return cls(
            execs=[binding.executor for binding in bindings],
            param_names=list(weights),
            param_arrays=[list(weight.arrays) for weight in weights.values()],
            grad_arrays=[[binding.gradients.get(name) for binding in bindings] for name in weights],
            aux_names=list(aux_states),
            aux_arrays=list(aux_states.values()),
        )
