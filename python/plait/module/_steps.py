"""The interface between a module's loops and the computation that they drive."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .._checkpoint import Params
from .._requests import Requests
from ..initializer import Uniform
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..kvstore import KVStore
from ..metric import EvalMetric
from ..monitor import Monitor
from ..ndarray import NDArray
from ..optimizer import Optimizer
from ..symbol import Symbol

if TYPE_CHECKING:
    from ._module import Module

# Each item is a `DataDesc` or a plain `(name, shape)`.
Shapes: TypeAlias = Sequence[tuple[str, Sequence[int]]]
GradReq: TypeAlias = Requests
OptimizerParams: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]
#: Gives the rows of each row-sparse weight, by name, that a batch reads.
RowIdFn: TypeAlias = Callable[[DataBatch], Mapping[str, NDArray]]

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)


class Steps:
    """The stages of a module's life, and the single steps that a kind of module implements.

    A module is bound to input shapes, then given parameters, and to train, an optimizer.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = False
        self.for_training = False
        self.inputs_need_grad = False
        self.params_initialized = False
        self.optimizer_initialized = False
        self._symbol: Symbol | None = None

    @property
    def symbol(self) -> Symbol | None:
        """The network, if one symbol describes it."""
        return self._symbol

    @property
    def data_names(self) -> list[str]:
        """The names of the data inputs."""
        raise NotImplementedError

    @property
    def output_names(self) -> list[str]:
        """The names of the outputs."""
        raise NotImplementedError

    @property
    def data_shapes(self) -> list[DataDesc]:
        """The data inputs, as they are now bound."""
        raise NotImplementedError

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        """The labels, as they are now bound, or None if the module was bound without any."""
        raise NotImplementedError

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and shape of each output."""
        raise NotImplementedError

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
        """Allocates memory for inputs of these shapes. Parameters survive a `force_rebind`.

        `grad_req` is "write", "add" or "null": one for all arguments, a list in their order, or a
        dict by name. The parameters, optimizer and working memory of `shared_module` are used
        in place of new ones.
        """
        raise NotImplementedError

    def init_params(
        self,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copies weights from `arg_params` and auxiliary states from `aux_params`.

        `initializer` stands in for a dict that is None and, with `allow_missing`, for the names
        that a dict lacks. Names that the network lacks are logged, unless `allow_extra` is set.
        """
        raise NotImplementedError

    def get_params(self) -> tuple[Params, Params]:
        """Copies of the weights and of the auxiliary states, on the CPU."""
        raise NotImplementedError

    def init_optimizer(
        self,
        kvstore: str | KVStore | None = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: OptimizerParams = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """Installs an optimizer, and gives every worker of `kvstore` the parameters of rank 0.

        One given by name divides gradients by the size of all workers' batches together. A store
        that has an optimizer does the updates itself, unless another is given here.
        """
        raise NotImplementedError

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIdFn | None = None) -> None:
        """Gets ready for a batch, with only the rows of row-sparse weights that it reads.

        Without this call, `forward` fetches all rows that an update elsewhere has left behind.
        """

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Starts computing the outputs. `is_train` defaults to `for_training`."""
        raise NotImplementedError

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Starts computing gradients. Outputs that are not losses need `out_grads`."""
        raise NotImplementedError

    def update(self) -> None:
        """Starts updating the weights from their gradients."""
        raise NotImplementedError

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs, which the next `forward` may overwrite.

        Without `merge_multi_context`, each is a list that holds an array for each context.
        """
        raise NotImplementedError

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the data inputs, in the form that `get_outputs` uses."""
        raise NotImplementedError

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs in `state_names`, in the form that `get_outputs` uses."""
        self._require_params()
        return []

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Sets the inputs in `state_names`, from either form of `get_states`, or all to `value`."""
        self._require_params()
        if states:
            raise ValueError(f"a {type(self).__name__} has no states")

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any] | None, pre_sliced: bool = False
    ) -> None:
        """Scores the outputs against `labels`, which with `pre_sliced` has a list per context."""
        raise NotImplementedError

    def install_monitor(self, mon: Monitor) -> None:
        """Lets a monitor watch the network, until the module is bound anew."""
        raise NotImplementedError

    @property
    def _output_descs(self) -> list[DataDesc]:
        """The outputs, as the inputs of a module that follows."""
        return [DataDesc(name, shape) for name, shape in self.output_shapes]

    def _holders(self) -> list[Module]:
        """The modules that between them hold this one's parameters and optimizers, each once."""
        return []

    def _set_bound(self, for_training: bool, inputs_need_grad: bool) -> None:
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def _stays_bound(self, force_rebind: bool) -> bool:
        if stays := self.binded and not force_rebind:
            self.logger.warning("The module stays bound as it is; force_rebind binds it anew")
        return stays

    def _keeps_params(self, force_init: bool) -> bool:
        if keeps := self.params_initialized and not force_init:
            self.logger.warning("The module keeps its parameters; force_init replaces them")
        return keeps

    def _keeps_optimizer(self, force_init: bool) -> bool:
        if keeps := self.optimizer_initialized and not force_init:
            self.logger.warning("The module keeps its optimizer; force_init replaces it")
        return keeps

    def _log_extra(self, *groups: tuple[Collection[str] | None, Collection[str]]) -> None:
        """Each group has the names that were given, and those that the network has."""
        if extra := [name for given, own in groups for name in given or () if name not in own]:
            self.logger.warning("The network has no use for the parameters %s", extra)

    def _require_optimizer(self) -> None:
        if not self.optimizer_initialized:
            raise RuntimeError("the module has no optimizer: call init_optimizer first")

    def _require_bound(self) -> None:
        if not self.binded:
            raise RuntimeError("the module is not bound: call bind first")

    def _require_params(self) -> None:
        self._require_bound()
        if not self.params_initialized:
            raise RuntimeError("the module has no parameters: call init_params or set_params first")
