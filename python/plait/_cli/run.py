"""Runs an unmodified Python program, in which `import mxnet` gives Plait.

So it does in the Python processes that the program starts. All arguments after the script are the
script's own.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .options import Parser

_EXAMPLES = """
    plait run train.py --epochs 3
    plait run -m package.train --epochs 3
"""


def main(arguments: Sequence[str]) -> None:
    parser = Parser("run", __doc__, _EXAMPLES)
    parser.usage = "%(prog)s (SCRIPT | -m MODULE) [ARGUMENT ...]"
    if not arguments:
        parser.error("name the script to run")
    if arguments[0] in ("-h", "--help"):
        parser.parse(arguments[:1])

    # Python itself takes this process over, so the program sees nothing of the command.
    folders = [str(Path(__file__).with_name("run_path")), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    os.execve(sys.executable, [sys.executable, *arguments], environment)
