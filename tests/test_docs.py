"""The Python examples in the README and the docs run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

from support.child import run_child

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# An example that is a whole program imports Plait. The others are excerpts.
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    if "import plait" in code
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example_runs_and_prints(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_child(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\w`?\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
