"""Records tiny optimizer-state files from MXNet, so that the tests need no MXNet.

scripts/peers mxnet && PYTHONPATH=tests .venv/bin/python scripts/record_states.py
"""

import inspect
import textwrap
from pathlib import Path

import numpy as np

from support import trainees
from support.peers import run_in_peer

RECORD = """
    import os, pickle, tempfile
    for name in CASES:
        os.environ["MXNET_UPDATE_ON_KVSTORE"] = "0" if name == "module by context" else "1"
        with tempfile.NamedTemporaryFile() as file:
            data, before, after = record(mx, name, file.name)
        out[name] = np.frombuffer(data, np.uint8)
        for i, pair in enumerate(zip(before, after)):
            out[f"{name}:{i}"] = np.stack(pair)
    for protocol in range(6):
        data = pickle.dumps(pickle.loads(out["dumped sgd"].tobytes()), protocol)
        out[f"protocol {protocol}"] = np.frombuffer(data, np.uint8)
"""

np.savez_compressed(
    Path(trainees.__file__).with_name("mxnet_states.npz"),
    **run_in_peer("mxnet", inspect.getsource(trainees) + textwrap.dedent(RECORD)),
)
