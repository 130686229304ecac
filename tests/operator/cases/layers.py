import dataclasses
import math
from functools import partial

import numpy as np

from support import windows
from support.operator_cases import Case, Distinct, Uniform, Wide


def convolution(data, num_filter, kernel, **attrs):
    attrs |= {"kernel": kernel, "num_filter": num_filter}
    inputs = [data, (num_filter, data[1] // attrs.get("num_group", 1), *kernel)]
    inputs += [] if attrs.get("no_bias") else [(num_filter,)]
    reference = partial(windows.convolve, **attrs)
    return Case("Convolution", inputs, reference, attrs, empty=[0], slack=2)


def convolution_grad(op, index):
    """As an operator in its own right, so that the table checks second derivatives."""
    attrs = {"kernel": (3, 2), "stride": (2, 1), "num_filter": 4, "no_bias": True}

    def reference(dy, x, weight):
        return windows.convolve_grads(dy, x, weight, **attrs)[index]

    inputs = [(2, 4, 3, 5), IMAGES, (4, 3, 3, 2)]
    return Case(op, inputs, reference, attrs, empty=[0, 1], slack=2, unlike_mxnet="Plait's own")


def fused_convolutions():
    """The forms that passes make. Nothing differentiates them."""
    attrs = {"kernel": (3, 2), "stride": (2, 1), "num_filter": 4}
    fused = attrs | {"layout": "NHWC", "adds_residual": True}
    x, weight, y = (2, 7, 6, 3), (4, 3, 2, 3), (2, 3, 5, 4)

    def first(*arrays):
        return [np.moveaxis(array, -1, 1) for array in arrays]

    def forward(x, weight, bias, residual):
        y = np.moveaxis(windows.convolve(*first(x, weight), bias, **attrs), 1, -1)
        return np.clip(y + residual, -3, 5)

    def data_grad(dy, x, weight, residual):
        dx, _ = windows.convolve_grads(*first(dy, x, weight), **attrs)
        return np.moveaxis(dx, 1, -1) + residual

    def pack(weight, scale):
        return np.moveaxis(weight * scale.reshape(-1, 1, 1, 1), 1, -1)

    def chain(x, weight, bias, pointwise, residual):
        y = np.maximum(windows.convolve(*first(x, weight), bias, **attrs), 0)
        y = windows.convolve(y, *first(pointwise), 0, kernel=(1, 1), num_filter=4)
        return np.moveaxis(y, 1, -1) + residual

    layers = (
        "kernel=(3,2);stride=(2,1);num_filter=4;layout=NHWC;act_type=relu\n"
        "kernel=(1,1);num_filter=4;layout=NHWC;no_bias=1;adds_residual=1"
    )
    row = partial(Case, differentiable=False, empty=[], slack=2, unlike_mxnet="Plait's own")
    clipped = fused | {"act_type": "clip", "a_min": -3, "a_max": 5}
    return [
        row("_fused_convolution", [x, weight, (4,), y], forward, clipped),
        row("_convolution_chain", [x, weight, (4,), (4, 1, 1, 4), y], chain, {"layers": layers}),
        row("_fused_convolution_data_grad", [y, x, weight, x], data_grad, fused),
        row("_pack_convolution_weight", [(4, 3, 3, 2), (4,)], pack, attrs | {"is_scaled": True}),
    ]


def deconvolution(data, num_filter, kernel, same_as=None, unlike_mxnet="", **attrs):
    """`same_as` holds the pad and adj that MXNet works out from a target_shape."""
    attrs |= {"kernel": kernel, "num_filter": num_filter}
    inputs = [data, (data[1], num_filter // attrs.get("num_group", 1), *kernel)]
    inputs += [] if attrs.get("no_bias", True) else [(num_filter,)]
    reference = partial(windows.deconvolve, **attrs | (same_as or {}))
    return Case(
        "Deconvolution", inputs, reference, attrs, empty=[0], slack=2, unlike_mxnet=unlike_mxnet
    )


def deconvolution_grad(op, reference):
    attrs = {"kernel": (3, 2), "stride": (2, 1), "num_filter": 3, "no_bias": True}
    inputs = [IMAGES, (2, 4, 3, 5), (4, 3, 3, 2)]
    reference = partial(reference, **attrs)
    return Case(op, inputs, reference, attrs, empty=[0, 1], slack=2, unlike_mxnet="Plait's own")


def pooling(data, unlike_mxnet="", **attrs):
    is_max = attrs.get("pool_type", "max") == "max"
    return Case(
        "Pooling",
        [Distinct(data) if is_max else Uniform(data, 0.2, 2)],
        partial(windows.pool, **attrs),
        attrs,
        train=is_max,  # MXNet finds the maxima's places only in training mode.
        covers=["_pooling_grad"],
        unlike_mxnet=unlike_mxnet,
    )


def pooling_grad(data, **attrs):
    """As an operator in its own right, for the poolings whose gradient needs no values."""
    return Case(
        "_pooling_grad",
        [windows.pool(np.ones(data), **attrs).shape, data],
        partial(windows.pool_grad, **attrs),
        attrs,
        unlike_mxnet="Plait's own",
    )


def pick_by_maxima(data, **attrs):
    def reference(values, x):
        _, wins, pixels = windows.pool_with_slopes(x, **attrs)
        return np.sum(windows.gather(values, pixels) * wins, -1)

    inputs = [data, Distinct(data)]
    return Case("_pick_by_maxima", inputs, reference, attrs, unlike_mxnet="Plait's own")


def channels_last(case):
    """The same row, with the channels of its images and weights moved to the last axis."""

    def moved(x):
        return dataclasses.replace(x, shape=(x.shape[0], *x.shape[2:], *x.shape[1:2]))

    def reference(*inputs):
        first = [np.moveaxis(x, -1, 1) if x.ndim > 1 else x for x in inputs]
        return np.moveaxis(case.reference(*first), 1, -1)

    return dataclasses.replace(
        case,
        inputs=[moved(x) for x in case.inputs],
        reference=reference,
        attrs={**case.attrs, "layout": "N" + "DHW"[5 - len(case.inputs[0].shape) :] + "C"},
        unlike_mxnet="MXNet has channels-last layouts mostly on GPUs",
    )


def batch_norm(data, train, unlike_mxnet="", **attrs):
    axis = attrs.get("axis", 1) % len(data)
    others = tuple(i for i in range(len(data)) if i != axis)
    moves = train and not attrs.get("use_global_stats")
    uses_batch = moves or attrs.get("batch_stats_at_test")

    def reference(x, *per_channel):
        gamma, beta, mean, var = (np.expand_dims(v, others) for v in per_channel)
        if uses_batch and x.size:
            mean, var = x.mean(others, keepdims=True), x.var(others, keepdims=True)
        gamma = 1 if attrs.get("fix_gamma", True) else gamma
        return gamma * (x - mean) / np.sqrt(var + attrs.get("eps", 1e-3)) + beta

    def states(x, gamma, beta, mean, var):
        if not (moves and x.size):
            return {}
        kept = attrs.get("momentum", 0.9)
        return {
            3: kept * mean + (1 - kept) * x.mean(others),
            4: kept * var + (1 - kept) * x.var(others),
        }

    channels = (data[axis],)
    return Case(
        "BatchNorm",
        [data, Wide(channels), Wide(channels), Wide(channels), Wide(channels, 0.5, 2)],
        reference,
        attrs,
        train=train,
        states=states,
        differentiable=train or bool(unlike_mxnet),
        empty=[0] if axis else [],
        covers=["_batch_norm_grad"],
        unlike_mxnet=unlike_mxnet or ("MXNet moves the statistics in backward" if moves else ""),
    )


def with_ending(case, op, covers=(), **ending):
    """The same row, with a residual added to its output and then relu or clip applied."""
    count = len(case.inputs)
    bounds = {"relu": (0, None), "clip": (ending.get("a_min"), ending.get("a_max"))}

    def reference(*inputs):
        y = case.reference(*inputs[:count]) + sum(inputs[count:])
        return y.clip(*bounds[ending["act_type"]]) if "act_type" in ending else y

    residuals = []
    if ending.get("adds_residual"):
        residuals = [case.reference(*case.draw(np.float64)).shape]
    return dataclasses.replace(
        case,
        op=op,
        inputs=[*case.inputs, *residuals],
        reference=reference,
        attrs={**case.attrs, **ending},
        states=case.states and (lambda *inputs: case.states(*inputs[:count])),
        empty=case.empty and [*case.empty, *[count] * len(residuals)],
        covers=covers,
        unlike_mxnet="Plait's own",
    )


def fused_batch_norm(data, axis, train=True, fix_gamma=False, **ending):
    case = batch_norm(data, train, "Plait's own", axis=axis, fix_gamma=fix_gamma)
    return with_ending(case, "_fused_batch_norm", ["_fused_batch_norm_grad"], **ending)


def batch_norm_form(op, data, train, **attrs):
    """A row for an operator that is BatchNorm under another name, or with relu after it."""
    case = batch_norm(data, train, fix_gamma=False, **attrs)
    reference = case.reference
    if op.endswith("ReLU"):
        reference = with_ending(case, op, act_type="relu").reference
    return dataclasses.replace(case, op=op, reference=reference)


def dropout(shape, **attrs):
    """Where it drops nothing. tests/operator/test_random.py has the rest."""
    return Case("Dropout", [shape], lambda x: x, attrs, differentiable=False)


def fully_connected(data, num_hidden, **attrs):
    leading = data[:1] if attrs.get("flatten", True) else data[:-1]
    features = math.prod(data[len(leading) :])

    def reference(x, weight, bias=0):
        return x.reshape(*x.shape[: len(leading)], features) @ weight.T + bias

    inputs = [data, (num_hidden, features)] + ([] if attrs.get("no_bias") else [(num_hidden,)])
    attrs["num_hidden"] = num_hidden
    covers = ["_fully_connected_data_grad", "_fully_connected_weight_grad"]
    return Case("FullyConnected", inputs, reference, attrs, empty=[0], covers=covers)


def fused_fully_connected(data, num_hidden, no_bias=False, **ending):
    case = fully_connected(data, num_hidden, no_bias=no_bias)
    case = dataclasses.replace(case, differentiable=False, slack=4)
    return with_ending(case, "_fused_fully_connected", **ending)


def dot(lhs, rhs, empty=(), **attrs):
    axes = (0 if attrs.get("transpose_a") else -1, -1 if attrs.get("transpose_b") else 0)

    def reference(a, b):
        return np.atleast_1d(np.tensordot(a, b, axes))

    covers = ["_dot_lhs_grad", "_dot_rhs_grad"]
    return Case("dot", [lhs, rhs], reference, attrs, empty=empty, covers=covers)


def batch_dot(lhs, rhs, **attrs):
    def reference(a, b):
        a = a.swapaxes(-1, -2) if attrs.get("transpose_a") else a
        return a @ (b.swapaxes(-1, -2) if attrs.get("transpose_b") else b)

    covers = ["_batch_dot_lhs_grad", "_batch_dot_rhs_grad"]
    return Case("batch_dot", [lhs, rhs], reference, attrs, covers=covers)


IMAGES = (2, 3, 7, 6)

WINDOWED = [
    convolution((2, 3, 11), 4, (3,), stride=(2,), pad=(2,), layout="NCW"),
    convolution(IMAGES, 5, (3, 2)),
    convolution(IMAGES, 5, (1, 1), no_bias=True, workspace=256, cudnn_tune="off"),
    convolution(IMAGES, 6, (3, 3), num_group=3, pad=(1, 1)),
    convolution((2, 4, 9, 8), 6, (2, 3), stride=(2, 1), dilate=(3, 2), pad=(0, 2), num_group=2),
    convolution((4, 24, 12, 12), 32, (3, 3), pad=(1, 1)),
    convolution((2, 24, 20, 19), 24, (3, 3), num_group=24, pad=(1, 1)),
    convolution((2, 2, 4, 5, 6), 3, (2, 3, 2), stride=(1, 2, 2), pad=(1, 0, 1)),
    convolution_grad("_convolution_data_grad", 0),
    convolution_grad("_convolution_weight_grad", 1),
    deconvolution((2, 3, 6), 4, (3,), stride=(2,), pad=(2,), adj=(1,), layout="NCW"),
    deconvolution(IMAGES, 5, (3, 2), no_bias=False),
    deconvolution(IMAGES, 5, (1, 1), stride=(2, 3), workspace=256, cudnn_tune="off"),
    deconvolution(IMAGES, 3, (4, 4), stride=(2, 2), pad=(1, 1), num_group=3),
    deconvolution(IMAGES, 2, (2, 2), stride=(3, 3), adj=(2, 1), no_bias=False),
    deconvolution((2, 4, 5, 4), 6, (2, 3), stride=(2, 1), dilate=(3, 2), pad=(0, 2), num_group=2),
    deconvolution((4, 24, 12, 12), 32, (3, 3), pad=(1, 1), no_bias=False),
    deconvolution((2, 2, 3, 4, 3), 3, (2, 3, 2), stride=(1, 2, 2), pad=(1, 0, 1), adj=(0, 1, 0)),
    deconvolution(IMAGES, 2, (3, 3), stride=(2, 2), pad=(1, 0), target_shape=(0, 0)),
    deconvolution(
        IMAGES,
        2,
        (3, 3),
        stride=(2, 2),
        pad=(5, 5),
        target_shape=(12, 11),
        same_as={"pad": (2, 1), "adj": (1, 0)},
        unlike_mxnet="MXNet's float32 kernel fails unless pad is what target_shape implies",
    ),
    deconvolution(
        IMAGES, 2, (3, 3), stride=(2, 2), pad=(1, 1), target_shape=(14, 11), same_as={"adj": (1, 0)}
    ),
    deconvolution_grad(
        "_deconvolution_data_grad", lambda dy, x, w, **attrs: windows.convolve(dy, w, **attrs)
    ),
    deconvolution_grad(
        "_deconvolution_weight_grad",
        lambda dy, x, w, **attrs: windows.convolve_grads(x, dy, w, **attrs)[1],
    ),
    pooling(IMAGES, kernel=(2, 2), stride=(2, 2)),
    pooling(IMAGES, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pooling_convention="full"),
    pooling(IMAGES, kernel=(3, 2), pad=(1, 1), pool_type="avg"),
    pooling(IMAGES, kernel=(3, 3), pad=(1, 1), pool_type="avg", count_include_pad=False),
    pooling(
        IMAGES,
        kernel=(2, 3),
        stride=(2, 2),
        pool_type="avg",
        pooling_convention="full",
        unlike_mxnet="MXNet's float32 gradient is wrong where a window overhangs",
    ),
    pooling((2, 3, 4, 5, 4), kernel=(2, 3, 2), stride=(2, 1, 2), pool_type="sum"),
    *(pooling((2, 3, 9), kernel=(3,), stride=(2,), pool_type="lp", p_value=p) for p in (1, 2, 3)),
    pooling_grad(IMAGES, kernel=(3, 2), pad=(1, 1), pool_type="avg"),
    pick_by_maxima(IMAGES, kernel=(3, 2), stride=(2, 1), pad=(1, 1)),
    pooling((1, 83, 4, 6), kernel=(2, 2), stride=(2, 2)),
    pooling((1, 150, 12, 11), global_pool=True, pool_type="avg"),
    pooling(IMAGES, global_pool=True),
    pooling(IMAGES, global_pool=True, pool_type="avg", kernel=(2, 2)),
    pooling(
        IMAGES,
        kernel=(3, 3),
        stride=(2, 2),
        pooling_convention="same",
        unlike_mxnet="MXNet's same is for lines only",
    ),
]

CASES = [
    *fused_convolutions(),
    *WINDOWED,
    *map(channels_last, WINDOWED),
    batch_norm(IMAGES, train=False, fix_gamma=False),
    batch_norm(IMAGES, train=False, batch_stats_at_test=True, unlike_mxnet="Plait's own"),
    batch_norm(IMAGES, train=False, unlike_mxnet="MXNet's backward pass has a mode of its own"),
    batch_norm(IMAGES, train=True),
    batch_norm(IMAGES, train=True, fix_gamma=False, eps=1e-5, momentum=0.5),
    batch_norm(IMAGES, train=True, fix_gamma=False, use_global_stats=True),
    batch_norm(IMAGES, train=True, fix_gamma=False, axis=-1),
    batch_norm(IMAGES, train=True, fix_gamma=False, axis=0),
    batch_norm((9, 21), train=True, fix_gamma=False),
    batch_norm_form("_contrib_SyncBatchNorm", IMAGES, True, key="a", ndev=1, momentum=0.5),
    batch_norm_form("_contrib_BatchNormWithReLU", IMAGES, True),
    batch_norm_form("_contrib_BatchNormWithReLU", IMAGES, True, use_global_stats=True),
    fused_batch_norm(IMAGES, 1, act_type="relu"),
    fused_batch_norm(IMAGES, -1, act_type="relu", fix_gamma=True),
    fused_batch_norm((9, 24), -1, act_type="clip", a_min=-0.5, a_max=1),
    fused_batch_norm(IMAGES, -1, train=False, act_type="clip", a_min=0, a_max=2),
    fused_batch_norm(IMAGES, -1, adds_residual=True),
    fused_batch_norm(IMAGES, 1, adds_residual=True, act_type="relu"),
    fused_batch_norm((9, 24), -1, adds_residual=True, act_type="relu"),
    fully_connected((5, 7), 3),
    fully_connected(IMAGES, 19),
    fully_connected((2, 3, 4), 5, flatten=False),
    dataclasses.replace(fully_connected((10, 2101), 11), slack=8),
    fully_connected((1, 40), 9, no_bias=True),
    fused_fully_connected((5, 7), 3, act_type="relu"),
    fused_fully_connected((7, 301), 70, adds_residual=True, act_type="relu"),
    fused_fully_connected((130, 270), 9, adds_residual=True, act_type="clip", a_min=-9, a_max=5),
    fused_fully_connected((140, 110), 120, adds_residual=True, act_type="relu"),
    fused_fully_connected((3, 20), 1, no_bias=True, adds_residual=True),
    dot((5,), (5,), empty=[0, 1]),
    dot((4, 5), (5,), empty=[0]),
    dot((4, 5), (5, 3), empty=[0], forward_stype="default"),
    dot((5, 4), (5, 3), empty=[0, 1], transpose_a=True),
    dot((4, 5), (3, 5), empty=[1], transpose_b=True),
    dot((2, 3, 4), (4, 5, 2)),
    dot((4, 2, 3), (5, 2, 4), transpose_a=True, transpose_b=True),
    batch_dot((3, 4, 5), (3, 5, 2)),
    batch_dot((3, 5, 4), (3, 5, 2), transpose_a=True),
    batch_dot((2, 3, 4, 5), (2, 3, 6, 5), transpose_b=True),
    batch_dot((3, 5, 4), (3, 2, 5), transpose_a=True, transpose_b=True),
]


def vary(rng):
    def ints(low, high, count):
        return tuple(rng.integers(low, high, count).tolist())

    def flag():
        return bool(rng.integers(2))

    rank, groups = int(rng.integers(1, 4)), int(rng.integers(1, 3))
    data, filters = (2, groups * int(rng.integers(1, 4)), *ints(5, 9, rank)), 3 * groups
    kernel, stride = ints(2, 4, rank), ints(1, 3, rank)
    window = {"stride": stride, "pad": ints(0, 2, rank)}
    filtering = window | {"dilate": ints(1, 3, rank), "num_group": groups, "no_bias": flag()}
    yield convolution(data, filters, kernel, **filtering)
    adj = tuple(int(rng.integers(step)) for step in stride)
    if rank == 3:
        del filtering["dilate"]  # MXNet cannot.
    yield deconvolution(data, filters, kernel, adj=adj, **filtering)

    window["kernel"] = kernel
    yield pooling(data, pooling_convention=str(rng.choice(["valid", "full"])), kernel=kernel)
    yield pooling(data, **window)
    yield pooling(data, pool_type="avg", count_include_pad=flag(), **window)
    yield pooling(data, pool_type="sum", global_pool=flag(), **window)
    yield pooling(data, pool_type="lp", p_value=int(rng.integers(1, 4)), **window)
    yield fully_connected(data, filters, flatten=flag(), no_bias=flag())
    yield dropout(data, p=0.25, axes=ints(0, 3, 1))
    yield dropout(data, p=0, mode="always")

    # In inference, or with fixed statistics: MXNet moves them in the backward pass.
    eps, axis = float(rng.choice([1e-5, 0.5])), int(rng.integers(-1, 3))
    yield batch_norm(data, train=True, fix_gamma=False, use_global_stats=True, eps=eps, axis=axis)
    yield batch_norm_form("_contrib_SyncBatchNorm", data, False, key="a", eps=eps)
    yield batch_norm_form("_contrib_BatchNormWithReLU", (2, *ints(2, 6, 3)), False, eps=eps)
