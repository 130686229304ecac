"""The module that runs one symbol."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import model
from .._checkpoint import Params, states_path
from .._files import FilePath
from ..context import Context, cpu
from ..executor._streaming import Snapshot
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..kvstore import KVStore
from ..metric import EvalMetric
from ..monitor import Monitor
from ..ndarray import NDArray
from ..optimizer import Optimizer, Updater, _state_files
from ..symbol import Symbol
from ._base import BaseModule
from ._executor_group import ExecutorGroup
from ._places import Contexts, Groups, places_of
from ._replicas import Replicas
from ._roles import Roles
from ._saved_states import restore_states
from ._steps import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIMIZER_PARAMS,
    GradReq,
    OptimizerParams,
    RowIdFn,
    Shapes,
    Steps,
)
from ._trainer import Trainer
from ._workers import store_for

_CPU = cpu()


class Module(BaseModule):
    """Trains and runs a symbol, on one context or several.

    Every argument of `symbol` that is not in `data_names`, `label_names` or `state_names` is a
    weight, and learns unless it is in `fixed_param_names`. A batch may differ in shape from the one
    before. The contexts share it along the `N` of its layouts, in the ratios of `work_load_list`.
    `group2ctxs` places groups of nodes on other contexts, as `group2ctx` does in `Symbol.bind`.
    """

    _symbol: Symbol
    _replicas: Replicas
    _trainer: Trainer

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Contexts = _CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Groups | None = None,
        compression_params: object = None,
    ) -> None:
        if not isinstance(symbol, Symbol):
            raise TypeError(f"symbol must be a Symbol, got {type(symbol).__name__}")
        if compression_params:
            raise NotImplementedError("compression_params is not supported")
        super().__init__(logger)
        self._symbol = symbol
        self._places = places_of(context, work_load_list, group2ctxs)
        self._roles = Roles(symbol, data_names, label_names, fixed_param_names, state_names)
        self._output_names = symbol.list_outputs()
        self._loaded_params: tuple[Params, Params] = ({}, {})
        self._states_to_load: str | None = None

    @staticmethod
    def load(
        prefix: FilePath, epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> Module:
        """Makes a module from a checkpoint, ready to bind. `kwargs` go to the constructor.

        With `load_optimizer_states`, `init_optimizer` goes on to load `PREFIX-EPOCH.states`.
        """
        symbol, arg_params, aux_params = model.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._hold(arg_params, aux_params)
        if load_optimizer_states:
            module._states_to_load = os.path.abspath(states_path(prefix, epoch))
        return module

    def save_checkpoint(
        self,
        prefix: FilePath,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        """Saves the symbol and parameters as `model.save_checkpoint` does.

        `save_optimizer_states` adds `PREFIX-EPOCH.states`.
        """
        if save_optimizer_states:  # First, so that a new parameter file never lacks its states.
            self.save_optimizer_states(states_path(prefix, epoch))
        model.save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)

    def save_optimizer_states(self, fname: FilePath) -> None:
        """Saves the optimizer's states, its counts of updates and its schedule's progress."""
        _state_files.save(self._updater, fname, with_settings=False)

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Loads a file that `save_optimizer_states` wrote on any contexts, here or in MXNet."""
        with _state_files.opened(os.fsdecode(fname), self._optimizer) as record:
            restore_states(self._trainer, self._replicas, record)

    @property
    def data_names(self) -> list[str]:
        return list(self._roles.data)

    @property
    def label_names(self) -> list[str]:
        """The names of the labels."""
        return list(self._roles.labels)

    @property
    def output_names(self) -> list[str]:
        return list(self._output_names)

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._require_bound()
        return self._replicas.data

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require_bound()
        return self._replicas.labels or None

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        self._require_bound()
        return list(zip(self._output_names, self._replicas.output_shapes, strict=True))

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
        if inputs_need_grad and not for_training:
            raise ValueError("inputs_need_grad needs for_training")
        lender = None if shared_module is None else self._check_lender(shared_module)
        replicas = Replicas(
            self._symbol,
            self._places,
            self._roles,
            *self._roles.describe(data_shapes, label_shapes),
            self._roles.grad_req(grad_req if for_training else "null", inputs_need_grad),
            lender._replicas if lender else None,
        )
        if lender:
            self.params_initialized = True
            if lender.optimizer_initialized:
                self.borrow_optimizer(lender)
        elif self.params_initialized:
            replicas.fill(None, *self._params(), allow_missing=False)
        self._replicas = replicas
        self._loaded_params = ({}, {})
        self._set_bound(for_training, inputs_need_grad)

    def reshape(self, data_shapes: Shapes, label_shapes: Shapes | None = None) -> None:
        """Binds to new input shapes, keeping the parameters and the optimizer."""
        self._require_bound()
        self._replicas.reshape(*self._roles.describe(data_shapes, label_shapes))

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
        replicas = self._replicas
        replicas.fill(initializer, arg_params, aux_params, allow_missing)
        self.params_initialized = True
        if self.optimizer_initialized and self._trainer.updates_in_store:
            self._trainer.broadcast(replicas)
        if not allow_extra:
            self._log_extra((arg_params, replicas.weights), (aux_params, replicas.first.aux_states))

    def get_params(self) -> tuple[Params, Params]:
        weights, aux_states = self._params()
        return _copy_to_cpu(weights), _copy_to_cpu(aux_states)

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
        self._trainer = Trainer(self._symbol, self._replicas, store, optimizer, optimizer_params)
        self.optimizer_initialized = True
        if self._states_to_load is not None:
            try:
                self.load_optimizer_states(self._states_to_load)
            except BaseException:  # A second try must not go on with empty states.
                self.optimizer_initialized = False
                raise
            self._states_to_load = None

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Uses the optimizer, its states and the store of a module that has all these weights."""
        shared_module._require_optimizer()
        trainer = shared_module._trainer
        if unknown := [name for name in self._roles.weights if name not in trainer.indexes]:
            raise ValueError(f"the optimizer to borrow is for a network that lacks {unknown}")
        self._trainer = trainer
        self.optimizer_initialized = True

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIdFn | None = None) -> None:
        self._require_bound()
        self._replicas.prepare(data_batch, sparse_row_id_fn(data_batch) if sparse_row_id_fn else {})

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._require_params()
        self._replicas.forward(data_batch, self.for_training if is_train is None else is_train)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._require_params()
        if not self.for_training:
            raise RuntimeError("there are no gradients: bind with for_training=True")
        self._replicas.backward(out_grads)

    def update(self) -> None:
        self._require_optimizer()
        self._trainer.update(self._replicas.learners)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require_params()
        return self._replicas.outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require_params()
        if not self.inputs_need_grad:
            raise RuntimeError("the inputs have no gradients: bind with inputs_need_grad=True")
        return self._replicas.input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        self._require_params()
        return self._replicas.states(merge_multi_context)

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        self._require_params()
        if (states is None) == (value is None):
            raise ValueError("set_states takes either states or value")
        self._replicas.set_states([value] * len(self._roles.states) if states is None else states)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any] | None, pre_sliced: bool = False
    ) -> None:
        self._require_params()
        names = [name for name, _ in self._replicas.first.labels] or self._roles.labels
        for arrays, outputs in self._replicas.scored(labels or [], pre_sliced):
            if len(names) == len(arrays):
                eval_metric.update_dict(
                    dict(zip(names, arrays, strict=True)),
                    dict(zip(self._output_names, outputs, strict=True)),
                )
            else:  # The labels have no names here, so they pair with the outputs by position.
                eval_metric.update(arrays, outputs)

    def reset_state(self) -> None:
        """Starts new sequences, which each later batch continues. See `Executor.reset_state`."""
        self._require_bound()
        for binding in self._replicas.bindings:
            binding.executor.reset_state()

    def get_state(self) -> Snapshot:
        """A copy of what the next batch would continue: the entries of each context in turn."""
        self._require_params()
        return [entry for one in self._replicas.active for entry in one.executor.get_state()]

    def set_state(self, state: Sequence[Sequence[Any]]) -> None:
        """Continues from a copy of what `get_state` gave."""
        self._require_bound()
        active = self._replicas.active
        each, rest = divmod(len(state), len(active))
        if rest:
            raise ValueError(f"{len(active)} contexts cannot share a state of {len(state)} entries")
        for k, binding in enumerate(active):
            binding.executor.set_state(state[k * each : (k + 1) * each])

    def install_monitor(self, mon: Monitor) -> None:
        self._require_bound()
        for binding in self._replicas.bindings:
            binding.install(mon)

    # These names are private in MXNet too, but its programs use them.

    @property
    def _updater(self) -> Updater:
        self._require_optimizer()
        return self._trainer.updater

    @property
    def _optimizer(self) -> Optimizer:
        return self._updater.optimizer

    @property
    def _context(self) -> list[Context]:
        return [place.context for place in self._places]

    @property
    def _param_names(self) -> list[str]:
        return list(self._roles.weights)

    @property
    def _data_shapes(self) -> list[DataDesc] | None:
        return self.data_shapes if self.binded else None

    @property
    def _label_shapes(self) -> list[DataDesc] | None:
        return self.label_shapes if self.binded else None

    @property
    def _exec_group(self) -> ExecutorGroup | None:
        return ExecutorGroup.of(self._replicas) if self.binded else None

    # The rest is private.

    @property
    def _output_descs(self) -> list[DataDesc]:
        outputs = zip(self._output_names, self._replicas.outputs(merge=True), strict=True)
        return [DataDesc(name, output.shape, output.dtype) for name, output in outputs]

    def _holders(self) -> list[Module]:
        return [self]

    def _hold(self, arg_params: Params, aux_params: Params) -> None:
        """Keeps parameters until `bind` has a place for them."""
        self._loaded_params = arg_params, aux_params
        self.params_initialized = True

    def _params(self) -> tuple[Params, Params]:
        """The weights and auxiliary states themselves, wherever they now are."""
        if self.params_initialized and not self.binded:
            return self._loaded_params
        self._require_params()
        return self._replicas.gather()

    def _check_lender(self, lender: Steps) -> Module:
        if not isinstance(lender, Module):
            raise TypeError(f"shared_module must be a Module, got {type(lender).__name__}")
        lender._require_params()
        ours, theirs = self._context, lender._context
        if ours != theirs:
            raise ValueError(f"shared_module runs on {theirs}, but this module on {ours}")
        return lender


def _copy_to_cpu(arrays: Params) -> Params:
    return {name: array.copyto(_CPU) for name, array in arrays.items()}
