"""The module that chains others."""

from __future__ import annotations

import copy
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._checkpoint import Params
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..kvstore import KVStore
from ..metric import EvalMetric
from ..monitor import Monitor
from ..ndarray import NDArray
from ..optimizer import Optimizer
from ._base import BaseModule
from ._module import Module
from ._steps import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIMIZER_PARAMS,
    GradReq,
    OptimizerParams,
    RowIdFn,
    Shapes,
    Steps,
)
from ._workers import store_for


class _Link(NamedTuple):
    take_labels: bool = False
    auto_wiring: bool = False


class SequentialModule(BaseModule):
    """Feeds the outputs of each module to the next as its data, and gradients the other way."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[BaseModule] = []
        self._links: list[_Link] = []

    def add(self, module: BaseModule, **kwargs: bool) -> SequentialModule:
        """Appends a module, and returns this one, which must then be bound anew.

        With `take_labels=True` the module gets the labels, and its outputs are scored. With
        `auto_wiring=True` its inputs pair with the outputs before by position, and not by name.
        """
        if not isinstance(module, BaseModule):
            raise TypeError(f"expected a module, got {type(module).__name__}")
        if unknown := sorted(kwargs.keys() - _Link._fields):
            raise TypeError(f"add takes {' and '.join(_Link._fields)}, got {unknown}")
        self._modules.append(module)
        self._links.append(_Link(**kwargs))
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def data_names(self) -> list[str]:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> list[str]:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._require_bound()
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require_bound()
        return next((module.label_shapes for module in self._scored()), None)

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        self._require_bound()
        return self._modules[-1].output_shapes

    def bind(
        self,
        data_shapes: Shapes,
        label_shapes: Shapes | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Steps | None = None,
        grad_req: GradReq = "write",
    ) -> None:
        if self._stays_bound(force_rebind):
            return
        if not self._modules:
            raise RuntimeError("there is nothing to bind: call add first")
        if shared_module is not None:
            raise ValueError("a SequentialModule takes no shared_module; bind its parts with one")
        for i, (module, link) in enumerate(zip(self._modules, self._links, strict=True)):
            module.bind(
                _renamed(data_shapes, module.data_names) if link.auto_wiring else data_shapes,
                label_shapes if link.take_labels else None,
                for_training,
                inputs_need_grad or (for_training and i > 0),
                force_rebind,
                grad_req=_requests_of(module, grad_req, is_first=i == 0),
            )
            data_shapes = module._output_descs
        self._set_bound(for_training, inputs_need_grad)

    def init_params(
        self,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self._keeps_params(force_init):
            return
        self._require_bound()
        for module in self._modules:
            module.init_params(
                initializer, arg_params, aux_params, allow_missing, force_init, allow_extra=True
            )
        weights, aux_states = self._merged_params()
        self.params_initialized = True
        if not allow_extra:
            self._log_extra((arg_params, weights), (aux_params, aux_states))

    def get_params(self) -> tuple[Params, Params]:
        self._require_params()
        return self._merged_params()

    def init_optimizer(
        self,
        kvstore: str | KVStore | None = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: OptimizerParams = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._require_params()
        if self._keeps_optimizer(force_init):
            return
        store = store_for(kvstore)
        for module in self._modules:
            module.init_optimizer(store, optimizer, optimizer_params, force_init)
        self.optimizer_initialized = True

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIdFn | None = None) -> None:
        """Prepares the first module. The others' batches do not exist yet."""
        self._require_bound()
        first, *rest = self._modules
        if sparse_row_id_fn is None:
            first.prepare(data_batch)
            return
        later = {name for module in rest for name in _weight_names(module)}
        rows = {
            name: ids for name, ids in sparse_row_id_fn(data_batch).items() if name not in later
        }
        first.prepare(data_batch, lambda _: rows)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._require_params()
        for module, following in zip(self._modules, [*self._modules[1:], None], strict=True):
            module.forward(data_batch, is_train)
            if following is not None:
                data_batch = copy.copy(data_batch)
                data_batch.data, data_batch.provide_data = module.get_outputs(), None

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._require_params()
        for module in reversed(self._modules[1:]):
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        self._modules[0].backward(out_grads)

    def update(self) -> None:
        self._require_optimizer()
        for module in reversed(self._modules):  # As their gradients come.
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require_params()
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require_params()
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any] | None, pre_sliced: bool = False
    ) -> None:
        self._require_params()
        for module in self._scored():
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        self._require_bound()
        for module in self._modules:
            module.install_monitor(mon)

    @property
    def _output_descs(self) -> list[DataDesc]:
        return self._modules[-1]._output_descs

    def _holders(self) -> list[Module]:
        return [holder for module in self._modules for holder in module._holders()]

    def _scored(self) -> list[BaseModule]:
        return [m for m, link in zip(self._modules, self._links, strict=True) if link.take_labels]

    def _merged_params(self) -> tuple[Params, Params]:
        by_module = [module.get_params() for module in self._modules]
        counts = Counter(name for params in by_module for group in params for name in group)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"several of the modules have parameters named {twice}")
        return (
            {name: array for weights, _ in by_module for name, array in weights.items()},
            {name: array for _, states in by_module for name, array in states.items()},
        )


def _requests_of(module: BaseModule, grad_req: GradReq, is_first: bool) -> GradReq:
    """Those for its weights. A gradient that passes between two modules is always overwritten."""
    weights = _weight_names(module)
    if not module._holders() or (is_first and isinstance(grad_req, str)):
        return grad_req
    if isinstance(grad_req, str):
        return dict.fromkeys(weights, grad_req)
    if not isinstance(grad_req, Mapping):
        raise TypeError("the grad_req of a SequentialModule must be a string or a dict")
    own = weights + module.data_names if is_first else weights
    return {name: grad_req[name] for name in own if name in grad_req}


def _weight_names(module: BaseModule) -> list[str]:
    return [name for holder in module._holders() for name in holder._roles.weights]


def _renamed(shapes: Shapes, names: list[str]) -> list[Any]:
    if len(shapes) != len(names):
        raise ValueError(f"auto_wiring cannot pair {[name for name, *_ in shapes]} with {names}")
    return [
        DataDesc(name, old.shape, old.dtype, old.layout)
        if isinstance(old, DataDesc)
        else (name, *old[1:])
        for name, old in zip(names, shapes, strict=True)
    ]
