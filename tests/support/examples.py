"""Runs the programs in examples/ within the test's process."""

import sys
from unittest import mock

import pytest

#: Each gives the bytes of a text as some editor saves it.
SAVED_FORMS = {
    "plain": lambda text: text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


def run_example(module, *arguments):
    with mock.patch.object(sys, "argv", [module.__file__, *map(str, arguments)]):
        module.main()


def refusal_of(module, capsys, *arguments):
    """What the example says as it ends with status 2."""
    with pytest.raises(SystemExit, match="2"):
        run_example(module, *arguments)
    return capsys.readouterr().err
