"""Seeded random networks, and the comparison of an optimised executor with a plain one.

A recipe is a list of (step, seed). Any part of one is a recipe too, so a failure can be shrunk by
leaving steps out.
"""

import math
import os
from unittest import mock

import numpy as np

import plait as mx
from plait import nd, sym

STEPS = []


def step(weight=1):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


def shape_of(x):
    return x.infer_shape()[1][0]


class Network:
    """Its steps each take a recent value, of shape (batch, channels, *image), and give another."""

    def __init__(self, seed, dtype, is_smooth):
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype
        self.is_smooth = is_smooth
        self.variables = []
        image = self.pick([(19,), (5, 3), (8, 8), (9, 12), (14, 14), (1, 1), (3, 4, 5)])
        if self.maybe(0.06):  # Large enough for threads, and for the planner to reuse eagerly.
            image = (47, 52)
        shape = (self.pick([1, 2, 3]), self.pick([1, 3, 4, 8, 16, 20, 33]), *image)
        self.values = [self.variable(shape)]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def maybe(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def variable(self, shape, role="data"):
        """Often one that is in use already, if there is one of this shape."""
        known = [x for kind, x in self.variables if kind == (role, shape)]
        if known and self.maybe(0.4):
            return self.pick(known)
        x = sym.var(f"v{len(self.variables)}_{role}", shape=shape, dtype=self.dtype)
        self.variables.append(((role, shape), x))
        return x

    def weight(self, shape):
        """Now and then a view of a variable, a function of one, or a constant."""
        if self.maybe(0.85):
            return self.variable(shape, "weight")
        size = math.prod(shape[1:])
        view = self.variable((shape[0], size), "weight").reshape(shape)
        return self.pick([view, view.tanh(), sym.full(shape, 1 / size, dtype=self.dtype)])

    def other(self, like):
        """Another value of the same shape."""
        shape = shape_of(like)
        alike = [x for x in self.values[-8:] if x is not like and shape_of(x) == shape]
        return self.pick(alike) if alike else self.variable(shape)

    def add(self, function, seed):
        self.rng = np.random.default_rng(seed)
        x = self.pick(self.values[-3:]) if self.maybe(0.3) else self.values[-1]
        self.values.append(function(self, x))

    def finish(self, seed):
        self.rng = np.random.default_rng(seed)
        extra = [self.pick(self.values) for _ in range(self.pick([0, 0, 1, 2]))]
        last = self.values[-1]
        if self.maybe(0.1):
            extra.append(self.pick(self.variables)[1])
        if self.maybe(0.05):  # The planner cannot know this one's shape.
            rows = sym.ones(shape_of(last)[:1])
            extra.append(sym.contrib.boolean_mask(last, rows).tanh() * 2)
        return sym.Group([classify(self, last) if self.maybe(0.3) else last, *extra])


def convolve(net, x, filters, kernel, groups=1, **attrs):
    weight = net.weight((filters, shape_of(x)[1] // groups, *kernel))
    bias = [net.variable((filters,), "bias")] if net.maybe() else []
    attrs |= {"kernel": kernel, "num_filter": filters, "num_group": groups, "no_bias": not bias}
    return sym.Convolution(x, weight, *bias, **attrs)


@step(3)
def convolution(net, x):
    _, channels, *image = shape_of(x)
    groups = net.pick([1, 1, 1, math.gcd(channels, 4), channels])
    filters = groups * net.pick([1, 2] if groups > 4 else [1, 3, 8, 17, 24])
    axes = []
    for extent in image:
        side, dilate = net.pick([1, 2, 3, 3, 5]), net.pick([1, 1, 1, 2])
        least_pad = max(0, (side - 1) * dilate + 2 - extent) // 2
        axes.append((side, net.pick([1, 1, 2]), dilate, max(least_pad, net.pick([0, 1, 2]))))
    kernel, stride, dilate, pad = zip(*axes, strict=True)
    return convolve(net, x, filters, kernel, groups, stride=stride, dilate=dilate, pad=pad)


@step(4)
def convolution_of_one_shape(net, x):
    _, channels, *image = shape_of(x)
    side, groups = net.pick([(1, 1), (3, 1), (3, 1), (3, channels)])
    return convolve(net, x, channels, (side,) * len(image), groups, pad=(side // 2,) * len(image))


@step()
def deconvolution(net, x):
    _, channels, *image = shape_of(x)
    stride = net.pick([1, 2]) if math.prod(image) < 100 else 1
    window = {"kernel": 2 + stride, "stride": stride, "pad": 1}
    window = {key: (value,) * len(image) for key, value in window.items()}
    groups = math.gcd(channels, net.pick([1, 2]))
    weight = net.variable((channels, 6 // groups, *window["kernel"]), "weight")
    bias = [net.variable((6,), "bias")] if net.maybe() else []
    attrs = {"num_filter": 6, "num_group": groups, "no_bias": not bias}
    return sym.Deconvolution(x, weight, *bias, **attrs, **window)


@step(3)
def batch_norm(net, x):
    shape = shape_of(x)
    axis = net.pick([1, 1, 1, 1, -1])
    # Over a few items, the gradient is little but rounding error.
    is_global = net.maybe(0.2) or math.prod(shape) < 12 * shape[axis]
    attrs = {"axis": axis, "fix_gamma": net.maybe(0.3), "use_global_stats": is_global}
    gamma, beta = (net.variable((shape[axis],), role) for role in ("gamma", "bias"))
    if net.maybe(0.9):
        return sym.BatchNorm(x, gamma, beta, **attrs)
    states = [net.variable((shape[axis],), role) for role in ("moving_mean", "moving_var")]
    return sym.BatchNorm(x, gamma, beta, *states, **attrs)


@step(3)
def activation(net, x):
    if net.is_smooth:
        return sym.Activation(x, net.pick(["tanh", "sigmoid", "softrelu", "softsign"]))
    return net.pick([sym.relu(x), sym.Activation(x, "relu"), x.clip(0, 6), x.clip(-0.4, 0.7)])


@step(2)
def addition(net, x, y=None):
    terms = [x, net.other(x) if y is None else y][:: net.pick([1, -1])]
    return net.pick([sym.elemwise_add, sym.broadcast_add, sym.add_n])(*terms)


@step(5)
def block(net, x):
    y = (dense_of_one_shape if net.maybe(0.2) else convolution_of_one_shape)(net, x)
    for chance, follow in [(0.7, batch_norm), (0.5, lambda _, y: addition(net, y, x))]:
        if net.maybe(0.1):
            net.values.append(y)
        y = follow(net, y) if net.maybe(chance) else y
    return activation(net, y) if net.maybe(0.8) else y


@step(2)
def pooling(net, x):
    image = shape_of(x)[2:]
    side = net.pick([2, 3]) if min(image) > 1 else 3
    window = {"kernel": side, "stride": net.pick([1, 2]), "pad": side - 2}
    window = {key: (value,) * len(image) for key, value in window.items()}
    kind = "avg" if net.is_smooth or net.maybe(0.3) else "max"
    if net.maybe(0.4):
        x = sym.tanh(x) if net.maybe() else activation(net, x)
    return sym.Pooling(x, pool_type=kind, **window)


@step()
def concatenation(net, x):
    parts = [x, net.other(x)]
    return sym.concat(*parts, dim=1) if shape_of(x)[1] < 32 else splice(net, x)


@step()
def splice(net, x):
    axis = net.pick([1, -1])
    parts = [y.slice_axis(axis=axis, begin=0, end=1) for y in (x, net.other(x))]
    if shape_of(x)[axis] > 1:
        parts[0] = x.slice_axis(axis=axis, begin=1, end=None)
    return sym.concat(*parts, dim=axis)


def dense(net, x, width, flatten=True):
    shape = shape_of(x)
    weight = net.weight((width, math.prod(shape[1:]) if flatten else shape[-1]))
    bias = [net.variable((width,), "bias")] if net.maybe(0.7) else []
    return sym.FullyConnected(x, weight, *bias, num_hidden=width, no_bias=not bias, flatten=flatten)


@step()
def dense_of_one_shape(net, x):
    return dense(net, x, shape_of(x)[-1], flatten=False)


@step()
def gate(net, x):
    batch, channels, *image = shape_of(x)
    squeezed = sym.Pooling(x, global_pool=True, pool_type="avg")
    scores = dense(net, activation(net, dense(net, squeezed, 5)), channels)
    return sym.broadcast_mul(x, sym.sigmoid(scores).reshape((batch, channels, *[1] * len(image))))


def classify(net, x):
    scores = dense(net, dropout(net, activation(net, dense(net, x, 21))), 7)
    return sym.SoftmaxOutput(scores, net.variable(shape_of(x)[:1], "label"))


@step()
def dropout(net, x):
    return sym.Dropout(x, net.pick([0, 0.3]), mode=net.pick(["training", "training", "always"]))


@step(2)
def arithmetic(net, x):
    y = net.other(x)
    forms = [
        sym.tanh(x * y) + 1,
        x * sym.sigmoid(1.702 * x),
        (x - y) / sym.sqrt(y.square() + 1),
        sym.add_n(x, sym.BlockGrad(y), sym.ones_like(x), -x * 0.5),
        2 - sym.exp(-x.square()) * y,
    ]
    return net.pick(forms if net.is_smooth else [*forms, sym.maximum(x, y * 0.1), abs(x) - 1])


@step()
def function(net, x):
    y = net.other(x)
    forms = [
        sym.sin(x) * sym.cos(y) + sym.erf(x),
        sym.log1p(x.square()) - sym.expm1(sym.tanh(y)),
        x * sym.rsqrt(y.square() + 1) + sym.arctan(y),
        sym.arcsinh(sym.broadcast_hypot(x, (y.square() + 1) ** 0.7)),
        sym.contrib.div_sqrt_dim(sym._internal._gelu(x)),
        sym.where(net.variable(shape_of(x), "bias") > 0, x, sym.smooth_l1(y)),
        sym.where(net.variable(shape_of(x)[:1], "bias") > 0, x, y * 2),
    ]
    return net.pick(
        forms if net.is_smooth else [*forms, sym.hard_sigmoid(x), sym._internal._selu(x)]
    )


@step()
def broadcast(net, x):
    shape = shape_of(x)
    small = tuple(extent if net.maybe() else 1 for extent in shape)[net.pick([0, 1, -1]) :]
    scale = net.variable(small, "gamma")
    if net.maybe(0.3):
        scale = sym.broadcast_to(scale, shape=shape)
    mean = net.other(x).mean(axis=net.pick([0, 1]), keepdims=True)
    return sym.broadcast_sub(sym.broadcast_mul(x, scale), mean * 0.5)


@step()
def constant(net, x):
    ramp = sym.exp(sym.full(shape_of(x)[-1:], 0.25, dtype=net.dtype)) - 1
    return sym.broadcast_add(x, sym.transpose(ramp)) + sym.zeros(shape_of(x), dtype=net.dtype)


@step()
def detour(net, x):
    order = tuple(int(axis) for axis in net.rng.permutation(len(shape_of(x))))
    back = tuple(int(axis) for axis in np.argsort(order))
    forms = [
        x.transpose(axes=order).transpose(axes=back),
        sym.tanh(x.transpose(axes=order)).transpose(axes=back),
        sym.reshape_like(sym.flatten(x), x),
        sym.cast(sym.identity(x), net.dtype),
        sym.softmax(x, axis=1) * 3,
    ]
    return net.pick(forms)


class Halve(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] / 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] / 2)


@mx.operator.register("random_graphs_halve")
class HalveProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Halve()


@step()
def python_operator(net, x):
    return sym.Custom(x, op_type="random_graphs_halve") if net.maybe(0.5) else x


@step()
def shape_alone(net, x):
    y = net.other(x)
    return net.pick([sym.reshape_like(y, x), sym.broadcast_like(y.mean(axis=0), x)]) + x


@step(2)
def repetition(net, x):
    """Builds the same nodes twice, on the same inputs and weights."""
    _, channels, *image = shape_of(x)
    weight = net.variable((channels, channels, *[1] * len(image)), "weight")
    attrs = {"kernel": (1,) * len(image), "num_filter": channels, "no_bias": True}
    forms = [
        lambda: sym.tanh(x * 2),
        lambda: sym.Convolution(x, weight, **attrs),
        lambda: sym.Activation(sym.Convolution(x, weight, **attrs), "tanh"),
        lambda: sym.Dropout(x),
        lambda: sym.BatchNorm(x, use_global_stats=True),
    ]
    form = net.pick(forms)
    net.values += [form(), form()]
    return net.values[-1] + sym.sigmoid(net.values[-2])


def draw_recipe(seed):
    rng = np.random.default_rng([seed, 0])
    return [
        (STEPS[i], int(rng.integers(2**31))) for i in rng.integers(len(STEPS), size=2 + seed % 11)
    ]


def is_smooth(seed):
    return seed % 2 == 0


def build(seed, recipe, dtype):
    net = Network([seed, 1], dtype, is_smooth(seed))
    for function, its_seed in recipe:
        net.add(function, its_seed)
    return net.finish([seed, 2])


def draw(rng, name, shape):
    if name.endswith("label"):
        return rng.integers(7, size=shape)
    if name.endswith(("gamma", "moving_var")):
        return rng.uniform(0.5, 1.5, shape)
    return rng.normal(size=shape) / math.sqrt(math.prod(shape[1:]) if "weight" in name else 1)


def run(symbol, seed, ctx, trains, numbers):
    """Yields (what, arrays by name) over several passes, between which some arrays change."""
    rng = np.random.default_rng([seed, 3])
    choices = ["write", "write", "add", "null"] if trains else ["null"]
    requests = {name: str(rng.choice(choices)) for name in symbol.list_arguments()}
    executor = symbol.simple_bind(ctx, grad_req=requests)
    gradients = {name: x for name, x in executor.grad_dict.items() if x is not None}
    mx.random.seed(seed)
    source = np.random.default_rng([seed, 4, numbers])

    def fetch(arrays):
        return {name: x.asnumpy() for name, x in arrays}

    # A GPU replays a pass of one kind from the third on.
    for turn, is_train in enumerate([trains, trains, not trains, trains]):
        for name, x in [*executor.arg_dict.items(), *executor.aux_dict.items(), *gradients.items()]:
            if turn == 0 or rng.random() < 0.3:
                x[:] = draw(source, name, x.shape)
        outputs = executor.forward(is_train=is_train)
        if gradients and is_train:
            heads = [nd.array(source.normal(size=y.shape), ctx, y.dtype) for y in outputs]
            for _ in range(2 if turn == 1 else 1):
                executor.backward(heads)
            yield f"pass {turn}, gradient", fetch(gradients.items())
        yield f"pass {turn}, output", fetch(enumerate(outputs))
        yield f"pass {turn}, state", fetch(executor.aux_dict.items())


def compare(seed, dtype, ctx, recipe=None):
    """Fails unless the passes leave every result as it is, in training and in inference."""
    with mx.name.NameManager():
        symbol = build(seed, draw_recipe(seed) if recipe is None else recipe, dtype)
    compare_passes(symbol, seed, dtype, ctx, trains=False)
    try:
        compare_passes(symbol, seed, dtype, ctx, trains=True)
    except AssertionError:
        if is_smooth(seed) or dtype != "float32":
            raise
        # In one network of some hundreds, a single flipped choice is more than the tolerance.
        # Unlike a mistake, it does not come back with other numbers.
        compare_passes(symbol, seed, dtype, ctx, trains=True, numbers=1)


def compare_passes(symbol, seed, dtype, ctx, trains, numbers=0):
    with mock.patch.dict(os.environ, MXNET_BACKWARD_DO_MIRROR=str(int(seed % 5 < 2))):
        optimised = list(run(symbol, seed, ctx, trains, numbers))
    with mock.patch.dict(os.environ, PLAIT_OPTIMIZE="0"):
        plain = list(run(symbol, seed, ctx, trains, numbers))
    for (what, actual), (_, expected) in zip(optimised, plain, strict=True):
        # Rounding flips a few of the choices that ReLU and max-pooling make.
        tolerance = 1e-2 if "gradient" in what and not is_smooth(seed) else 1e-4
        assert_near(actual, expected, tolerance if dtype == "float32" else 1e-9, what)


def assert_near(actual, expected, tolerance, what):
    """Some gradients, such as that of a bias before BatchNorm, are nothing but rounding error. So
    no norm counts as less than a hundredth of the largest, and such noise need only stay noise."""
    norms = {name: np.linalg.norm(x) for name, x in expected.items()}
    for name, norm in norms.items():
        error = np.linalg.norm(actual[name] - expected[name])
        largest = max(norms.values())
        noise = min(tolerance, 1e-4) * largest / 10
        allowed = max(tolerance * max(norm, largest / 100), noise if norm < noise else 0)
        assert error <= allowed, f"{what} {name}: off by {error:.3g}, of a norm of {norm:.3g}"
