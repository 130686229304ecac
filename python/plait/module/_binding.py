"""A network bound to one context, and the flow of batches into it."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._nodes import Nodes
from ..base import MXNetError
from ..executor import Executor
from ..executor._access import resize
from ..initializer import InitDesc
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..monitor import Monitor
from ..ndarray import NDArray
from ..symbol import Symbol
from ._places import Place
from ._roles import Roles
from ._shares import WHOLE, batch_axis, with_shape


class Binding:
    """An executor that follows the shapes of the batches fed to it.

    Attributes:
        data, labels: The inputs, in the order in which a batch holds their arrays.
        weights, aux_states: The parameters by name. These arrays outlive changes of shape.
        gradients: Those of the weights that learn.
    """

    executor: Executor
    data: list[DataDesc]
    labels: list[DataDesc]
    weights: dict[str, NDArray]
    aux_states: dict[str, NDArray]
    gradients: dict[str, NDArray]
    _arguments: dict[str, NDArray]
    #: The shapes of the weights that `_adopt_shapes` has taken over.
    _adopted: dict[str, Any]

    def __init__(
        self,
        symbol: Symbol,
        place: Place,
        roles: Roles,
        data: list[DataDesc],
        labels: list[DataDesc],
        grad_req: Mapping[str, str],
        lender: Binding | None,
    ) -> None:
        """With a `lender`, it uses that one's parameters, gradients, states and working memory."""
        self._symbol = symbol
        self._place = place
        self._roles = roles
        self._grad_req = grad_req
        self._lender = lender
        self._monitor: Monitor | None = None
        self._argument_names = set(symbol.list_arguments())
        adopted = lender._adopted if lender else {}
        shapes = {name: adopted[name] for name in roles.weights if name in adopted}
        self._bind(data, labels, shapes)

    @property
    def batch_size(self) -> int:
        counted = (desc for desc in self.data + self.labels if batch_axis(desc) != WHOLE)
        desc = next(counted, self.data[0])
        return desc.shape[max(batch_axis(desc), 0)]

    def fill(
        self,
        initializer: Filler | None,
        arg_params: Mapping[str, NDArray] | None,
        aux_params: Mapping[str, NDArray] | None,
        allow_missing: bool,
    ) -> None:
        """Sets the parameters as `init_params` says. Faulty values leave them all untouched."""
        self._adopt_shapes(arg_params or {})
        groups = {
            "arg_params": (self.weights, arg_params),
            "aux_params": (self.aux_states, aux_params),
        }
        for argument, (targets, given) in groups.items():
            if given is not None or initializer is None:
                _check_values(argument, targets, given or {}, allow_missing)
        attrs = _attrs_for_init(self._symbol)
        for targets, given in groups.values():
            for name, target in targets.items():
                if given and name in given:
                    target[:] = given[name]
                elif initializer is not None:
                    initializer(InitDesc(name, attrs.get(name)), target)

    def arrays_of(self, batch: DataBatch) -> Sequence[NDArray]:
        """The data, and then the labels if the batch and this binding both have any."""
        labels = batch.label if self.labels and batch.label else ()
        _check_count("data", batch.data, self.data)
        if labels:
            _check_count("label", labels, self.labels)
        return (*batch.data, *labels)

    def feed(self, arrays: Sequence[NDArray]) -> None:
        """Copies in what `arrays_of` gives, first reshaping if it needs that."""
        inputs = self.data + self.labels
        for desc, array in zip(inputs, arrays, strict=False):
            if array.shape != desc.shape:
                resized = [with_shape(d, x.shape) for d, x in zip(inputs, arrays, strict=False)]
                self.reshape(resized[: len(self.data)], resized[len(self.data) :])
                break
        for desc, array in zip(inputs, arrays, strict=False):
            if desc.name in self._arguments:
                self._arguments[desc.name][:] = array

    def clear_gradients(self, keep: Collection[str] = ()) -> None:
        """Leaves the gradients as a pass that did not use their weights would."""
        for name, gradient in self.gradients.items():
            if name not in keep and self._grad_req[name] == "write":
                gradient[:] = 0

    def install(self, monitor: Monitor) -> None:
        """Lets `monitor` watch the executor, and any that replaces it."""
        self._monitor = monitor
        monitor.install(self.executor)

    def reshape(self, data: list[DataDesc], labels: list[DataDesc]) -> None:
        """Rebinds for new input shapes. Without `labels`, their shapes follow from the data's."""
        shapes = _shapes_by_name(self._used(data + labels))
        variables = self._arguments | self.aux_states
        followers = variables.keys() - self.weights.keys() - shapes.keys()
        try:
            resize(self.executor, shapes, followers)
        except MXNetError:
            self._check_weights_fit(shapes | self._adopted, self.weights)
            raise
        arguments = self._arguments
        inferred = [
            with_shape(desc, arguments[desc.name].shape) if desc.name in arguments else desc
            for desc in self.labels
        ]
        self.data, self.labels = data, labels or inferred

    def _bind(self, data: list[DataDesc], labels: list[DataDesc], adopted: dict[str, Any]) -> None:
        inputs = self._used(data + labels)
        shapes = _shapes_by_name(inputs) | adopted
        self.executor = self._symbol.simple_bind(
            self._place.context,
            grad_req=self._grad_req,
            type_dict={desc.name: desc.dtype for desc in inputs},
            group2ctx=self._place.group2ctx,
            **self._loans(shapes),
            **shapes,
        )
        self._adopted = adopted
        self._index_arrays(data, labels)

    def _loans(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        """The arguments with which `simple_bind` takes the lender's arrays."""
        lender = self._lender
        if lender is None:
            return {}
        missing = [name for name in self._roles.weights if name not in lender.weights]
        missing += [n for n in self._symbol.list_auxiliary_states() if n not in lender.aux_states]
        if missing:
            raise ValueError(f"the module whose parameters are shared lacks {missing}")
        self._check_weights_fit(shapes, lender.weights)
        return {
            "shared_arg_names": self._roles.weights,
            "shared_exec": lender.executor,
            "shared_buffer": {name: lender._arguments[name] for name in lender._roles.states},
        }

    def _adopt_shapes(self, given: Mapping[str, NDArray]) -> None:
        """Binds again if the weights show that the graph's poolings once rounded up."""
        if self._lender or not self.weights.keys() <= given.keys():
            return
        shapes = {n: given[n].shape for n, w in self.weights.items() if given[n].shape != w.shape}
        if shapes and any("__either_rounding__" in a for a in self._symbol.attr_dict().values()):
            old = self.executor
            with contextlib.suppress(MXNetError):  # The caller reports the weight that differs.
                self._bind(self.data, self.labels, self._adopted | shapes)
                self._move_monitor(old)

    def _move_monitor(self, old: Executor) -> None:
        if self._monitor is not None:
            self._monitor.exes.remove(old)
            self._monitor.install(self.executor)

    def _index_arrays(self, data: list[DataDesc], labels: list[DataDesc]) -> None:
        self.data = data
        self.labels = labels
        self._arguments = self.executor.arg_dict
        self.weights = {name: self._arguments[name] for name in self._roles.weights}
        self.aux_states = self.executor.aux_dict
        gradients = self.executor.grad_dict
        self.gradients = {
            name: gradient for name in self.weights if (gradient := gradients[name]) is not None
        }

    def _used(self, inputs: list[DataDesc]) -> list[DataDesc]:
        """Leaves out labels that only a metric reads."""
        return [desc for desc in inputs if desc.name in self._argument_names]

    def _check_weights_fit(
        self, shapes: Mapping[str, tuple[int, ...]], weights: Mapping[str, NDArray]
    ) -> None:
        needed, _, _ = self._symbol.infer_shape_partial(**shapes)
        for name, shape in zip(self._symbol.list_arguments(), needed, strict=True):
            is_known = shape and all(shape)
            if is_known and name in weights and shape != weights[name].shape:
                raise ValueError(
                    f"inputs of shapes {shapes} need {name!r} to have shape {shape},"
                    f" but it has {weights[name].shape}"
                )


def _attrs_for_init(symbol: Symbol) -> dict[str, dict[str, str]]:
    """By name. The flat parameters of an `RNN` get that node's attributes too, for their layout."""
    attrs = symbol.attr_dict()
    if any("state_size" in own or "step" in own for own in attrs.values()):
        for name, readers in Nodes(symbol._graph).readers.items():
            for node, place in readers:
                if node.op == "RNN" and node.ports[place] == "parameters":
                    attrs[name] = node.attrs | attrs.get(name, {})
    return attrs


def _shapes_by_name(inputs: list[DataDesc]) -> dict[str, Any]:
    return {desc.name: desc.shape for desc in inputs}


def _check_count(role: str, arrays: Sequence[NDArray], inputs: list[DataDesc]) -> None:
    if len(arrays) != len(inputs):
        names = [desc.name for desc in inputs]
        raise ValueError(f"the batch has {len(arrays)} {role} arrays for the inputs {names}")


def _check_values(
    argument: str, targets: Mapping[str, NDArray], given: Mapping[str, NDArray], allow_missing: bool
) -> None:
    missing = [name for name in targets if name not in given]
    if missing and not allow_missing:
        raise RuntimeError(f"{argument} lacks {missing}, and allow_missing is not set")
    for name, target in targets.items():
        if name in given and given[name].shape != target.shape:
            raise ValueError(
                f"{name!r} needs shape {target.shape}, but has {given[name].shape} in {argument}"
            )
