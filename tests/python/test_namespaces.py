"""The functions that are generated from the registry, and where they appear."""

import inspect
from types import SimpleNamespace

import pytest

import plait as mx
from plait._operators import Operator
from support.operator_calls import find_operator

BOTH = pytest.mark.parametrize("top", [mx.nd, mx.sym], ids=["nd", "sym"])


@BOTH
def test_every_operator_is_in_its_namespace(top):
    for name in mx.operator.get_all_registered_operators():
        assert inspect.getdoc(find_operator(top, name)), name
        assert hasattr(top.op, name) != name.startswith("_")


@BOTH
def test_a_namespace_has_only_its_own(top):
    for namespace in (top.contrib, top.image, top.linalg, top._internal):
        assert "relu" not in dir(namespace)
        with pytest.raises(AttributeError, match=f"'{namespace.__name__}' has no attribute 'relu'"):
            _ = namespace.relu
    assert "zeros" not in dir(top.op)


def test_nodes_are_named_without_the_namespace():
    x = mx.sym.var("x")
    with mx.name.NameManager():
        assert mx.sym.contrib.boolean_mask(x, x).name == "boolean_mask0"


def test_the_arguments_of_an_operator():
    count, names, types = mx.operator.get_operator_arguments("Concat")
    assert (count, names) == (3, ["data", "num_args", "dim"])
    assert types[0] == "NDArray-or-Symbol[]"
    assert "default" in types[2]
    with pytest.raises(mx.MXNetError, match="no operator 'nothing'"):
        mx.operator.get_operator_arguments("nothing")


def test_an_attribute_may_be_named_by_a_keyword(monkeypatch):
    attr = SimpleNamespace(name="lambda", summary="float, optional, default=1", doc="A rate.")
    op = SimpleNamespace(
        name="decay", doc="", inputs=[], attrs=[attr], list_length_attr="", takes_any_attrs=False
    )
    monkeypatch.setattr(mx._core, "describe_operator", lambda name: op)
    operator = Operator("decay")
    function = operator.describe(lambda: None, "decay", {})
    assert list(inspect.signature(function).parameters) == ["lambda_"]
    for args, kwargs in [((2,), {}), ((), {"lambda": 2}), ((), {"lambda_": 2})]:
        assert operator.sort_arguments(args, kwargs, mx.nd.NDArray)[2] == {"lambda": 2}
