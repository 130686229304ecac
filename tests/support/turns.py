"""Lets one of several processes have the machine to itself for a while."""

import contextlib
import fcntl

_GATE, _MACHINE = range(2)  # The bytes of the file that are locked.


@contextlib.contextmanager
def turn(path, alone):
    """Holds a readers-writer lock, which no child inherits and which a crash releases."""
    with path.open("a+") as file:
        # Whoever waits holds the gate, or others that overlap could keep it waiting for ever.
        fcntl.lockf(file, fcntl.LOCK_EX, 1, _GATE)
        fcntl.lockf(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, 1, _MACHINE)
        fcntl.lockf(file, fcntl.LOCK_UN, 1, _GATE)
        yield
