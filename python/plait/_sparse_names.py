"""The operators that `nd.sparse` and `sym.sparse` offer."""

from collections.abc import Callable
from typing import Any

from ._operators import Function, Namespace, Operator, operator_named

# Every operator takes sparse arrays. MXNet lists these a second time.
_ORDINARY = """
    ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput
    MAERegressionOutput abs adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh
    broadcast_add broadcast_div broadcast_minus broadcast_mul broadcast_plus broadcast_sub
    cast_storage cbrt ceil clip concat cos cosh degrees dot elemwise_add elemwise_div elemwise_mul
    elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p log2 make_loss mean
    negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh
    slice sqrt square stop_gradient sum tan tanh trunc where zeros_like
"""


class SparseNamespace(Namespace):
    def __init__(self, module: dict[str, Any], make: Callable[[Operator, str], Function]) -> None:
        ordinary = _ORDINARY.split()
        super().__init__(module, make, prefix="_sparse_")
        self._own, self.names = self.names, self.names + ordinary

    def operator_for(self, name: str) -> Operator:
        return super().operator_for(name) if name in self._own else operator_named(name)
