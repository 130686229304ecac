"""The functions that are generated from the registry, and where they appear."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import plait as mx
from plait._operators import Operator
from support.operator_calls import find_operator
from support.operator_cases import all_cases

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


def test_contrib_tells_the_kinds_of_number_apart():
    x = np.array([np.nan, np.inf, -np.inf, 0, 3e38], np.float32)
    for name in ("isnan", "isinf", "isfinite"):
        found = getattr(mx.nd.contrib, name)(mx.nd.array(x)).asnumpy()
        np.testing.assert_array_equal(found, getattr(np, name)(x).astype(x.dtype), strict=True)


def test_the_arguments_of_an_operator():
    count, names, types = mx.operator.get_operator_arguments("Concat")
    assert (count, names) == (3, ["data", "num_args", "dim"])
    assert types[0] == "NDArray-or-Symbol[]"
    assert "default" in types[2]
    with pytest.raises(mx.MXNetError, match="no operator 'nothing'"):
        mx.operator.get_operator_arguments("nothing")


def test_the_registry_is_a_mapping():
    registry = mx.operator.OpRegistry()
    assert sorted(registry) == sorted(mx.operator.get_all_registered_operators())
    assert "nothing" not in registry
    name, doc, inputs, outputs, attributes = registry["concat"]
    assert (name, list(inputs), list(outputs)) == ("Concat", ["data"], ["output"])
    assert mx.nd.concat.__doc__.startswith(doc)
    assert "default=1. " in attributes["dim"].replace("'", "")


@BOTH
def test_a_signature_shows_the_defaults(top):
    parameters = inspect.signature(top.BatchNorm).parameters
    assert [parameters[name].default for name in ("eps", "fix_gamma", "axis")] == [0.001, True, 1]
    assert "pool_type : {'avg', 'lp', 'max', 'sum'}, default 'max'" in top.Pooling.__doc__


def test_every_default_may_be_passed_as_shown():
    """MXNet's call rules let a caller pass on what a signature says."""
    for case in {case.op: case for case in all_cases()}.values():
        function = find_operator(mx.sym, case.op)
        inputs = [mx.sym.var(f"x{i}", shape=x.shape) for i, x in enumerate(case.inputs)]
        arguments = inspect.signature(function).bind(*inputs, **case.attrs)
        arguments.apply_defaults()
        spelled_out = function(*arguments.args, **arguments.kwargs).infer_shape_partial()
        assert spelled_out == function(*inputs, **case.attrs).infer_shape_partial(), case


def test_out_and_name_may_be_given_by_position():
    out = mx.nd.zeros(2)
    assert mx.nd.Activation(mx.nd.ones(2), "relu", out) is out
    assert out.asnumpy().tolist() == [1, 1]
    node = mx.sym.relu(mx.sym.var("x"), "first", {"__mood__": "calm"})
    assert (node.name, node.attr("__mood__")) == ("first", "calm")
    with pytest.raises(TypeError, match="at most 3 positional arguments, got 4"):
        mx.nd.relu(out, out, "name", 1)
    with pytest.raises(TypeError, match="'out' both by position and by name"):
        mx.nd.relu(out, out, out=out)


def test_an_attribute_may_be_named_by_a_keyword(monkeypatch):
    attr = SimpleNamespace(name="lambda", summary="float, optional, default=1", doc="A rate.")
    op = SimpleNamespace(name="decay", doc="", inputs=[], outputs=[], attrs=[attr])
    op.list_length_attr, op.takes_any_attrs = "", False
    monkeypatch.setattr(mx._core, "describe_operator", lambda name: op)
    operator = Operator("decay")
    function = operator.describe(lambda: None, "decay", "Symbol")
    assert list(inspect.signature(function).parameters) == ["lambda_", "name", "attr"]
    for args, kwargs in [((2,), {}), ((), {"lambda": 2}), ((), {"lambda_": 2})]:
        assert operator.sort_arguments(args, kwargs, mx.nd.NDArray)[2] == {"lambda": 2}
