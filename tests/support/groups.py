"""Helpers for the tests of `recurrent_group` and `generate`."""

import functools
import itertools
from types import SimpleNamespace

import numpy as np

import plait as mx
from plait import nd, sym


def offsets_of(lengths):
    return np.cumsum([0, *lengths], dtype=np.int32)


def split(data, offsets):
    return [data[int(first) : int(end)] for first, end in itertools.pairwise(offsets)]


def dense(x, weight, size):
    """A layer with no bias, whose weight is the variable of that name."""
    return sym.FullyConnected(x, sym.var(weight), num_hidden=size, no_bias=True)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def on_device(arrays):
    return {name: nd.array(x, dtype=x.dtype) for name, x in arrays.items()}


def imperatively(build, arrays):
    """`build(f, v)` gets the functions in `f`, and the arrays or their variables in `v`."""
    functions = SimpleNamespace(
        group=functools.partial(nd.recurrent_group, params=arrays),
        generate=functools.partial(nd.generate, params=arrays),
        op=nd,
    )
    outputs = build(functions, SimpleNamespace(**arrays))
    return outputs if isinstance(outputs, list) else [outputs]


def symbol_of(build, names):
    functions = SimpleNamespace(group=sym.recurrent_group, generate=sym.generate, op=sym)
    outputs = build(functions, SimpleNamespace(**{name: sym.var(name) for name in names}))
    return sym.Group(outputs) if isinstance(outputs, list) else outputs


def _recorded(build, arrays, heads):
    values = on_device(arrays)
    floats = {name: x for name, x in values.items() if arrays[name].dtype.kind == "f"}
    for x in floats.values():
        x.attach_grad()
    with mx.autograd.record():
        outputs = imperatively(build, values)
    pairs = [(y, h) for y, h in zip(outputs, heads, strict=True) if h.dtype.kind == "f"]
    mx.autograd.backward([y for y, _ in pairs], [nd.array(h, dtype=h.dtype) for _, h in pairs])
    return outputs, {name: x.grad.asnumpy() for name, x in floats.items()}


def _bound(build, arrays, heads):
    """Through JSON, and adding to gradients that start as ones."""
    net = sym.load_json(symbol_of(build, arrays).tojson())
    values = on_device({name: arrays[name] for name in net.list_arguments()})
    grads = {name: nd.ones_like(x) for name, x in values.items() if arrays[name].dtype.kind == "f"}
    executor = net.bind(mx.current_context(), values, grads, "add")
    outputs = executor.forward(is_train=True)
    executor.backward([nd.array(h, dtype=h.dtype) for h in heads])
    return outputs, {name: grad.asnumpy() - 1 for name, grad in grads.items()}


def check(build, reference, **arrays):
    """Compares arrays and symbols with `reference(v)`, a NumPy loop, and with its differences."""
    rng = np.random.default_rng(1)

    def expected(**changed):
        outputs = reference(SimpleNamespace(**arrays | changed))
        return [np.asarray(y) for y in (outputs if isinstance(outputs, list) else [outputs])]

    def loss(**changed):
        pairs = zip(expected(**changed), heads, strict=True)
        return sum((y * head).sum() for y, head in pairs if y.dtype.kind == "f")

    heads = [rng.normal(size=y.shape).astype(y.dtype) for y in expected()]
    slopes = {}
    for name, x in arrays.items():
        if x.dtype.kind == "f":
            way = rng.normal(size=x.shape)
            rise = loss(**{name: x + 1e-6 * way}) - loss(**{name: x - 1e-6 * way})
            slopes[name] = way, rise / 2e-6

    inferred = imperatively(build, on_device(arrays)), {}
    for outputs, grads in inferred, _recorded(build, arrays, heads), _bound(build, arrays, heads):
        for actual, wanted in zip(outputs, expected(), strict=True):
            assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(actual.asnumpy(), wanted, 1e-10, 1e-12)
        for name, grad in grads.items():
            way, slope = slopes[name]
            np.testing.assert_allclose((grad * way).sum(), slope, 1e-5, 1e-6, err_msg=name)
