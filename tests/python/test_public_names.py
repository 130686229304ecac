"""What is public stays public, so a name joins or leaves `public_names.txt` only on purpose."""

import inspect
import re
from pathlib import Path

import plait as mx


def public_names(module, operators):
    for name in module.__all__:
        # The operator table guards these. `sym.var` and the terms only share names with them.
        if name in operators and (module, name) != (mx.sym, "var") and module is not mx.terms:
            continue
        value = getattr(module, name)
        yield f"{module.__name__}.{name}"
        if inspect.ismodule(value) and value.__name__ == f"{module.__name__}.{name}":
            yield from public_names(value, operators)


def test_the_public_names_are_the_listed_ones():
    operators = {re.sub("^_(contrib|image|linalg)_", "", n) for n in mx._core.operator_names()}
    operators -= {"gamma", "normal", "shuffle", "uniform", "var"}  # Plain functions have these too.
    listed = Path(__file__).with_name("public_names.txt").read_text().split()
    assert sorted(public_names(mx, operators)) == listed
