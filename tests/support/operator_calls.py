"""Calls an operator by name, on NumPy arrays. `mx` is Plait or MXNet: this runs under both."""

from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    outputs: list
    #: The inputs as the call left them.
    inputs: list
    #: One for each input; None for an auxiliary state.
    gradients: list


def find_operator(namespace, name):
    for module in ("contrib", "image", "linalg"):
        if name.startswith(f"_{module}_"):
            return getattr(getattr(namespace, module), name.removeprefix(f"_{module}_"))
    if name.startswith("_random_") and name.endswith("_like"):
        return getattr(namespace.random, name.removeprefix("_random_"))
    return getattr(namespace._internal if name.startswith("_") else namespace, name)


def to_arrays(mx, values):
    return [mx.nd.array(x, dtype=x.dtype) for x in values]


def to_numpy(arrays):
    return [None if x is None else x.asnumpy() for x in arrays]


def call_imperative(mx, op, attrs, inputs, out=None):
    """`out` is the position of an input to write the result over."""
    arrays = to_arrays(mx, inputs)
    extra = {} if out is None else {"out": arrays[out]}
    outputs = find_operator(mx.nd, op)(*arrays, **attrs, **extra)
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    return Result(to_numpy(outputs), to_numpy(arrays), [])


def call_symbolic(mx, op, attrs, inputs, train=False, heads=None, requests=None, start=7):
    """Runs forward, and backward if there are `heads`, into gradients that hold `start`."""
    names = [f"x{i}" for i in range(len(inputs))]
    symbol = find_operator(mx.sym, op)(*map(mx.sym.var, names), **attrs)
    arrays = dict(zip(names, to_arrays(mx, inputs), strict=True))
    arguments = {name: arrays[name] for name in symbol.list_arguments()}
    states = {name: arrays[name] for name in symbol.list_auxiliary_states()}

    gradients, grad_req = {}, "null"
    if heads is not None:
        filled = to_arrays(mx, [np.full_like(x, start) for x in inputs])
        places = [i for i, name in enumerate(names) if name in arguments]
        gradients = {names[i]: filled[i] for i in places}
        grad_req = {names[i]: requests[i] if requests else "write" for i in places}

    device = mx.current_context()
    executor = symbol.bind(device, arguments, gradients or None, grad_req, states or None)
    outputs = to_numpy(executor.forward(is_train=train))
    if heads is not None:
        executor.backward(to_arrays(mx, heads))
    return Result(outputs, to_numpy(arrays.values()), to_numpy(map(gradients.get, names)))


def call_recorded(mx, op, attrs, inputs, train=False, heads=None, requests=None, passes=1, uses=1):
    """As `call_symbolic`, through autograd. Each of `passes` sums `uses` calls on fresh states."""
    names = [f"x{i}" for i in range(len(inputs))]
    states = find_operator(mx.sym, op)(*map(mx.sym.var, names), **attrs).list_auxiliary_states()
    arrays = to_arrays(mx, inputs)
    gradients = to_arrays(mx, [np.full_like(x, 7) for x in inputs])
    for i, name in enumerate(names):
        if name in states:
            gradients[i] = None
        else:
            mx.autograd.mark_variables(
                arrays[i], gradients[i], requests[i] if requests else "write"
            )

    for _ in range(passes):
        ends = []
        with mx.autograd.record(train):
            for _ in range(uses):
                for i in map(names.index, states):
                    arrays[i] = mx.nd.array(inputs[i], dtype=inputs[i].dtype)
                mx.random.seed(0)
                outputs = find_operator(mx.nd, op)(*arrays, **attrs)
                outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
                ends += outputs
        mx.autograd.backward(ends, to_arrays(mx, heads) * uses)
    return Result(to_numpy(outputs), to_numpy(arrays), to_numpy(gradients))
