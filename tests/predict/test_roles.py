"""The C API and the `plait` command each guess which variables are weights, and must agree."""

import re

import pytest

from benchmark.runners.c_api import ApiError
from plait import sym
from plait._network import Network, Role
from support.c_models import Net, create

X, A, B = map(sym.var, "xab")

GRAPHS = {  # The graph, and its weights and states.
    "by the layers' own names": (Net().symbol, {name[4:] for name in Net().arrays}),
    "by what they feed": (sym.LayerNorm(X, A, B), {"a", "b"}),
    "by a recurrent layer": (sym.RNN(X, A, B, state_size=2, num_layers=1, mode="gru"), {"a"}),
    "by their last word": (X * sym.var("my.gamma") + sym.var("weight_of_x"), {"my.gamma"}),
    "beside a label": (sym.LinearRegressionOutput(X * sym.var("x_weight"), A), {"x_weight"}),
}


@pytest.mark.parametrize("symbol, weights", GRAPHS.values(), ids=GRAPHS)
def test_both_find_the_weights(symbol, weights):
    with pytest.raises(ApiError, match="no value for") as refusal:
        create(symbol, {}, {symbol.list_arguments()[0]: (1,)})
    assert set(re.findall(r"'(\S+)'", str(refusal.value))) == weights
    assert Network(symbol, {}, {}).variables(Role.PARAMETER, Role.STATE).keys() == weights
