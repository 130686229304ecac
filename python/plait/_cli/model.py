"""A graph with its stored weights."""

from collections.abc import Callable, Iterable, Mapping

from .. import ndarray as nd
from .. import symbol as sym
from .._network import Network, Role, Shape, Value
from ..base import MXNetError
from ..context import Context
from ..executor import Executor
from ..ndarray import NDArray
from ..symbol import Symbol
from .locate import ModelFiles
from .options import NamedShape
from .report import CommandError, listing, shape_text


def read_weights(path: str) -> dict[str, NDArray]:
    """By name, without "arg:" or "aux:". Arrays that have no names are numbered."""
    arrays = nd.load(path)
    if isinstance(arrays, list):
        arrays = {f"[{number}]": array for number, array in enumerate(arrays)}
    weights: dict[str, NDArray] = {}
    for key, array in arrays.items():
        name = key.removeprefix("arg:").removeprefix("aux:")
        # A record may stand for no array. A name with a prefix wins over the same without.
        if array is not None and (name != key or name not in weights):
            weights[name] = array
    return weights


class Model:
    def __init__(self, symbol: Symbol, files: ModelFiles) -> None:
        self.symbol, self.files = symbol, files
        stored = read_weights(files.weights) if files.weights else {}
        #: The graph with no shapes given, and so nothing that could fail to fit.
        self.outline = self._network({}, {}, stored)
        needed = self.outline.variables(Role.PARAMETER, Role.STATE)
        self.weights = {name: stored[name] for name in needed if name in stored}
        self.missing = [name for name in needed if name not in stored]
        self.unused = [name for name in stored if name not in needed]
        self.inputs = self.outline.variables(Role.INPUT)

    @classmethod
    def load(cls, files: ModelFiles) -> "Model":
        if files.graph is None:
            raise CommandError(f"there is no -symbol.json beside {files.weights}; name both files")
        return cls(sym.load(files.graph), files)

    def resolve(self, name: str | None, among: Iterable[str], example: str) -> str:
        """The variable that the user means: the one named, or else the only one of `among`."""
        if name is None:
            match list(among):
                case [only]:
                    return only
                case []:
                    raise CommandError(f"no input is left for {example}")
                case several:
                    raise CommandError(
                        f"the model has the inputs {listing(several)}; "
                        f"say which, as in {several[0]}={example}"
                    )
        if name not in self.symbol.list_inputs():
            raise CommandError(f"the model has no input {name!r}; it has {listing(self.inputs)}")
        return name

    def name_shapes(self, given: Iterable[NamedShape]) -> dict[str, Shape]:
        return {self.resolve(n, self.inputs, shape_text(shape)): shape for n, shape in given}

    def analyse(self, shapes: Mapping[str, Shape]) -> Network:
        """All that follows from these shapes and from the stored weights."""
        known = {name: array.shape for name, array in self.weights.items()} | dict(shapes)
        dtypes = {name: array._dtype for name, array in self.weights.items()}
        try:
            network = self._network(known, dtypes, self.weights)
        except MXNetError as error:
            given = ", ".join(f"{name}={shape_text(shape)}" for name, shape in shapes.items())
            fault = f"the model does not take {given}" if given else "the weights do not fit"
            raise CommandError(f"{fault}: {error}") from None
        if labels := _shapes_for_labels(network):
            try:
                return self._network(known | labels, dtypes, self.weights)
            except MXNetError:
                pass  # The labels' shapes stay unknown, and the user is asked for them.
        return network

    def labels_in_use(self) -> list[str]:
        """Those that change an output. A loss layer reads its label only for the gradient."""
        in_use = {value.node for value in self.outline.outputs}
        for node in reversed(self.outline.nodes):
            if node in in_use:
                inputs = node.inputs[:1] if node.op.endswith("Output") else node.inputs
                in_use.update(value.node for value in inputs)
        return [name for name, x in self.outline.variables(Role.LABEL).items() if x.node in in_use]

    def accepts(self, shapes: Mapping[str, Shape]) -> bool:
        try:
            self.analyse(shapes)
        except CommandError:
            return False
        return True

    def bind(
        self, network: Network, context: Context, make: Callable[[Value], NDArray]
    ) -> Executor:
        """An executor on the stored weights, and on what `make` gives for other variables."""
        if request := shape_request(network):
            raise CommandError(request)
        arrays = {
            name: (self.weights[name] if name in self.weights else make(value))
            for name, value in network.variables(*Role).items()
        }
        arrays = {name: array.as_in_context(context) for name, array in arrays.items()}
        return self.symbol.bind(context, arrays, grad_req="null", aux_states=arrays)

    def _network(
        self, shapes: Mapping[str, Shape], dtypes: Mapping[str, str], stored: Iterable[str]
    ) -> Network:
        return Network(self.symbol, shapes, dtypes, set(stored))


def shape_request(network: Network) -> str | None:
    """What to tell the user if a shape is missing. One input often decides all the rest."""
    for roles in ([Role.INPUT], [Role.LABEL], [Role.PARAMETER, Role.STATE]):
        if unknown := [x.name for x in network.variables(*roles).values() if x.shape is None]:
            example = "1,3,224,224" if roles == [Role.INPUT] else "N,N,..."
            return (
                f"the files do not give the shape of {listing(unknown)}; "
                f"add --shape, as in --shape {unknown[0]}={example}"
            )
    return None


def _shapes_for_labels(network: Network) -> dict[str, Shape]:
    """Inference cannot see back through a label's reshaping, but the result's shape will do."""
    return {
        source.name: node.outputs[0].shape
        for node in network.nodes
        for source in node.inputs[:1]
        if source.node.role is Role.LABEL and source.shape is None and node.outputs[0].shape
    }
