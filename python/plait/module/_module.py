"""The module that runs one symbol."""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .. import model
from .. import optimizer as optimizers
from .._checkpoint import Params
from .._files import FilePath
from .._streaming import Snapshot
from ..context import Context, cpu
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..kvstore import KVStore
from ..metric import EvalMetric
from ..monitor import Monitor
from ..ndarray import NDArray
from ..optimizer import Optimizer, Updater
from ..optimizer._base import Index
from ..symbol import Symbol
from ._base import BaseModule
from ._binding import Binding
from ._roles import Roles
from ._steps import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIMIZER_PARAMS,
    GradReq,
    OptimizerParams,
    Shapes,
    Steps,
)

_Groups = Mapping[str, Context | Sequence[Context]]

_CPU = cpu()
_NO_STATE_FILES = "optimizer-state files are not supported"


class Module(BaseModule):
    """Trains and runs a symbol on one context.

    Every argument of `symbol` that is not in `data_names` or `label_names` is a weight, and
    learns unless it is in `fixed_param_names`. A batch may differ in shape from the one before.
    `group2ctxs` places groups of nodes on other contexts, as `group2ctx` does in `Symbol.bind`.
    """

    _symbol: Symbol
    _binding: Binding
    _updater: Updater

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] = _CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: _Groups | Sequence[_Groups] | None = None,
        compression_params: object = None,
    ) -> None:
        if not isinstance(symbol, Symbol):
            raise TypeError(f"symbol must be a Symbol, got {type(symbol).__name__}")
        _refuse(state_names=state_names, compression_params=compression_params)
        super().__init__(logger)
        self._symbol = symbol
        self._context = _only_context(context)
        self._group2ctx = _only_groups(group2ctxs or {})
        self._roles = Roles(symbol, data_names, label_names, fixed_param_names)
        self._output_names = symbol.list_outputs()
        self._loaded_params: tuple[Params, Params] = ({}, {})

    @staticmethod
    def load(
        prefix: FilePath, epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> Module:
        """Makes a module from a checkpoint, ready to bind. `kwargs` go to the constructor."""
        if load_optimizer_states:
            raise NotImplementedError(_NO_STATE_FILES)
        symbol, arg_params, aux_params = model.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._loaded_params = arg_params, aux_params
        module.params_initialized = True
        return module

    def save_checkpoint(
        self,
        prefix: FilePath,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        """Saves the symbol and parameters as `model.save_checkpoint` does."""
        if save_optimizer_states:
            raise NotImplementedError(_NO_STATE_FILES)
        model.save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)

    def save_optimizer_states(self, fname: FilePath) -> None:
        """Optimizer-state files are not supported."""
        raise NotImplementedError(_NO_STATE_FILES)

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Optimizer-state files are not supported."""
        raise NotImplementedError(_NO_STATE_FILES)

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
        return list(self._binding.data)

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require_bound()
        return list(self._binding.labels) or None

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        self._require_bound()
        shapes = [output.shape for output in self._binding.executor.outputs]
        return list(zip(self._output_names, shapes, strict=True))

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
        if self.binded and not force_rebind:
            self.logger.warning("The module stays bound as it is; force_rebind binds it anew")
            return
        _refuse(shared_module=shared_module)
        if inputs_need_grad and not for_training:
            raise ValueError("inputs_need_grad needs for_training")
        binding = Binding(
            self._symbol,
            self._context,
            self._group2ctx,
            *self._roles.describe(data_shapes, label_shapes),
            self._roles.weights,
            self._roles.grad_req(grad_req if for_training else "null", inputs_need_grad),
        )
        if self.params_initialized:
            binding.fill(None, *self._params(), allow_missing=False)
        self._binding = binding
        self._loaded_params = ({}, {})
        self.binded = True
        self.for_training = for_training
        self.inputs_need_grad = inputs_need_grad

    def reshape(self, data_shapes: Shapes, label_shapes: Shapes | None = None) -> None:
        """Binds to new input shapes, keeping the parameters and the optimizer."""
        self._require_bound()
        self._binding.reshape(*self._roles.describe(data_shapes, label_shapes))

    def init_params(
        self,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self.params_initialized and not force_init:
            self.logger.warning("The module keeps its parameters; force_init replaces them")
            return
        self._require_bound()
        binding = self._binding
        binding.fill(initializer, arg_params, aux_params, allow_missing)
        self.params_initialized = True
        extra = [name for name in arg_params or () if name not in binding.weights]
        extra += [name for name in aux_params or () if name not in binding.aux_states]
        if extra and not allow_extra:
            self.logger.warning("The network has no use for the parameters %s", extra)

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
        if self.optimizer_initialized and not force_init:
            self.logger.warning("The module keeps its optimizer; force_init replaces it")
            return
        # One context has nothing to exchange, so every local kind of store is the same.
        kind = kvstore.type if isinstance(kvstore, KVStore) else kvstore
        if kind is not None and (not isinstance(kind, str) or "dist" in kind):
            raise NotImplementedError(f"the kvstore {kvstore!r} is not supported; use 'local'")

        names: dict[Index, str] = dict(enumerate(self._roles.weights))
        rescale_grad = 1 / self._binding.batch_size
        if isinstance(optimizer, Optimizer):
            optimizer.idx2name = optimizer.idx2name or names
            if not math.isclose(optimizer.rescale_grad, rescale_grad):
                warnings.warn(
                    f"gradients are summed over the batch, so the optimizer's rescale_grad would"
                    f" usually be {rescale_grad}, not {optimizer.rescale_grad}",
                    stacklevel=2,
                )
        else:
            defaults = {"rescale_grad": rescale_grad, "sym": self._symbol, "param_idx2name": names}
            optimizer = optimizers.create(optimizer, **(defaults | dict(optimizer_params)))
        self._optimizer = optimizer
        self._updater = Updater(optimizer)
        self.optimizer_initialized = True

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._require_params()
        self._binding.feed(data_batch)
        self._binding.executor.forward(is_train=self.for_training if is_train is None else is_train)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._require_params()
        if not self.for_training:
            raise RuntimeError("there are no gradients: bind with for_training=True")
        self._binding.executor.backward(out_grads)

    def update(self) -> None:
        if not self.optimizer_initialized:
            raise RuntimeError("the module has no optimizer: call init_optimizer first")
        # In the order in which the gradients come, or an early update would block a stream.
        for index, gradient, weight in reversed(self._binding.trainable):
            self._updater(index, gradient, weight)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require_params()
        return _by_context(self._binding.executor.outputs, merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require_params()
        if not self.inputs_need_grad:
            raise RuntimeError("the inputs have no gradients: bind with inputs_need_grad=True")
        gradients = self._binding.executor.grad_dict
        return _by_context([gradients[name] for name, _ in self._binding.data], merge_multi_context)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any] | None, pre_sliced: bool = False
    ) -> None:
        outputs = self.get_outputs()
        arrays = (labels[0] if pre_sliced else labels) if labels else []
        names = [name for name, _ in self._binding.labels] or self._roles.labels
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
        self._binding.executor.reset_state()

    def get_state(self) -> Snapshot:
        """A copy of what the next batch would continue."""
        self._require_params()
        return self._binding.executor.get_state()

    def set_state(self, state: Sequence[Sequence[Any]]) -> None:
        """Continues from a copy of what `get_state` gave."""
        self._require_bound()
        self._binding.executor.set_state(state)

    def install_monitor(self, mon: Monitor) -> None:
        self._require_bound()
        self._binding.install(mon)

    def _params(self) -> tuple[Params, Params]:
        """The weights and auxiliary states themselves, wherever they now are."""
        if self.params_initialized and not self.binded:
            return self._loaded_params
        self._require_params()
        return self._binding.weights, self._binding.aux_states


def _only_context(context: Context | Sequence[Context]) -> Context:
    match context:
        case (Context() as only) | [Context() as only]:
            return only
        case [Context(), *_]:
            raise NotImplementedError(f"several contexts are not supported, got {context}")
    raise TypeError(f"context must be a Context such as cpu(), got {context!r}")


def _only_groups(groups: _Groups | Sequence[_Groups]) -> dict[str, Context]:
    if not isinstance(groups, Mapping):
        if len(groups) > 1:
            raise NotImplementedError(f"several contexts are not supported, got {groups}")
        groups = groups[0]
    return {name: _only_context(context) for name, context in groups.items()}


def _refuse(**arguments: object) -> None:
    for name, value in arguments.items():
        if value:
            raise NotImplementedError(f"{name} is not supported")


def _copy_to_cpu(arrays: Params) -> Params:
    return {name: array.copyto(_CPU) for name, array in arrays.items()}


def _by_context(arrays: Sequence[NDArray | None], merge: bool) -> list[Any]:
    return list(arrays) if merge else [[array] for array in arrays]
