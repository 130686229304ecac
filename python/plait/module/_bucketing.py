"""The module that runs another graph for each kind of batch, on one set of parameters."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from .. import model
from .. import ndarray as nd
from .. import symbol as sym
from .._checkpoint import Params, params_path, read_params, symbol_path
from .._files import FilePath
from ..context import cpu
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..kvstore import KVStore
from ..metric import EvalMetric
from ..monitor import Monitor
from ..name import NameManager
from ..ndarray import NDArray
from ..optimizer import Optimizer
from ..symbol import Symbol
from ._base import BaseModule
from ._module import Module
from ._places import Contexts, Groups
from ._shares import with_shape
from ._steps import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIMIZER_PARAMS,
    GradReq,
    OptimizerParams,
    RowIdFn,
    Shapes,
    Steps,
)

#: Gives a bucket's graph, and the names of its data and of its labels.
_SymGen: TypeAlias = Callable[[Any], tuple[Symbol, Sequence[str], Sequence[str] | None]]

_CPU = cpu()


class BucketingModule(BaseModule):
    """Runs the graph that `sym_gen` gives for each batch's `bucket_key`, such as its length.

    `sym_gen(key)` returns `(symbol, data_names, label_names)`. The graph of `default_bucket_key`
    must have every parameter. Each other is bound on first use, and shares that one's parameters,
    gradients, optimizer and working memory. The remaining arguments are those of `Module`.
    """

    def __init__(
        self,
        sym_gen: _SymGen,
        default_bucket_key: Hashable | None = None,
        logger: Any = logging,
        context: Contexts = _CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Groups | None = None,
        compression_params: object = None,
    ) -> None:
        if not callable(sym_gen) or isinstance(sym_gen, Symbol):
            raise TypeError(f"sym_gen must be a function of a bucket's key, got {sym_gen!r}")
        if default_bucket_key is None:
            raise ValueError("a BucketingModule needs a default_bucket_key")
        super().__init__(logger)
        self._sym_gen = sym_gen
        self._default_bucket_key = default_bucket_key
        self._settings: dict[str, Any] = {
            "logger": logger,
            "context": context,
            "work_load_list": work_load_list,
            "group2ctxs": group2ctxs,
            "compression_params": compression_params,
        }
        self._names: dict[str, Any] = {
            "fixed_param_names": fixed_param_names,
            "state_names": state_names,
        }
        #: Loaded graphs, which stand in for those of `sym_gen`.
        self._graphs: dict[Hashable, Symbol] = {}
        self._requests: dict[str, str] | str = "write"
        self._monitor: Monitor | None = None
        self._keep_only(self._make(default_bucket_key))

    @staticmethod
    def load(
        prefix: FilePath,
        epoch: int,
        sym_gen: _SymGen | None = None,
        default_bucket_key: Hashable | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """Makes a module from what `save_checkpoint` wrote. `kwargs` go to the constructor."""
        graphs = {key: sym.load(_graph_path(prefix, key)) for key in _read_keys(prefix)}
        params = read_params(params_path(prefix, epoch), graphs.get(default_bucket_key))
        return BucketingModule.load_dict(graphs, sym_gen, default_bucket_key, *params, **kwargs)

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Any, Symbol] | None = None,
        sym_gen: _SymGen | None = None,
        default_bucket_key: Hashable | None = None,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """Makes a module with these parameters, ready to bind.

        The graphs in `sym_dict`, by key, replace those of `sym_gen`, which still names the inputs.
        """
        if sym_gen is None or arg_params is None:
            raise ValueError("loading a BucketingModule needs sym_gen and arg_params")
        module = BucketingModule(sym_gen, default_bucket_key, **kwargs)
        module._graphs = dict(sym_dict or {})
        module._keep_only(module._make(default_bucket_key))
        module._default._hold(dict(arg_params), dict(aux_params or {}))
        module.params_initialized = True
        return module

    def save_checkpoint(self, prefix: FilePath, epoch: int, remove_amp_cast: bool = False) -> None:
        """Saves the parameters, and the graph of each bucket so far whose key is an integer."""
        params = self.get_params()
        known: dict[Any, Symbol] = self._graphs | {k: m._symbol for k, m in self._buckets.items()}
        graphs = {int(key): graph for key, graph in known.items() if isinstance(key, Integral)}
        for key, graph in graphs.items():
            graph.save(_graph_path(prefix, key))
        nd.save(_keys_path(prefix), nd.array(list(graphs), _CPU, "int32"))
        model.save_checkpoint(prefix, epoch, None, *params)

    @property
    def symbol(self) -> Symbol:
        """The graph of the current bucket."""
        return self._curr_module._symbol

    @property
    def data_names(self) -> list[str]:
        return self._curr_module.data_names

    @property
    def output_names(self) -> list[str]:
        return self._curr_module.output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        return self._curr_module.data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return self._curr_module.label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return self._curr_module.output_shapes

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
        default = self._default
        lender = shared_module._default if isinstance(shared_module, BucketingModule) else None
        default.bind(
            data_shapes,
            label_shapes,
            for_training,
            inputs_need_grad,
            force_rebind,
            lender or shared_module,
            grad_req,
        )
        self._keep_only(default)
        self._requests = grad_req if isinstance(grad_req, str) else default._replicas.grad_req
        self._monitor = None
        self._set_bound(for_training, inputs_need_grad)
        self.params_initialized = default.params_initialized
        self.optimizer_initialized = default.optimizer_initialized

    def switch_bucket(
        self, bucket_key: Hashable, data_shapes: Shapes, label_shapes: Shapes | None = None
    ) -> None:
        """Makes a bucket the current one. If it is new, it is bound to these shapes."""
        self._require_bound()
        if bucket_key not in self._buckets:
            self._add(bucket_key, self._make(bucket_key), data_shapes, label_shapes)
        self._curr_module = self._buckets[bucket_key]

    def init_params(
        self,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._default.init_params(
            initializer, arg_params, aux_params, allow_missing, force_init, allow_extra
        )
        self.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        return self._default.get_params()

    def init_optimizer(
        self,
        kvstore: str | KVStore | None = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: OptimizerParams = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIdFn | None = None) -> None:
        self._bucket_of(data_batch).prepare(data_batch, sparse_row_id_fn)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._curr_module = self._bucket_of(data_batch)
        self._curr_module.forward(data_batch, is_train)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._curr_module.backward(out_grads)

    def update(self) -> None:
        if self.optimizer_initialized and self._workers:
            # Workers may be in different buckets, yet must exchange the same gradients.
            for binding in self._default._replicas.bindings:
                binding.clear_gradients(keep=self._curr_module._replicas.weights)
            self._default.update()
        else:
            self._curr_module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        self._curr_module.set_states(states, value)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any] | None, pre_sliced: bool = False
    ) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        for module in self._buckets.values():
            module.install_monitor(mon)
        self._monitor = mon

    @property
    def _output_descs(self) -> list[DataDesc]:
        return self._curr_module._output_descs

    def _holders(self) -> list[Module]:
        return [self._default]

    def _keep_only(self, default: Module) -> None:
        # MXNet's programs use the names `_buckets` and `_curr_module`.
        self._default = self._curr_module = default
        self._buckets: dict[Hashable, Module] = {self._default_bucket_key: default}

    def _make(self, key: Hashable) -> Module:
        with NameManager():  # Layers without a name get the same one in every bucket.
            made = self._sym_gen(key)
        if not isinstance(made, tuple | list) or len(made) != 3:
            raise TypeError(f"sym_gen must return (symbol, data_names, label_names), got {made!r}")
        symbol, names = self._graphs.get(key, made[0]), self._names
        if key != self._default_bucket_key:
            own = symbol.list_arguments()
            names = {role: [n for n in given or () if n in own] for role, given in names.items()}
        return Module(symbol, made[1], made[2], **self._settings | names)

    def _add(self, key: Hashable, module: Module, data: Shapes, labels: Shapes | None) -> None:
        requests = self._requests
        if not isinstance(requests, str):
            requests = {n: requests[n] for n in module._symbol.list_arguments() if n in requests}
        self._require_params()
        try:
            module.bind(
                data,
                labels,
                self.for_training,
                self.inputs_need_grad,
                shared_module=self._default,
                grad_req=requests,
            )
        except ValueError as error:
            default = self._default_bucket_key
            raise ValueError(f"bucket {key!r}, beside the default {default!r}: {error}") from None
        if self._monitor is not None:
            module.install_monitor(self._monitor)
        self._buckets[key] = module

    def _bucket_of(self, batch: DataBatch) -> Module:
        """Bound if it is new. A batch with no key belongs to the default bucket."""
        self._require_bound()
        if isinstance(batch, list):  # It has a part for each context, and will be fitted to them.
            batch = batch[0]
        key = self._default_bucket_key if batch.bucket_key is None else batch.bucket_key
        if key not in self._buckets:
            module, default = self._make(key), self._default
            data = batch.provide_data or _like(default.data_shapes, batch.data)
            labels = batch.provide_label or _like(default.label_shapes or [], batch.label or [])
            self._add(key, module, data, labels)
        return self._buckets[key]


def _like(models: Sequence[DataDesc], arrays: Sequence[NDArray]) -> list[DataDesc]:
    return [with_shape(desc, array.shape) for desc, array in zip(models, arrays, strict=False)]


def _graph_path(prefix: FilePath, key: int) -> str:
    return symbol_path(f"{os.fspath(prefix)}-{key}")


def _keys_path(prefix: FilePath) -> str:
    return f"{os.fspath(prefix)}.buckets"


def _read_keys(prefix: FilePath) -> list[Any]:
    match nd.load(_keys_path(prefix)):
        case [NDArray(ndim=1) as keys]:
            return [int(key) for key in keys.asnumpy()]
    raise ValueError(f"{_keys_path(prefix)} must hold one vector, of the buckets' keys")
