"""Row-sparse gradients under autograd, sparse labels, and lazy updates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import plait as mx
from plait import autograd, nd
from support.peers import run_in_peer
from support.sparse import check, scattered

IDS = np.array([[7, 2, 7], [0, 2, 99]])


def embed(ids, table):
    return nd.Embedding(nd.array(ids), table, *table.shape, sparse_grad=True)


def summed(length, ids, rows):
    table = np.zeros((length, rows.shape[-1]))
    np.add.at(table, np.clip(ids, 0, length - 1), rows)
    return table


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_a_table_that_is_read_three_times(stype, grad_req, rng):
    table = nd.array(scattered(rng, 12, 4)).tostype(stype)
    table.attach_grad(grad_req, "row_sparse")
    gradient, total, rows = table.grad, 0, []
    for ids in (IDS, IDS[:1] + 1):
        x, dy = scattered(rng, 3, 12, density=0.1), rng.normal(size=(*ids.shape, 4))
        with autograd.record():
            y = embed(ids, table) + 2 * nd.take(table, nd.array([5]))
            y = y + nd.dot(nd.sparse.csr_matrix(x), table)
        y.backward(nd.array(dy))
        if grad_req == "write":
            total, rows = 0, []
        total += summed(12, ids, dy) + summed(12, 5, 2 * dy.sum((0, 1))) + x.T @ dy.sum(0)
        rows += [*ids.clip(0, 11).flat, 5, *np.nonzero(x)[1]]
        assert table.grad is gradient
        check(gradient, "row_sparse", total, rows)


def test_a_table_that_is_also_read_whole(rng):
    values = scattered(rng, 12, 4)
    table = nd.array(values)
    table.attach_grad(stype="row_sparse")
    with autograd.record():
        loss = embed(IDS, table).sum() + (table * table).sum()
    expected = summed(12, IDS, np.ones((2, 3, 4))) + 2 * values
    check(autograd.grad(loss, [table], retain_graph=True)[0], "default", expected)
    check(table.grad, "row_sparse", 0 * values, rows=[])
    loss.backward()
    check(table.grad, "row_sparse", expected)


@pytest.mark.parametrize("read", [lambda w: embed([], w), lambda w: nd.BlockGrad(w) * 2])
def test_a_pass_that_reads_no_row_leaves_none(read):
    table = nd.ones((12, 4))
    autograd.mark_variables(table, table.tostype("row_sparse"))
    with autograd.record():
        y = read(table)
    y.backward()
    check(table.grad, "row_sparse", np.zeros((12, 4)), rows=[])


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_gradients_pass_through_sparse_values(stype, rng):
    values, w = scattered(rng, 7, 5), rng.normal(size=(5, 2))
    dense, sparse = nd.array(values), nd.array(values).tostype(stype)
    for x in (dense, sparse):
        x.attach_grad()
        with autograd.record():
            y = nd.dot((x * 3).tostype(stype).astype("float64"), nd.array(w, dtype="float64"))
            with pytest.raises(mx.MXNetError, match="cannot be overwritten"):
                x[:] = 0
        y.backward()
        check(x.grad, x.stype, np.tile(3 * w.sum(1), (7, 1)))


def class_losses(x, weight, bias, classes):
    """For each loss, a function that records it."""
    label, columns = nd.array([3, classes - 1, 3]), nd.array([[1, -1], [8, 1], [0, 2]])
    inner = weight.shape[0] + 1
    return {
        "nce": lambda: nd.nce_loss(x, label, weight, bias, num_classes=classes)[0],
        "selective": lambda: nd.selective_fully_connected(x, columns, weight, bias),
        "tree": lambda: nd.hierarchical_sigmoid_loss(x, label, weight, bias, num_classes=inner),
    }


@pytest.mark.parametrize("name", ["nce", "selective", "tree"])
def test_the_layers_for_many_classes(name, rng):
    x, weight, bias = (nd.array(rng.normal(size=shape)) for shape in [(3, 4), (500, 4), 500])
    gradients = {}
    for stype in ("default", "row_sparse"):
        mx.random.seed(0)
        weight.attach_grad(stype=stype)
        bias.attach_grad(stype=stype)
        with autograd.record():
            loss = class_losses(x, weight, bias, 500)[name]()
        loss.backward()
        gradients[stype] = weight.grad, bias.grad
    rows = np.flatnonzero(gradients["default"][1].asnumpy())
    assert 3 < len(rows) < 40
    for dense, sparse in zip(*gradients.values(), strict=True):
        check(sparse, "row_sparse", dense.asnumpy(), rows)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_a_step_takes_no_memory_that_grows_with_the_table(stype):
    table = nd.zeros((200_000, 16), stype=stype)
    table.attach_grad(stype="row_sparse")
    update = mx.optimizer.get_updater(mx.optimizer.Adam())
    for _ in range(2):
        nd.waitall()
        mx.storage.reset_peak()
        with autograd.record():
            y = embed(IDS, table)
        y.backward()
        update(0, table.grad, table)
        table -= 0.5 * table.grad
        nd.waitall()
    memory = mx.storage.memory_stats()
    assert memory.peak - memory.live < 100_000
    assert_array_equal(np.flatnonzero(table.asnumpy().any(1)), np.unique(IDS))


def test_a_row_sparse_weight_is_spread_out_just_once():
    table = nd.sparse.row_sparse_array(([[1, 2]], [7]), (200_000, 2))
    for _ in range(2):
        nd.waitall()
        mx.storage.reset_peak()
        check(embed([7, 8], table), "default", [[1, 2], [0, 0]])
    memory = mx.storage.memory_stats()
    assert memory.peak - memory.live < 100_000


def test_csr_labels(rng):
    p = rng.uniform(0.1, 0.9, (3, 4))
    label = nd.sparse.csr_matrix(([0.25, 0, 1], [1, 3, 0], [0, 2, 2, 3]), (3, 4))
    t, stored = label.asnumpy(), np.float32([[0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]])
    check(nd.squared_error_loss(nd.array(p), label), "default", ((p - t) ** 2).sum(1))
    for hard, target in ((False, t), (True, stored)):
        expected = -(target * np.log(p) + (1 - target) * np.log(1 - p)).sum(1)
        loss = nd.binary_cross_entropy_loss(nd.array(p), label, hard_labels=hard)
        check(loss, "default", expected)

    x, w = nd.array(rng.normal(size=(3, 2))), rng.normal(size=(4, 2))
    x.attach_grad()
    with autograd.record():
        loss, drawn = nd.nce_loss(x, label, nd.array(w), num_classes=4, no_bias=True)
    loss.backward()
    o, q = expit(x.asnumpy() @ w.T), 10 / 4
    draws = (drawn.asnumpy()[:, :, None] == np.arange(4)).sum(1)
    check(loss, "default", -(stored * np.log(o / (o + q)) + draws * np.log(q / (o + q))).sum(1))
    check(x.grad, "default", ((draws * o - stored * q) / (o + q) * (1 - o)) @ w)
    with pytest.raises(mx.MXNetError, match=r"nce_loss.*label.*\(3, 5\)"):
        nd.nce_loss(x, label, nd.ones((5, 2)), num_classes=5, no_bias=True)


def momentum(w, g, state, t):
    state[0] = 0.5 * state[0] - 0.1 * (g + 0.25 * w)
    return w + state[0]


def adam(w, g, state, t):
    g = g + 0.25 * w
    state[:] = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
    return w - 0.1 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * state[0] / (np.sqrt(state[1]) + 1e-8)


def adagrad(w, g, state, t):
    state[0] += g * g
    return w - 0.1 * g / np.sqrt(state[0] + 1e-7)


OPTIMIZERS = [
    ("sgd", {"wd": 0.25}, lambda w, g, state, t: w - 0.1 * (g + 0.25 * w)),
    ("sgd", {"wd": 0.25, "momentum": 0.5}, momentum),
    ("sgd", {"wd": 0.25, "momentum": 0.5, "lazy_update": False}, momentum),
    ("adam", {"wd": 0.25}, adam),
    ("adam", {"wd": 0.25, "lazy_update": False}, adam),
    ("adagrad", {}, adagrad),
]
STEPS = [[1, 4], [0, 1], [], [4, 5]]


def train(name, settings, weight, gradients):
    update = mx.optimizer.get_updater(mx.optimizer.create(name, learning_rate=0.1, **settings))
    for rows, gradient in zip(STEPS, gradients, strict=True):
        update(
            0,
            nd.sparse.row_sparse_array((gradient[rows], rows), (7, 3), dtype=weight.dtype),
            weight,
        )
    return weight


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("name, settings, rule", OPTIMIZERS)
def test_a_lazy_update_touches_only_the_gradients_rows(name, settings, rule, stype, rng):
    w, gradients, state = scattered(rng, 7, 3), rng.normal(size=(4, 7, 3)), np.zeros((7, 2, 3))
    weight = train(name, settings, nd.array(w).tostype(stype), gradients)
    for t, (rows, gradient) in enumerate(zip(STEPS, gradients, strict=True), 1):
        for row in rows if settings.get("lazy_update", True) else range(7):
            w[row] = rule(w[row], gradient[row] * (row in rows), state[row], t)
    assert weight.stype == stype
    assert_allclose(weight.asnumpy(), w, atol=1e-5)


def test_a_lazy_update_in_mixed_precision(rng):
    w, gradients = scattered(rng, 7, 3), rng.integers(-8, 8, (4, 7, 3)) / 4
    settings = {"wd": 0.25, "momentum": 0.5, "multi_precision": True}
    narrow, wide = (train("sgd", settings, nd.array(w, dtype=t), gradients) for t in ("f2", "f4"))
    assert_array_equal(narrow.asnumpy(), wide.asnumpy().astype("f2"))


def test_an_update_with_no_out_changes_only_its_sparse_state():
    weight, state = nd.ones((3, 2)), nd.sparse.zeros("row_sparse", (3, 2))
    gradient = nd.sparse.row_sparse_array(([[2, 4]], [1]), (3, 2))
    result = nd.sparse.sgd_mom_update(weight, gradient, state, lr=0.5, wd=2)
    check(result, "default", [[1, 1], [-1, -2], [1, 1]])
    check(weight, "default", np.ones((3, 2)))
    check(state, "row_sparse", [[0, 0], [-2, -3], [0, 0]], rows=[1])


def test_a_failed_gradient_leaves_the_weight_valid():
    table = nd.ones((12, 4))
    table.attach_grad(stype="row_sparse")
    with autograd.record():
        y = embed([1, 2], table)
    y.backward(nd.take(nd.ones((4096, 4)), nd.array([0, 9999]), mode="raise"))
    mx.optimizer.get_updater(mx.optimizer.Adam())(0, table.grad, table)
    with pytest.raises(mx.MXNetError, match="9999"):
        nd.waitall()
    check(table, "default", np.ones((12, 4)))


@pytest.mark.peers
def test_lazy_updates_match_mxnet(rng):
    w, gradients = rng.normal(size=(7, 3)), rng.normal(size=(4, 7, 3))
    code = f"""
        for i, (name, settings) in enumerate({[row[:2] for row in OPTIMIZERS]}):
            weight = out[str(i)] = mx.nd.array(w).tostype("row_sparse")
            optimizer = mx.optimizer.create(name, learning_rate=0.1, **settings)
            update = mx.optimizer.get_updater(optimizer)
            for rows, g in zip({STEPS}, gradients):
                kept = mx.nd.array(g * np.isin(range(7), rows)[:, None])
                update(0, kept.tostype("row_sparse"), weight)
    """
    theirs = run_in_peer("mxnet", code, w=w, gradients=gradients)
    for i, (name, settings, _) in enumerate(OPTIMIZERS):
        ours = train(name, settings, nd.array(w), gradients).asnumpy()
        assert_allclose(ours, theirs[str(i)], atol=1e-5, err_msg=str(settings))
