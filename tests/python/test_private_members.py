"""A part of the package reaches the private members of another's classes only by its `_access`."""

import ast
from pathlib import Path

import pytest

import plait as mx

PACKAGE = Path(mx.__file__).parent
#: Arrays, symbols and contexts open these to the whole package. The rest belong to named tuples.
SHARED = {"_device", "_dtype", "_graph", "_replace", "_fields"}


def members(part):
    """The private names that the part's classes define, and those that it uses on other objects."""
    defined, used = set(), set()
    for path in (PACKAGE / part).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.FunctionDef(name=name) | ast.Attribute(ast.Name("self"), name):
                    defined.add(name)
                case ast.Attribute(_, name) if name.startswith("_") and not name.endswith("__"):
                    used.add(name)
    return defined, used


@pytest.mark.parametrize("part", ["module", "resume"])
def test_it_uses_only_its_own(part):
    defined, used = members(part)
    assert used
    assert used - defined - SHARED == set()
