"""Records what MXNet's optimizers, schedules and metrics give, so that the tests need no MXNet.

scripts/peers mxnet && PYTHONPATH=tests .venv/bin/python scripts/record_toolkit.py
"""

import numpy as np

from support.peers import run_in_peer
from support.toolkit import PROGRAMS, RECORDING

results = {
    f"{name}: {case}": values.astype(np.float32)
    for name, program in PROGRAMS.items()
    for case, values in run_in_peer("mxnet", program).items()
}
np.savez_compressed(RECORDING, **results)
