"""Records MXNet's outputs for the sample checkpoints, so that the tests need no MXNet.

scripts/peers mxnet && PYTHONPATH=tests .venv/bin/python scripts/record_samples.py
"""

import os

import numpy as np

from support.peers import run_in_peer
from support.samples import CHECKPOINTS, RECORDING

PREDICT = """
    for name, graph, params in models.tolist():
        with mx.util.np_shape('"is_np_shape"' in open(graph).read()):
            arrays = {key.split(":")[-1]: array for key, array in mx.nd.load(params).items()}
            fed = {k.split(":")[1]: x for k, x in globals().items() if k.startswith(name + ":")}
            shapes = {key: x.shape for key, x in fed.items()}
            executor = mx.sym.load(graph).simple_bind(mx.cpu(), "null", **shapes)
            for key, array in {**executor.arg_dict, **executor.aux_dict}.items():
                array[:] = fed.get(key, arrays.get(key, 0))
            for index, output in enumerate(executor.forward()):
                out[f"{name}:{index}"] = output.asnumpy()
"""

# Its default fusion of a convolution with a sum gives wrong outputs on lffd-plate-small.
os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"

models = [(model.name, str(model.graph), str(model.params)) for model in CHECKPOINTS]
inputs = {f"{model.name}:{key}": x for model in CHECKPOINTS for key, x in model.inputs().items()}
np.savez_compressed(RECORDING, **run_in_peer("mxnet", PREDICT, models=models, **inputs))
