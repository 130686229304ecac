"""Which of the arrays that `simple_bind` makes are sparse."""

from collections.abc import Mapping

from ... import _core
from ..._attributes import flag
from ..._nodes import Node, Nodes
from ...base import MXNetError
from ...ndarray.sparse._base import STYPES

_BY_CODE = {str(code): stype for code, stype in enumerate(STYPES)}


def storage_types(graph: _core.Symbol, given: Mapping[str, str]) -> tuple[dict[str, str], set[str]]:
    """The storage types that are given or declared, and the variables with row-sparse gradients."""
    for name, stype in given.items():
        if stype not in STYPES:
            raise MXNetError(f"the storage type of {name!r} must be one of {STYPES}, got {stype!r}")
    node_attrs = graph.node_attrs()
    stypes = {
        name: _BY_CODE.get(attrs["__storage_type__"], "default")
        for name, attrs in node_attrs
        if "__storage_type__" in attrs
    } | dict(given)
    by_rows = {name for name, stype in stypes.items() if stype == "row_sparse"}
    if "csr" not in stypes.values() and not any(flag(a, "sparse_grad") for _, a in node_attrs):
        return stypes, by_rows

    def reads_few_rows(node: Node, place: int) -> bool:
        if node.op == "dot" and not any(flag(node.attrs, f"transpose_{side}") for side in "ab"):
            return place == 1 and stypes.get(node.inputs[0].variable or "") == "csr"
        return node.op == "Embedding" and place == 1 and flag(node.attrs, "sparse_grad")

    uses = [(name, reads_few_rows(node, place)) for name, node, place in Nodes(graph).uses()]
    read_whole = {name for name, is_sparse in uses if not is_sparse}
    return stypes, by_rows | ({name for name, _ in uses} - read_whole)
