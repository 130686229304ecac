"""Executors and modules with sparse arguments and gradients, and `prefetch`."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import plait as mx
from plait import nd, sym
from support.sparse import check, scattered

DEVICES = pytest.mark.parametrize(
    "ctx", [mx.cpu(), pytest.param(mx.gpu(), marks=pytest.mark.gpu)], ids=str
)


def embed(ids, table, **attrs):
    return sym.Embedding(ids, table, input_dim=30, output_dim=4, **attrs)


def stypes(arrays):
    return {name: x.stype for name, x in arrays.items() if x is not None and x.stype != "default"}


def test_simple_bind_chooses_the_storage():
    x, ids = sym.var("x", stype="csr"), sym.var("ids")
    a, b, c, d, e = map(sym.var, "abcde")
    parts = [sym.dot(x, a), embed(ids, b, sparse_grad=True), embed(ids, c), embed(ids, e)]
    net = sym.load_json(sym.Group([*parts, embed(ids, d, sparse_grad=True), d * 2]).tojson())
    executor = net.simple_bind(
        mx.cpu(), stype_dict={"e": "row_sparse"}, x=(2, 5), a=(5, 3), ids=(2,)
    )
    assert stypes(executor.arg_dict) == {"x": "csr", "e": "row_sparse"}
    assert stypes(executor.grad_dict) == dict.fromkeys("abe", "row_sparse")
    assert x.attr("__storage_type__") == "2"
    smaller = executor.reshape(x=(1, 5))
    assert (smaller.arg_dict["x"].stype, smaller.forward()[0].shape) == ("csr", (1, 3))


@DEVICES
@pytest.mark.parametrize(
    "setting", ["", "PLAIT_OPTIMIZE=0", "MXNET_BACKWARD_DO_MIRROR=1", "groups"]
)
@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_a_table_under_batches_of_any_density(ctx, setting, grad_req, rng, monkeypatch):
    if "=" in setting:
        monkeypatch.setenv(*setting.split("="))
    x, ids, table = sym.var("x", stype="csr"), sym.var("ids"), sym.var("table")
    with mx.AttrScope(ctx_group="far"):
        mixed = sym.sparse.dot(x, table)
    net = sym.tanh(mixed + embed(ids, table, sparse_grad=True)) + sym.sum(x, 1, True).tile((1, 4))
    groups = {"far": mx.cpu(1)} if setting == "groups" else None
    executor = net.simple_bind(ctx, grad_req, group2ctx=groups, x=(5, 30), ids=(5,))
    executor.arg_dict["table"][:] = w = rng.normal(size=(30, 4)) / 8
    total, rows = 0, []
    for density in (0.1, 0, 0.6, 0.05):
        x, ids = scattered(rng, 5, 30, density=density), rng.integers(0, 30, 5)
        dy = rng.normal(size=(5, 4))
        (y,) = executor.forward(True, x=scipy.sparse.csr_matrix(x), ids=ids)
        executor.backward(nd.array(dy, ctx))
        reads = x + np.eye(30)[ids]
        check(y, "default", np.tanh(reads @ w) + x.sum(1, keepdims=True))
        dz = dy * (1 - np.tanh(reads @ w) ** 2)
        if grad_req == "write":
            total, rows = 0, []
            check(executor.grad_dict["x"], "default", dz @ w.T + dy.sum(1, keepdims=True))
        total += reads.T @ dz
        rows += [*ids, *np.nonzero(x)[1]]
        check(executor.grad_dict["table"], "row_sparse", total, None if groups else rows)


@DEVICES
@pytest.mark.parametrize("whole", [0, 1, 2])
def test_a_row_sparse_gradient_of_any_graph(ctx, whole, rng):
    table, w, ids = sym.var("table"), scattered(rng, 30, 4), [3, 9, 3]
    heads = [embed(sym.var("ids"), table), *[table, sym.square(table)][:whole]]
    arguments = {"ids": nd.array(ids, ctx), "table": nd.sparse.row_sparse_array(w, ctx=ctx)}
    gradient = nd.sparse.zeros("row_sparse", (30, 4), ctx)
    executor = sym.Group(heads).bind(ctx, arguments, {"table": gradient})
    for _ in range(3):
        check(executor.forward(True)[0], "default", w[ids])
        executor.backward()
        expected = np.bincount(ids, minlength=30)[:, None] + (whole > 0) + (whole > 1) * 2 * w
        check(gradient, "row_sparse", expected, rows=range(30) if whole == 1 else None)
        arguments["table"] *= 2
        w = w * 2


def test_a_streaming_executor_keeps_its_sparse_arrays(rng):
    ids, table = sym.var("ids"), sym.var("table", stype="row_sparse")
    net = sym.sequence_context(embed(ids, table), sym.var("offsets"), length=2, start=-1)
    executor, store = net.simple_bind(mx.cpu(), ids=(1,), offsets=(2,)), mx.kv.create()
    w = rng.normal(size=(30, 4))
    store.init("table", nd.array(w))
    executor.reset_state()
    for chunk in ([4, 7, 1], [9, 2]):
        executor.prefetch({"ids": np.array(chunk), "offsets": np.array([0, len(chunk)])}, store)
        (y,) = executor.forward(True)
    executor.backward()
    check(y, "default", np.hstack([w[[1, 9]], w[[9, 2]]]))
    assert_array_equal(executor.grad_dict["table"].indices.asnumpy(), [2, 9])


def test_sparse_arrays_around_and_inside_a_step(rng):
    table = sym.var("table", stype="row_sparse")
    rows, offsets = sym.dot(sym.var("x", stype="csr"), table), sym.var("offsets")

    def step(row, ids, total):
        return (total + row + embed(ids, table),) * 2

    inputs = [(rows, offsets), (sym.var("ids"), offsets)]
    net = sym.recurrent_group(step, inputs, memories=mx.sequence.Memory(4))
    executor = net.simple_bind(mx.cpu(), x=(3, 30), ids=(3,), offsets=(2,))
    x, ids, w = scattered(rng, 3, 30, density=0.1), np.array([4, 9, 4]), rng.normal(size=(30, 4))
    (y,) = executor.forward(True, x=x, ids=ids, offsets=np.array([0, 3]), table=w)
    executor.backward()
    reads = (x + np.eye(30)[ids]).cumsum(0)
    check(y, "default", reads @ w)
    check(executor.grad_dict["table"], "row_sparse", reads.T @ np.ones((3, 4)))


def test_a_search_with_hooks_from_a_csr_input():
    chances = sym.dot(sym.var("x", stype="csr"), sym.eye(3))
    net = sym.generate(
        lambda tokens, p: (p, []),
        chances,
        bos_id=1,
        eos_id=0,
        max_length=2,
        restrict=lambda *_: [[1]],
    )
    ids, _, _ = net.eval(x=nd.sparse.csr_matrix([[0, 0.25, 0.75]]))
    assert_array_equal(ids.asnumpy(), [1, 1])


def test_a_monitor_sees_a_csr_argument(rng):
    x, seen = scattered(rng, 2, 3), {}
    net = sym.dot(sym.var("x", stype="csr"), sym.ones((3, 1)), name="dot")
    executor = net.simple_bind(mx.cpu(), "null", x=(2, 3))
    executor.set_monitor_callback(lambda name, array: seen.update({name: array.asnumpy()}), True)
    executor.forward(x=x)
    assert_array_equal(seen["x"], x)
    assert_array_equal(seen["dot_output"], x.sum(1, keepdims=True))


def test_a_pass_takes_no_memory_that_grows_with_the_table():
    size = 200_000
    x, label = sym.var("x", stype="csr"), sym.var("label", stype="csr")
    hidden = sym.dot(x, sym.var("table", shape=(size, 8)))
    weight = sym.var("weight", stype="row_sparse")
    net = sym.nce_loss(hidden, label, weight, num_classes=size, no_bias=True)[0]
    nd.waitall()
    before = mx.storage.memory_stats().live
    mx.storage.reset_peak()
    requests = {"table": "write", "weight": "write"}
    executor = net.simple_bind(mx.cpu(), requests, x=(9, size), label=(9, size))
    batch = scipy.sparse.eye(9, size, 1000, dtype="float32")
    executor.forward(True, x=batch, label=batch)
    executor.backward()
    nd.waitall()
    assert mx.storage.memory_stats().peak - before < 2 * size * 8 * 4 + 500_000
    assert_array_equal(executor.grad_dict["table"].indices.asnumpy(), np.arange(1000, 1009))


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_a_module_learns_from_csr_batches(stype, rng, tmp_path):
    x, truth = scattered(rng, 200, 12), rng.normal(size=(12, 1))
    scores = sym.dot(sym.var("data", stype="csr"), sym.var("weight", shape=(12, 1), stype=stype))
    module = mx.mod.Module(sym.LinearRegressionOutput(scores, name="softmax"))
    batches = mx.io.NDArrayIter(nd.sparse.csr_matrix(x), x @ truth, 20)
    settings = {"optimizer": "adagrad", "optimizer_params": {"learning_rate": 1}}
    module.fit(batches, eval_metric="mse", num_epoch=15, kvstore=mx.kv.create(), **settings)
    module.save_checkpoint(tmp_path / "model", 0)
    learnt = nd.load(tmp_path / "model-0000.params")["arg:weight"]
    assert learnt.stype == stype
    assert_allclose(learnt.asnumpy(), truth, atol=0.01)
    loaded = mx.mod.Module.load(tmp_path / "model", 0, label_names=None)
    loaded.bind(batches.provide_data, for_training=False)
    assert_allclose(loaded.predict(nd.sparse.csr_matrix(x[:7])).asnumpy(), x[:7] @ truth, atol=0.1)


def model(stype):
    """Its outputs are a loss and the classes that were drawn."""
    table, weight, bias = (sym.var(name, stype=stype) for name in ("table", "weight", "bias"))
    hidden = embed(sym.var("ids"), table) + sym.dot(sym.var("x", stype=stype and "csr"), table)
    label, noise = sym.var("label"), tuple(range(1, 31))
    return sym.nce_loss(hidden, label, weight, bias, None, 30, 2, noise_dist=noise)


@DEVICES
@pytest.mark.parametrize("several", [False, True])
def test_prefetch_pulls_just_the_rows_that_are_used(ctx, several, rng):
    shapes = {"table": (30, 4), "weight": (30, 4), "bias": (30,)}
    values = {name: nd.array(rng.normal(size=shape)) for name, shape in shapes.items()}
    store = mx.kv.create()
    store.init(list(values), [value.tostype("row_sparse") for value in values.values()])
    sizes = {"ids": (3,), "x": (3, 30), "label": (3, 30) if several else (3,)}
    requests = dict.fromkeys(values, "write")
    label = {"label": "csr" if several else "default"}
    sparse = model("row_sparse").simple_bind(ctx, requests, stype_dict=label, **sizes)
    dense = model(None).simple_bind(ctx, requests, stype_dict=label, **sizes)
    dense.copy_params_from(values)

    for seed, density in enumerate([0.05, 0.2, 0]):
        x, marks = (scattered(rng, 3, 30, density=density) for _ in range(2))
        batch = {"ids": rng.integers(-5, 40, 3), "x": x}
        batch["label"] = marks if several else rng.integers(0, 30, 3)
        mx.random.seed(seed)
        assert dense.prefetch(batch, store) == {}
        expected_loss, drawn = (y.asnumpy() for y in dense.forward(True))
        dense.backward()

        mx.random.seed(seed)
        pulled = sparse.prefetch(batch, store)
        check(sparse.forward(True)[0], "default", expected_loss)
        assert_array_equal(sparse.outputs[1].asnumpy(), drawn, strict=True)
        sparse.backward()
        classes = [*drawn.flat, *(np.nonzero(marks)[1] if several else batch["label"])]
        used = {"table": [*batch["ids"].clip(0, 29), *np.nonzero(x)[1]]}
        for name, rows in (used | {"weight": classes, "bias": classes}).items():
            assert_array_equal(pulled[name].asnumpy(), np.unique(rows))
            held = (values[name].asnumpy().T * np.isin(np.arange(30), rows)).T
            check(sparse.arg_dict[name], "row_sparse", held, rows)
            check(sparse.grad_dict[name], "row_sparse", dense.grad_dict[name].asnumpy(), rows)
    assert (sparse.forward()[1].asnumpy() != drawn).any()


READERS = {
    "selective": (
        lambda i, w: sym.selective_fully_connected(sym.ones((2, 4)), i, w, no_bias=True),
        [[5, -1], [2, 5]],
        [2, 5],
    ),
    # Classes 0 and 30 are the nodes 31 and 61.
    "tree": (
        lambda i, w: sym.hierarchical_sigmoid_loss(sym.ones((2, 4)), i, w, None, 31, True),
        [0, 30],
        [0, 2, 6, 14, 29],
    ),
    "computed ids": (lambda i, w: embed(i + 1, w), [4], range(30)),
    "read whole": (lambda i, w: sym.Group([embed(i, w), w * 2]), [4], range(30)),
}


@pytest.mark.parametrize("reader", READERS)
def test_what_other_readers_prefetch(reader):
    read, ids, rows = READERS[reader]
    store, net = mx.kv.create(), read(sym.var("i"), sym.var("w", shape=(30, 4), stype="row_sparse"))
    store.init("w", nd.ones((30, 4)))
    executor = net.simple_bind(mx.cpu(), i=np.shape(ids))
    assert_array_equal(executor.prefetch({"i": np.array(ids)}, store)["w"].asnumpy(), rows)
