"""Builds a network as a symbol of Plait or of MXNet."""

from types import ModuleType
from typing import Any

from .graph import BATCH_NORM_EPSILON, Layer, Network


def build_symbol(mx: ModuleType, network: Network) -> Any:
    """The scores. The symbol's parameters have the names of `network.first_values()`."""
    symbols = {network.data.name: mx.sym.Variable(network.data.name)}
    for layer in network.layers:
        operator, attrs = _operator(layer)
        inputs = [symbols[name] for name in layer.inputs]
        symbols[layer.name] = getattr(mx.sym, operator)(*inputs, name=layer.name, **attrs)
    return symbols[network.layers[-1].name]


def first_arrays(
    mx: ModuleType, network: Network, symbol: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The first weights and auxiliary states of the network's symbol."""
    weights = {name: mx.nd.array(value) for name, value in network.first_values().items()}
    states = {name: weights.pop(name) for name in symbol.list_auxiliary_states()}
    return weights, states


def _operator(layer: Layer) -> tuple[str, dict[str, Any]]:
    kind, settings = layer.kind, layer.settings
    window = {key: (settings[key],) * 2 for key in ("kernel", "stride", "pad") if key in settings}
    if kind == "convolution":
        filters = {"num_filter": layer.shape[0], "num_group": settings["groups"]}
        return "Convolution", {**window, **filters, "no_bias": "bias" not in layer.parameters}
    if kind == "dense":
        return "FullyConnected", {"num_hidden": layer.shape[0]}
    if kind == "batch_norm":
        return "BatchNorm", {"fix_gamma": False, "eps": BATCH_NORM_EPSILON}
    if kind == "activation" and settings["function"] == "relu6":
        return "clip", {"a_min": 0, "a_max": 6}
    if kind == "activation":
        return "Activation", {"act_type": settings["function"]}
    if kind == "pool":
        return "Pooling", {**window, "pool_type": settings["function"]}
    if kind == "global_average":
        return "Pooling", {"global_pool": True, "pool_type": "avg", "kernel": (1, 1)}
    return {"add": "elemwise_add", "concat": "Concat"}[kind], {}
