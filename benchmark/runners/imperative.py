"""Plait with no graph: operators on arrays, autograd, and an update for each parameter."""

from plait import autograd, nd

from .base import LEARNING_RATE, MOMENTUM, Runner


class ImperativeRunner(Runner):
    """Trains a chain of dense layers and activations."""

    def build(self):
        self._weights = {name: nd.array(x) for name, x in self.network.first_values().items()}
        self._momenta = {name: x.zeros_like() for name, x in self._weights.items()}
        for weight in self._weights.values():
            weight.attach_grad()

    def make_batch(self, images, labels):
        return nd.array(images), nd.array(labels)

    def step(self, batch):
        x, labels = batch
        with autograd.record():
            for layer in self.network.layers:
                x = self._apply(layer, x)
            loss = -nd.pick(nd.log_softmax(x), labels).sum()
        loss.backward()
        rate = LEARNING_RATE / self.workload.batch_size
        for name, w in self._weights.items():
            nd.sgd_mom_update(w, w.grad, self._momenta[name], lr=rate, momentum=MOMENTUM, out=w)
        self._scores = x

    def _apply(self, layer, x):
        if layer.kind == "activation":
            return nd.Activation(x, act_type=layer.settings["function"])
        weight, bias = (self._weights[f"{layer.name}_{role}"] for role in ("weight", "bias"))
        return nd.FullyConnected(x, weight, bias, num_hidden=layer.shape[0])

    def wait(self):
        nd.waitall()

    def probabilities(self):
        return nd.softmax(self._scores).asnumpy()
