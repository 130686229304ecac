"""Measures what binding a graph costs in Plait. It runs in a child process."""

import time

import plait as mx

from .networks import Network, describe
from .networks.symbol import build_symbol, first_arrays


class Binder:
    def measure_plan(self, network: str, batch_size: int, training: bool) -> list[int]:
        """Bytes: the arena, scratch, kept results, and every output of the unoptimised graph."""
        graph = _Graph(describe(network), batch_size, training)
        executor = graph.bind()
        for _ in range(2):  # The first pass makes the results that are kept.
            before = mx.storage.memory_stats().live
            mx.storage.reset_peak()
            executor.forward(is_train=training)
            if training:
                executor.backward()
            mx.nd.waitall()
        scratch = mx.storage.memory_stats().peak - before
        plan = executor.plan()
        return [plan.planned_bytes, scratch, plan.kept_bytes, plan.unplanned_bytes]

    def time_network(self, network: str, batch_size: int, training: bool) -> float:
        """The milliseconds of a bind."""
        return _Graph(describe(network), batch_size, training).seconds_to_bind() * 1e3

    def time_per_layer(self, layers: int) -> float:
        """Microseconds a layer, to bind a stack of small residual blocks for training."""
        net = Network((8, 4, 4))
        x = net.data
        while len(net.layers) < layers:
            y = net.batch_norm(net.convolution(x, 8, kernel=3, pad=1, bias=False))
            x = net.activation(net.add(y, x), "relu")
        net.dense(x, 10)
        return _Graph(net, batch_size=2, training=True).seconds_to_bind() * 1e6 / layers


class _Graph:
    """A network's symbol, with the arrays to bind it to."""

    def __init__(self, network: Network, batch_size: int, training: bool) -> None:
        scores = build_symbol(mx, network)
        arrays, self._states = first_arrays(mx, network, scores)
        self._arguments = {**arrays, "data": mx.nd.ones((batch_size, *network.data.shape))}
        if training:
            self._symbol = mx.sym.SoftmaxOutput(scores, name="softmax")
            self._arguments["softmax_label"] = mx.nd.zeros(batch_size)
            self._gradients = {name: mx.nd.zeros(array.shape) for name, array in arrays.items()}
        else:
            self._symbol, self._gradients = mx.sym.softmax(scores), None
        mx.nd.waitall()

    def bind(self) -> mx.executor.Executor:
        return self._symbol.bind(
            mx.cpu(), self._arguments, self._gradients, aux_states=self._states
        )

    def seconds_to_bind(self) -> float:
        start = time.perf_counter()
        _executor = self.bind()  # Held, so that freeing it is not timed.
        return time.perf_counter() - start
