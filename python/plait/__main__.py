"""`python -m plait`, which is the `plait` command."""

import sys

from ._cli import main

if __name__ == "__main__":
    sys.exit(main())
