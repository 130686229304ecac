"""`mixed` against NumPy, on symbols and on arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import correlate
from scipy.special import expit, softmax

import plait as mx
from plait import nd, sym, terms

IDS, OFFSETS = np.array([2, 0, 2, 6, 1]), np.array([0, 3, 3, 5])
SIZE = 4


def windows(x, padding):
    """Each step after the one before it."""
    before = np.roll(x, 1, axis=0)
    before[OFFSETS[:-1]] = padding
    return np.hstack([before, x])


def convolved(images, filters):
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    pairs = zip(padded, filters, strict=True)
    return np.array([[correlate(x, f, "valid")[0] for f in own] for x, own in pairs])


IMAGES = (2, SIZE, 3, 3)
WHOLE = {"ids": IDS, "offsets": OFFSETS}
# The term, its formula, the shapes of its real inputs, and that of its parameter `w`.
TERMS = {
    "full_matrix": (terms.full_matrix, np.dot, [(5, 3)], (3, SIZE)),
    "transposed": (terms.transposed_full_matrix, lambda x, w: x @ w.T, [(5, 3)], (SIZE, 3)),
    "table": (
        lambda ids, w: terms.table(ids, 7, w, dtype="float64"),
        lambda ids, w: w[ids],
        ["ids"],
        (7, SIZE),
    ),
    "dot_mul": (terms.dot_mul, np.multiply, [(5, SIZE)], (1, SIZE)),
    "identity": (terms.identity, lambda x: x, [(5, SIZE)], None),
    "bare images": (lambda x: x, lambda x: x, [(2, SIZE, SIZE, SIZE)], None),
    "offset": (lambda x: terms.identity_offset(x, 2), lambda x: x[:, 2:6], [(5, 7)], None),
    "context": (
        lambda x, offsets, w: terms.context(x, offsets, 2, trainable_padding=True, padding=w),
        lambda x, offsets, w: windows(x, w),
        [(5, 2), "offsets"],
        (1, 2),
    ),
    "context of zeros": (
        lambda x, offsets: terms.context(x, offsets, 2, -1),
        lambda x, offsets: windows(x, 0),
        [(5, 2), "offsets"],
        None,
    ),
    "convolution": (
        lambda x, w: terms.convolution(x, (3, 3), w, pad=(1, 1)),
        lambda x, w: convolved(x, [w, w]),
        [(2, 3, 3, 3)],
        (SIZE, 3, 3, 3),
    ),
    "pooling": (
        lambda x: terms.pooling(x, (2, 2), stride=(2, 2)),
        lambda x: np.maximum.reduceat(np.maximum.reduceat(x, [0, 2], 2), [0, 2], 3),
        [IMAGES],
        None,
    ),
    "dot_mul_operator": (
        lambda a, b: terms.dot_mul_operator(a, b, scale=3),
        lambda a, b: 3 * a * b,
        [(5, SIZE)] * 2,
        None,
    ),
    "batch_convolution": (
        lambda x, f: terms.batch_convolution(x, f, pad=(1, 1)),
        convolved,
        [(2, 2, 3, 3), (2, SIZE, 2, 3, 3)],
        None,
    ),
}


def on_symbols(term, inputs, parameters, head):
    """The layer makes its parameters, and deduces their shapes."""
    variables = [sym.var(f"x{i}", shape=x.shape, dtype="float64") for i, x in enumerate(inputs)]
    net = sym.mixed([term(*variables, *[None] * (len(parameters) - 1))], SIZE, True, "tanh")
    executor = net.simple_bind(mx.cpu())
    for array, value in zip(executor.arg_arrays, inputs + parameters, strict=True):
        assert array.shape == value.shape
        array[:] = value
    (y,) = executor.forward(is_train=True)
    executor.backward(head)
    return y, executor.grad_arrays


def on_arrays(term, inputs, parameters, head):
    *arrays, bias = everything = [nd.array(x, dtype="float64") for x in inputs + parameters]
    for array in everything:
        array.attach_grad()
    with mx.autograd.record():
        y = nd.mixed([term(*arrays)], SIZE, bias, "tanh")
    y.backward(head)
    return y, [array.grad for array in everything]


@pytest.mark.parametrize("run", [on_symbols, on_arrays])
@pytest.mark.parametrize("term, formula, shapes, own", TERMS.values(), ids=TERMS)
def test_each_term_and_its_gradients(term, formula, shapes, own, run, rng):
    inputs = [WHOLE[s] if s in WHOLE else rng.normal(size=s) for s in shapes]
    parameters = [rng.normal(size=s) / 3 for s in (own, SIZE) if s]

    def layer(*values):
        total = formula(*values[:-1])
        return np.tanh(total + values[-1].reshape(SIZE, *[1] * (total.ndim - 2)))

    values = inputs + parameters
    head = rng.normal(size=layer(*values).shape)
    y, gradients = run(term, inputs, parameters, nd.array(head, dtype="float64"))
    assert_allclose(y.asnumpy(), layer(*values), atol=1e-12)
    for i, value in enumerate(values):
        if value.dtype == np.float64:
            way = rng.normal(size=value.shape)
            up, down = (
                layer(*values[:i], value + h * way, *values[i + 1 :]) for h in (1e-6, -1e-6)
            )
            slope = np.sum((up - down) * head) / 2e-6
            assert_allclose(np.sum(gradients[i].asnumpy() * way), slope, atol=1e-6)


def test_terms_add_up_and_so_do_the_gradients_of_what_they_share(rng):
    x = sym.var("x")
    both = [terms.full_matrix(x, "w"), terms.transposed_full_matrix(x, "w"), x, terms.dot_mul(x)]
    net = sym.mixed(both, 3, name="layer")
    assert net.list_arguments() == ["x", "w", "layer_3_weight"]
    assert net.list_outputs() == ["layer_output"]
    x, w, scale = rng.normal(size=(5, 3)), rng.normal(size=(3, 3)), rng.normal(size=(1, 3))
    executor = net.simple_bind(mx.cpu(), x=x.shape)
    (y,) = executor.forward(is_train=True, x=x, w=w, layer_3_weight=scale)
    executor.backward()
    ones = np.ones((5, 3))
    assert_allclose(y.asnumpy(), x @ (w + w.T) + x + x * scale, atol=1e-5)
    assert_allclose(executor.grad_dict["x"].asnumpy(), ones @ (w + w.T) + 1 + scale, atol=1e-5)
    assert_allclose(executor.grad_dict["w"].asnumpy(), x.T @ ones + ones.T @ x, atol=1e-5)


def test_a_name_finds_a_variable_upstream_or_in_a_layer_alongside():
    words = sym.Embedding(sym.var("ids"), input_dim=9, output_dim=3, name="words")
    tied = sym.mixed([terms.transposed_full_matrix(words, "words_weight")], 9)
    assert tied.list_arguments() == ["ids", "words_weight"]
    for size in 2, 5:  # A later network may use the name for another shape.
        towers = [sym.mixed([terms.full_matrix(sym.var(x), "w")], size, "b") for x in "lr"]
        net = towers[0] * towers[1]
        assert net.list_arguments() == ["l", "w", "b", "r"]
        assert net.infer_shape(l=(1, 3), r=(1, 3))[0][1:3] == [(3, size), (size,)]


ACTIVATIONS = {
    "linear": lambda x: x,
    "sigmoid": expit,
    "relu": lambda x: np.maximum(x, 0),
    "softmax": lambda x: softmax(x, axis=1),
    "abs": np.abs,
    "square": np.square,
    "exp": np.exp,
    "log": np.log,
    "softrelu": lambda x: np.logaddexp(0, x),
    "brelu": lambda x: np.clip(x, 0, 24),
    "stanh": lambda x: 1.7159 * np.tanh(2 * x / 3),
    sym.sin: np.sin,
}


@pytest.mark.parametrize("act, formula", ACTIVATIONS.items())
def test_activations(act, formula):
    x = np.array([[0.5 if act == "log" else -2, 1, 30]])
    (y,) = sym.mixed([sym.var("x")], 3, act=act).eval(x=nd.array(x))
    assert_allclose(y.asnumpy(), formula(x), rtol=1e-5, atol=1e-7)


def test_a_module_initializes_every_parameter_and_a_context_streams(rng):
    x, offsets = sym.var("data"), sym.var("offsets")
    parts = [terms.context(x, offsets, 2, trainable_padding=True), terms.full_matrix(x)]
    module = mx.mod.Module(sym.mixed(parts, SIZE, True), ["data", "offsets"], None)
    module.bind([("data", (3, 2)), ("offsets", (2,))])
    module.init_params(mx.init.Xavier())
    data = nd.array(rng.normal(size=(3, 2)))

    def run(rows):
        module.forward(mx.io.DataBatch([rows, nd.array([0, len(rows)])]))
        return module.get_outputs()[0].asnumpy()

    whole = run(data)
    module.reset_state()
    assert_allclose(np.vstack([run(data[:1]), run(data[1:])]), whole, atol=1e-6)


X, A = sym.var("x", shape=(2, 3)), nd.ones((2, 3))


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda: sym.mixed([], 3), ValueError, "at least one term"),
        (lambda: sym.mixed(X, 3), TypeError, "must be a list"),
        (lambda: sym.mixed([X], 3, act="swish"), ValueError, "got 'swish'"),
        (lambda: sym.mixed([X, A], 3), TypeError, "term 1 must be of type Symbol"),
        (lambda: sym.mixed([terms.dot_mul(X, A)], 3), TypeError, "a Symbol or a name"),
        (lambda: sym.mixed([terms.dot_mul_operator(X, "w")], 3), TypeError, "got str"),
        (lambda: terms.dot_mul_operator(X, X, weight="w"), TypeError, "'weight'"),
        (lambda: terms.identity_offset(X, -1), ValueError, "negative"),
        (lambda: sym.mixed([X], 6, name="m").infer_shape(), mx.MXNetError, "node 'm'"),
        (
            lambda: sym.mixed([terms.identity_offset(X, 2)], 2, name="m").infer_shape(),
            mx.MXNetError,
            "node 'm'",
        ),
        (lambda: nd.mixed([A, A[:, :2]], 3), mx.MXNetError, r"term 1 has shape \(2, 2\)"),
        (lambda: nd.mixed([A], 3, nd.ones(1)), mx.MXNetError, r"bias has shape \(1,\)"),
        (lambda: nd.mixed([terms.full_matrix(A)], 3), TypeError, "NDArray for the parameter"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_sparse_inputs_and_gradients_pass_through(rng):
    parts = [
        terms.full_matrix(sym.var("bag", stype="csr"), "w"),
        terms.table(sym.var("ids"), 9, "table", sparse_grad=True),
    ]
    net = sym.mixed(parts, SIZE)
    executor = net.simple_bind(mx.cpu(), {"table": "write"}, bag=(5, 6), ids=(5,))
    bag, w, table = np.eye(5, 6, 1), rng.normal(size=(6, SIZE)), rng.normal(size=(9, SIZE))
    (y,) = executor.forward(True, bag=nd.array(bag).tostype("csr"), ids=IDS, w=w, table=table)
    executor.backward()
    assert_allclose(y.asnumpy(), bag @ w + table[IDS], atol=1e-6)
    assert executor.grad_dict["table"].indices.asnumpy().tolist() == sorted(set(IDS))


def test_a_layer_may_be_the_step_of_a_group_on_batches_of_any_length(rng):
    def step(x, h):
        h = sym.mixed([terms.full_matrix(x, "u"), terms.full_matrix(h, "w")], SIZE, "b", "tanh")
        return h, h

    packed = sym.var("data"), sym.var("offsets")
    net = sym.recurrent_group(step, packed, memories=mx.sequence.Memory(SIZE))
    executor = net.simple_bind(mx.cpu(), data=(1, 3), offsets=(2,))
    u, w, b = (rng.normal(size=executor.arg_dict[name].shape) for name in "uwb")
    for lengths in [2, 0, 3], [7]:
        data, offsets = rng.normal(size=(sum(lengths), 3)), np.cumsum([0, *lengths])
        expected, h = [], None
        for row, x in enumerate(data):
            h = np.tanh(x @ u + b + (0 if row in offsets else h @ w))
            expected.append(h)
        (y,) = executor.forward(True, data=data, offsets=offsets, u=u, w=w, b=b)
        assert_allclose(y.asnumpy(), expected, atol=1e-5)


def test_the_rows_may_depend_on_values(rng):
    cuts = {"offsets": OFFSETS, "begin": np.array([1, 0, 0]), "length": np.array([2, 0, 1])}
    kept, _ = sym.sequence_slice(sym.var("x"), *map(sym.var, cuts))
    net = sym.mixed([terms.full_matrix(kept, "w")], SIZE, "b")
    net = sym.mixed([terms.full_matrix(net, "v")], 2)
    executor = net.simple_bind(mx.cpu(), x=(5, 3), **{n: x.shape for n, x in cuts.items()})
    x, w, b, v = (rng.normal(size=executor.arg_dict[name].shape) for name in "xwbv")
    (y,) = executor.forward(x=x, w=w, b=b, v=v, **cuts)
    assert_allclose(y.asnumpy(), (x[1:4] @ w + b) @ v, atol=1e-5)
