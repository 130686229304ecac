"""Plait and MXNet, which run the same program."""

import importlib

from .base import BATCH_SIZE, IMAGE_SHAPE, LEARNING_RATE, MOMENTUM, Trainer


class ModuleTrainer(Trainer):
    def __init__(self, package: str) -> None:
        self._mx = importlib.import_module(package)

    def build(self, network, folder, weights):
        mx = self._mx
        self._module = mx.mod.Module(mx.sym.load(str(folder / "symbol.json")))
        self._module.bind(
            [("data", (BATCH_SIZE, *IMAGE_SHAPE))], [("softmax_label", (BATCH_SIZE,))]
        )
        self._module.init_params(
            arg_params={name: mx.nd.array(weight) for name, weight in weights.items()}
        )
        self._module.init_optimizer(
            optimizer_params={"learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
        )

    def make_batch(self, images, labels):
        return self._mx.io.DataBatch([self._mx.nd.array(images)], [self._mx.nd.array(labels)])

    def step(self, batch):
        self._module.forward_backward(batch)
        self._module.update()

    def wait(self):
        self._mx.nd.waitall()

    def probabilities(self):
        return self._module.get_outputs()[0].asnumpy()
