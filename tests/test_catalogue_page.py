"""docs/catalogue.md has every name of the catalogue, and all that it leads to exists."""

import csv
import operator
import re
from pathlib import Path

import pytest

import plait as mx
from support.samples import SHARED_DATA

PAGE = Path(__file__).resolve().parents[1] / "docs" / "catalogue.md"
CATALOGUE = SHARED_DATA.with_name("catalogue.tsv")


def read_page():
    """Plait's names for each library and name in it."""
    found = {}
    for section in PAGE.read_text().split("\n## ")[1:]:
        library = section.partition("\n")[0].lower()
        for theirs, ours in re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.MULTILINE):
            for name in re.findall("`(.*?)`", theirs):
                found[library, name] = re.findall("`(.*?)`", ours)
    return found


EQUIVALENTS = read_page()


@pytest.mark.parametrize("name", sorted({name for ours in EQUIVALENTS.values() for name in ours}))
def test_the_name_resolves(name):
    is_operator = name.rpartition(".")[0] in ("", "op", "_internal")
    for module in (mx.nd, mx.sym) if is_operator else (mx,):
        assert callable(operator.attrgetter(name)(module))


@pytest.mark.skipif(not CATALOGUE.exists(), reason="the shared folder is absent")
def test_the_page_follows_the_catalogue():
    rows = list(csv.DictReader(CATALOGUE.read_text().splitlines(), delimiter="\t"))
    assert {(row["source"], row["name"]) for row in rows} == EQUIVALENTS.keys()
    for row in rows:
        expected = row["provided_by"].replace("Symbol::operator[]", "__getitem__").split(",")
        listed = {name.rpartition(".")[2] for name in EQUIVALENTS[row["source"], row["name"]]}
        assert listed >= set(expected), row["name"]
