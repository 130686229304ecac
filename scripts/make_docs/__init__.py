"""The generated parts of the docs. `scripts/make-docs` runs each."""

from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
