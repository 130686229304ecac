"""The operators that are timed: those that models and the code around them call most."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

Shape = tuple[int, ...]


class Sizes(NamedTuple):
    """The extents that an operator's inputs are made of."""

    side: int  # Of a matrix.
    inner: int  # Of a matrix that is multiplied.
    images: Shape


SIZES = {
    "small": Sizes(32, 32, (1, 8, 12, 12)),
    "large": Sizes(2048, 1024, (16, 64, 56, 56)),
    "streaming": Sizes(4096, 0, ()),  # Beyond the caches, for the comparison with a copy.
}


class Operator(NamedTuple):
    """One call, as an expression of each library over the inputs.

    Attributes:
        shapes: Gives each input's shape. All are float32 from -2 to 2, but `p` is positive,
            `mask` is true or false, and `rows` holds positions on the first axis of `a`.
        is_random: The results need only have the same distribution.
    """

    plait: str
    torch: str
    shapes: Callable[[Sizes], Mapping[str, Shape]]
    is_random: bool = False


def _matrices(*names: str) -> Callable[[Sizes], Mapping[str, Shape]]:
    return lambda sizes: dict.fromkeys(names, (sizes.side, sizes.side))


def _with_vectors(*names: str) -> Callable[[Sizes], Mapping[str, Shape]]:
    return lambda sizes: _A(sizes) | dict.fromkeys(names, (sizes.side,))


def _factors(sizes: Sizes) -> Mapping[str, Shape]:
    square = (sizes.inner, sizes.inner)
    return {"a": square, "b": square, "v": square[:1]}


def _batches(sizes: Sizes) -> Mapping[str, Shape]:
    """As the heads of an attention layer."""
    count, side = max(sizes.inner // 16, 4), max(sizes.inner // 8, 16)
    return dict.fromkeys("ab", (count, side, side))


def _images(sizes: Sizes) -> Mapping[str, Shape]:
    channels = sizes.images[1]
    return {"x": sizes.images, "w": (channels, channels, 3, 3)} | dict.fromkeys("uvmp", (channels,))


_A, _AB, _P = _matrices("a"), _matrices("a", "b"), _matrices("p")

OPERATORS = {
    "add": Operator("a + b", "a + b", _AB),
    "add-in-place": Operator("iadd(a, b)", "iadd(a, b)", _AB),
    "add-broadcast": Operator("a + v", "a + v", _with_vectors("v")),
    "multiply-scalar": Operator("a * 0.5", "a * 0.5", _A),
    "divide": Operator("a / p", "a / p", _matrices("a", "p")),
    "greater": Operator("a > b", "a > b", _AB),
    "exp": Operator("nd.exp(a)", "torch.exp(a)", _A),
    "log": Operator("nd.log(p)", "torch.log(p)", _P),
    "sqrt": Operator("nd.sqrt(p)", "torch.sqrt(p)", _P),
    "relu": Operator("nd.relu(a)", "torch.relu(a)", _A),
    "sigmoid": Operator("nd.sigmoid(a)", "torch.sigmoid(a)", _A),
    "tanh": Operator("nd.tanh(a)", "torch.tanh(a)", _A),
    "gelu": Operator("nd.LeakyReLU(a, act_type='gelu')", "F.gelu(a)", _A),
    "clip": Operator("nd.clip(a, -1, 1)", "torch.clamp(a, -1, 1)", _A),
    "where": Operator(
        "nd.where(mask, a, b)", "torch.where(mask, a, b)", _matrices("mask", "a", "b")
    ),
    "cast": Operator("a.astype('float16')", "a.half()", _A),
    "sum": Operator("p.sum()", "p.sum()", _P),
    "mean-rows": Operator("a.mean(axis=1)", "a.mean(1)", _A),
    "max-columns": Operator("a.max(axis=0)", "a.amax(0)", _A),
    "argmax": Operator("a.argmax(axis=1)", "a.argmax(1)", _A),
    "topk": Operator("nd.topk(a, k=5, ret_typ='value')", "torch.topk(a, 5)[0]", _A),
    "softmax": Operator("nd.softmax(a)", "torch.softmax(a, 1)", _A),
    "transpose": Operator("a.transpose()", "a.t().contiguous()", _A),
    "concat": Operator("nd.concat(a, b, dim=1)", "torch.cat((a, b), 1)", _AB),
    "slice": Operator("a[:, 4:-4]", "a[:, 4:-4].contiguous()", _A),
    "take": Operator("nd.take(a, rows)", "torch.index_select(a, 0, rows)", _with_vectors("rows")),
    "dot": Operator("nd.dot(a, b)", "torch.mm(a, b)", _factors),
    "batch-dot": Operator("nd.batch_dot(a, b)", "torch.bmm(a, b)", _batches),
    "fully-connected": Operator(
        "nd.FullyConnected(a, b, v, num_hidden=inner)", "F.linear(a, b, v)", _factors
    ),
    "convolution": Operator(
        "nd.Convolution(x, w, v, kernel=(3, 3), pad=(1, 1), num_filter=images[1])",
        "F.conv2d(x, w, v, padding=1)",
        _images,
    ),
    "max-pool": Operator(
        "nd.Pooling(x, kernel=(2, 2), stride=(2, 2))", "F.max_pool2d(x, 2)", _images
    ),
    "batch-norm": Operator(
        "nd.BatchNorm(x, u, v, m, p, eps=1e-5, fix_gamma=False)",
        "torch.batch_norm(x, u, v, m, p, False, 0.1, 1e-5, False)",
        _images,
    ),
    "layer-norm": Operator(
        "nd.LayerNorm(a, u, v)", "torch.layer_norm(a, (side,), u, v)", _with_vectors("u", "v")
    ),
    "dropout": Operator(
        "nd.Dropout(p, p=0.5, mode='always')", "torch.dropout(p, 0.5, True)", _P, is_random=True
    ),
}

#: Element-wise operators, and how many arrays each reads and writes.
STREAMS = {"add": 3, "multiply-scalar": 2, "relu": 2, "sqrt": 2, "exp": 2}
