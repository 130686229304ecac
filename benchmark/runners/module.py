"""Plait and MXNet, which run the same program."""

import importlib

from ..networks.symbol import build_symbol, first_arrays
from .base import LEARNING_RATE, MOMENTUM, Runner


class ModuleRunner(Runner):
    def __init__(self, package: str, kvstore: object = "local") -> None:
        self._mx = importlib.import_module(package)
        self._kvstore = kvstore

    def build(self):
        mx, work = self._mx, self.workload
        self._context = mx.gpu() if work.on_gpu else mx.cpu()
        scores = build_symbol(mx, self.network)
        if work.dtype != "float32":
            scores = mx.sym.cast(scores, dtype="float32")
        data = [mx.io.DataDesc("data", (work.batch_size, *self.network.data.shape), work.dtype)]
        if work.training:
            loss = mx.sym.SoftmaxOutput(scores, name="softmax")
            self._module = mx.mod.Module(loss, context=self._context)
            self._module.bind(data, [("softmax_label", (work.batch_size,))])
        else:
            self._module = mx.mod.Module(
                mx.sym.softmax(scores), label_names=None, context=self._context
            )
            self._module.bind(data, for_training=False)

        self._module.set_params(*first_arrays(mx, self.network, scores))
        if work.training:
            settings = {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
            self._module.init_optimizer(self._kvstore, "sgd", {**settings, "multi_precision": True})

    def make_batch(self, images, labels):
        mx = self._mx
        data = [mx.nd.array(images, self._context, images.dtype)]
        if not self.workload.training:
            return mx.io.DataBatch(data)
        return mx.io.DataBatch(data, [mx.nd.array(labels, self._context, "float32")])

    def step(self, batch):
        self._module.forward(batch)
        if self.workload.training:
            self._module.backward()
            self._module.update()

    def wait(self):
        self._mx.nd.waitall()

    def probabilities(self):
        return self._module.get_outputs()[0].asnumpy()
