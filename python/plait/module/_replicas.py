"""A network bound to each of a module's contexts, which share every batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._checkpoint import Params
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..ndarray import NDArray
from ..symbol import Symbol
from . import _shares as shares
from ._binding import Binding
from ._places import Place
from ._roles import Roles
from ._weight import Learner, Weight


class Replicas:
    """Runs a binding for each context as one. With one context, nothing is cut or copied.

    Attributes:
        active: The bindings that got a share of the last batch: all, unless it was very small.
        weights: By name. Replicas that share their parameters have the same objects.
        learners: The weights that have gradients, in the order in which backward finishes those.
    """

    bindings: list[Binding]
    weights: dict[str, Weight]
    learners: list[Learner]
    _tables: list[Weight]

    def __init__(
        self,
        symbol: Symbol,
        places: Sequence[Place],
        roles: Roles,
        data: list[DataDesc],
        labels: list[DataDesc],
        grad_req: Mapping[str, str],
        shared: Replicas | None,
    ) -> None:
        if len(places) > 1 and symbol._graph.takes_packed_data():
            raise ValueError("packed sequences cannot be shared among contexts; use one context")
        self.grad_req = dict(grad_req)
        self._is_alone = len(places) == 1
        self._loads = [place.load for place in places]
        parts = self._divide(data, labels)
        idle_parts = parts[-1:] * (len(places) - len(parts))
        lenders = shared.bindings if shared else [None] * len(places)
        self.bindings = [
            Binding(symbol, place, roles, *part, grad_req, lender)
            for place, part, lender in zip(places, parts + idle_parts, lenders, strict=True)
        ]
        self.first = self.bindings[0]
        self.active = self.bindings[: len(parts)]
        self._output_axes = shares.output_axes(symbol, [] if self._is_alone else data)
        attrs = symbol.attr_dict() if roles.states else {}
        self._state_axes = {
            name: shares.declared_axis(attrs.get(name, {}).get("__layout__"))
            for name in roles.states
        }
        self._index_weights(shared.weights if shared else {})

    # Shapes.

    @property
    def batch_size(self) -> int:
        return sum(self._sizes)

    @property
    def data(self) -> list[DataDesc]:
        return self._whole(self.first.data)

    @property
    def labels(self) -> list[DataDesc]:
        return self._whole(self.first.labels)

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [output.shape for output in self.outputs(merge=True)]

    def reshape(self, data: list[DataDesc], labels: list[DataDesc]) -> None:
        parts = self._divide(data, labels)
        for binding, part in zip(self.bindings, parts, strict=False):
            binding.reshape(*part)
        self.active = self.bindings[: len(parts)]

    @property
    def _sizes(self) -> list[int]:
        return [binding.batch_size for binding in self.active]

    def _whole(self, inputs: list[DataDesc]) -> list[DataDesc]:
        if len(self.active) == 1:
            return list(inputs)
        return [shares.with_size(desc, self.batch_size) for desc in inputs]

    def _divide(
        self, data: list[DataDesc], labels: list[DataDesc]
    ) -> list[tuple[list[DataDesc], list[DataDesc]]]:
        if self._is_alone:
            return [(data, labels)]
        return [
            ([shares.with_size(d, size) for d in data], [shares.with_size(d, size) for d in labels])
            for size in shares.share_sizes(shares.common_size(data + labels), self._loads)
        ]

    # Parameters.

    def fill(
        self,
        initializer: Filler | None,
        arg_params: Mapping[str, NDArray] | None,
        aux_params: Mapping[str, NDArray] | None,
        allow_missing: bool,
    ) -> None:
        """Sets the parameters as `Binding.fill` does, alike on every context."""
        self.gather()
        self.first.fill(initializer, arg_params, aux_params, allow_missing)
        for binding in self.bindings[1:]:
            binding.fill(None, self.first.weights, self.first.aux_states, allow_missing=False)
        self._index_weights(self.weights)

    def gather(self) -> tuple[Params, Params]:
        """The weights with every row, and the means of the contexts' auxiliary states."""
        for weight in self.weights.values():
            weight.catch_up()
        if not self._is_alone:
            for first, *others in self.aux_states.values():
                # By differences, so that states that agree stay exactly as they are.
                gaps = [other.as_in_context(first.context) - first for other in others]
                first += shares.add_up(gaps) / len(self.bindings)
                for other in others:
                    other[:] = first
        return self.first.weights, self.first.aux_states

    @property
    def aux_states(self) -> dict[str, list[NDArray]]:
        return {name: [b.aux_states[name] for b in self.bindings] for name in self.first.aux_states}

    def prepare(self, batch: object, row_ids: Mapping[str, NDArray]) -> None:
        """Brings these rows of the row-sparse weights up to date, and all rows of the others."""
        if row_ids and (unknown := sorted(row_ids.keys() - self.weights.keys())):
            raise ValueError(
                f"sparse_row_id_fn gave {unknown}, but the weights are {list(self.weights)}"
            )
        for weight in self._tables:
            weight.prepare(batch, row_ids.get(weight.name))

    def _index_weights(self, known: Mapping[str, Weight]) -> None:
        self.weights = {}
        for name, array in self.first.weights.items():
            is_known = name in known and known[name].arrays[0] is array
            arrays = [binding.weights[name] for binding in self.bindings]
            self.weights[name] = known[name] if is_known else Weight(name, arrays)
        self.learners = [
            Learner(weight, [b.gradients[name] for b in self.bindings], self.grad_req[name])
            for name, weight in reversed(self.weights.items())
            if name in self.first.gradients
        ]
        self._tables = [weight for weight in self.weights.values() if weight.is_table]

    # Passes.

    def forward(self, batch: DataBatch | Sequence[DataBatch], is_train: bool) -> None:
        """Takes a whole batch, or one for each context."""
        for weight in self._tables:
            weight.serve(batch)
        if self._is_alone and isinstance(batch, DataBatch):
            self.first.feed(self.first.arrays_of(batch))
            self.first.executor.forward(is_train)
            return
        parts = self._cut_batch(batch)
        self.active = self.bindings[: len(parts)]
        for binding, part in zip(self.active, parts, strict=True):
            binding.feed(part)
        for binding in self.active:
            binding.executor.forward(is_train)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None) -> None:
        if out_grads is None:
            for binding in self.active:
                binding.executor.backward()
        else:
            given = [out_grads] if isinstance(out_grads, NDArray) else out_grads
            for binding, part in zip(self.active, self._cut_gradients(given), strict=True):
                binding.executor.backward(part)
        for binding in self.bindings[len(self.active) :]:
            binding.clear_gradients()

    def _cut_batch(self, batch: DataBatch | Sequence[DataBatch]) -> Sequence[Sequence[NDArray]]:
        if isinstance(batch, list | tuple):
            self._check_one_each("batches", batch)
            return [self.first.arrays_of(part) for part in batch]
        arrays = self.first.arrays_of(batch)  # type: ignore[arg-type]
        if self._is_alone:
            return [arrays]
        pairs = list(zip(self.first.data + self.first.labels, arrays, strict=False))
        size = shares.common_size([shares.with_shape(desc, x.shape) for desc, x in pairs])
        sizes = shares.share_sizes(size, self._loads)
        by_input = [shares.cut(x, shares.batch_axis(desc), sizes) for desc, x in pairs]
        return list(zip(*by_input, strict=True))

    def _cut_gradients(self, out_grads: Sequence[NDArray]) -> list[Any]:
        if len(self.active) == 1 or not out_grads:
            return [out_grads] * len(self.active)
        if len(out_grads) > len(self._output_axes):
            raise ValueError(f"{len(out_grads)} out_grads for {len(self._output_axes)} outputs")
        by_output = []
        for dy, ys, axis in zip(out_grads, self.outputs(False), self._output_axes, strict=False):
            parts = [dy] * len(ys)
            if dy is not None and ys[0].ndim:
                parts = shares.cut(dy, axis, [y.shape[axis] for y in ys])
            by_output.append(parts)
        return list(zip(*by_output, strict=True))

    def _check_one_each(self, what: str, items: Sequence[Any]) -> None:
        if len(items) != len(self.bindings):
            raise ValueError(f"got {len(items)} {what} for {len(self.bindings)} contexts")

    # Results.

    def outputs(self, merge: bool) -> list[Any]:
        if merge and len(self.active) == 1:
            return list(self.first.executor.outputs)
        parts = list(map(list, zip(*(b.executor.outputs for b in self.active), strict=True)))
        return list(map(shares.join, parts, self._output_axes)) if merge else parts

    def input_grads(self, merge: bool) -> list[Any]:
        def gradient(desc: DataDesc) -> Any:
            parts: list[Any] = [binding.executor.grad_dict[desc.name] for binding in self.active]
            if not merge:
                return parts
            if parts[0] is None:
                return None
            axis = shares.batch_axis(desc)
            return shares.add_up(parts) if axis == shares.WHOLE else shares.join(parts, axis)

        return [gradient(desc) for desc in self.first.data]

    def scored(
        self, labels: Sequence[Any], pre_sliced: bool
    ) -> list[tuple[Sequence[NDArray], Sequence[NDArray]]]:
        """Labels with their outputs: whole if both have a row for each example, else by context."""
        if pre_sliced and labels:
            self._check_one_each("lists of labels", labels)
            parts = [own or [] for own in labels]
        elif len(self.active) == 1:
            return [(labels, self.first.executor.outputs)]
        else:
            axes = [shares.batch_axis(desc) for desc in self.first.labels]
            if not any(axes) and self._has_row_for_each_example():
                return [(labels, self.outputs(merge=True))]
            axes = axes if len(axes) == len(labels) else [0] * len(labels)
            by_label = [shares.cut(x, i, self._sizes) for x, i in zip(labels, axes, strict=True)]
            parts = [[cuts[k] for cuts in by_label] for k in range(len(self.active))]
        return [(own, b.executor.outputs) for own, b in zip(parts, self.active, strict=True)]

    def _has_row_for_each_example(self) -> bool:
        return not any(self._output_axes) and all(
            output.shape[:1] == (binding.batch_size,)
            for binding in self.active
            for output in binding.executor.outputs
        )

    # The inputs in `state_names`.

    def states(self, merge: bool) -> list[Any]:
        parts = [[b.executor.arg_dict[name] for b in self.active] for name in self._state_axes]
        return list(map(shares.join, parts, self._state_axes.values())) if merge else parts

    def set_states(self, states: Sequence[Any]) -> None:
        """Each is a number, a whole array, or a list with an array for each context."""
        if len(states) != len(self._state_axes):
            raise ValueError(f"got {len(states)} states for {list(self._state_axes)}")
        moves: list[tuple[NDArray, Any]] = []
        for (name, axis), state, targets in zip(
            self._state_axes.items(), states, self.states(merge=False), strict=True
        ):
            parts = state if isinstance(state, list | tuple) else [state] * len(targets)
            if getattr(state, "shape", ()):
                parts = shares.cut(state, axis, [target.shape[axis] for target in targets])
            shapes, needed = [getattr(x, "shape", ()) for x in parts], [x.shape for x in targets]
            if any(shapes) and shapes != needed:
                raise ValueError(f"the state {name!r} needs shapes {needed}, got {shapes}")
            moves += zip(targets, parts, strict=True)
        for target, part in moves:
            target[:] = part
