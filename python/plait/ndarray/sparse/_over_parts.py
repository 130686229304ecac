"""How a call takes CSR inputs as their parts. The same rules serve arrays and graphs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._attributes import flag


class Csr(NamedTuple):
    """A CSR input, as the operators on parts take it."""

    #: It gives the shape, and gets the gradient.
    matrix: Any
    data: Any
    indices: Any
    indptr: Any


def over_parts(
    name: str, inputs: list[Any], attrs: dict[str, Any], apply: Callable[..., Any]
) -> tuple[str, list[Any], dict[str, Any]]:
    """The operator, inputs and attributes of the same call with no `Csr` among its inputs.

    `apply(name, *inputs)` gives the output of any other call that this needs.
    """
    match name, inputs:
        case "dot", [Csr() as lhs, rhs] if not flag(attrs, "transpose_b"):
            name, inputs = "_csr_dot", [*lhs, rhs]
            attrs = {"transpose_a": flag(attrs, "transpose_a")}
        case "binary_cross_entropy_loss", [data, Csr() as label] if flag(attrs, "hard_labels"):
            inputs = [data, label._replace(data=apply("ones_like", label.data))]
        case "_contrib_getnnz", [Csr() as matrix]:
            inputs = [matrix._replace(data=apply("ones_like", matrix.data))]
        case "nce_loss", [data, Csr() as label, *rest]:
            name, inputs = "_csr_nce_loss", [data, label.matrix, *rest, label.indices, label.indptr]
    return name, densified(inputs, apply), attrs


def densified(values: list[Any], apply: Callable[..., Any]) -> list[Any]:
    return [apply("_csr_to_dense", *x) if isinstance(x, Csr) else x for x in values]
