"""What the table cannot check of the costs and the row-wise layers."""

import numpy as np
import pytest

import plait as mx
from plait import autograd, nd, sym


def value_and_gradients(function, *inputs, **attrs):
    arrays = [nd.array(x) for x in inputs]
    for x in arrays:
        x.attach_grad()
    with autograd.record():
        y = function(*arrays, **attrs)
    y.backward()
    return [x.asnumpy().tolist() for x in (y, *(x.grad for x in arrays))]


def test_huber_at_its_joints():
    scores, labels = [[-3], [-1], [0], [1], [np.inf], [3]], [1, 1, 1, 1, 1, 0]
    loss, slopes, _ = value_and_gradients(nd.huber_two_class_loss, scores, labels)
    assert loss == [12, 4, 1, 0, 0, 12]
    assert slopes == [[-4], [-4], [-2], [0], [0], [4]]


def test_a_rank_loss_is_not_clamped():
    inputs = [[1e4], [-1e4], [1e4]], [[0]] * 3, [[1], [1], [0.5]]
    loss, slopes, opposite, _ = value_and_gradients(nd.rank_loss, *inputs)
    assert loss == [0, 1e4, 5e3]
    assert slopes == [[0], [-1], [0.5]]
    assert opposite == [[0], [1], [-0.5]]


@pytest.mark.parametrize("label", [[[0, 1], [0, 1]], [1, 1]], ids=["dense", "classes"])
def test_a_saturated_probability_costs_nothing_where_it_is_right(label):
    loss, slopes, _ = value_and_gradients(nd.binary_cross_entropy_loss, [[0, 1], [1, 0]], label)
    assert loss == [0, np.inf]
    assert slopes == [[1, -1], [np.inf, -np.inf]]


def test_a_hard_label_of_one_half_is_zero():
    loss = nd.binary_cross_entropy_loss(nd.array([[0.75]]), nd.array([[0.5]]), hard_labels=True)
    assert loss.asscalar() == pytest.approx(np.log(4))


@pytest.mark.parametrize(
    "function", [nd.binary_cross_entropy_loss, nd.squared_error_loss], ids=["binary", "squared"]
)
def test_dense_labels_get_no_gradient_and_may_be_integers(function):
    data, label = [[0.25, 0.5]], [[1, 0]]
    loss, _, of_label = value_and_gradients(function, data, label)
    assert of_label == [[0, 0]]
    assert function(nd.array(data), nd.array(label, dtype="int8")).asnumpy().tolist() == loss


def test_a_cross_entropy_ignores_the_other_classes():
    loss, slopes, _ = value_and_gradients(nd.cross_entropy_loss, [[0, 0.5, np.nan]], [1])
    assert (loss, slopes) == ([pytest.approx(np.log(2))], [[0, -2, 0]])


def test_a_zero_vector_has_a_cosine_of_zero():
    y, of_zero, of_other = value_and_gradients(nd.cosine_similarity, [[0, 0]], [[3, 4]], eps=0.125)
    assert (y, of_other) == ([0], [[0, 0]])
    np.testing.assert_allclose(of_zero, [[4.8, 6.4]], rtol=1e-6)


def test_a_shift_is_centred_on_the_middle_tap():
    y = nd.conv_shift(nd.array([[1, 2, 3, 4]] * 2), nd.array([[0, 1, 0], [0, 0, 1]]))
    assert y.asnumpy().tolist() == [[1, 2, 3, 4], [2, 3, 4, 1]]


def test_lerp_gives_its_ends_exactly():
    y = nd.lerp(nd.array([1e8, 1e-8]), nd.array([0.1, 1e8]), nd.array([1, 0]))
    np.testing.assert_array_equal(y.asnumpy(), np.float32([0.1, 1e-8]))


def test_training_leaves_the_statistics_of_data_norm_alone(rng):
    x = rng.normal(5, 3, (8, 2)).astype("float32")
    stats = np.stack([x.min(0), 1 / np.ptp(x, axis=0), x.mean(0), 1 / x.std(0), [0.01] * 2])
    scaled = sym.data_norm(sym.FullyConnected(sym.var("data"), num_hidden=2), name="norm")
    module = mx.mod.Module(sym.MakeLoss(sym.square(scaled)), label_names=None)
    module.fit(
        mx.io.NDArrayIter(x, batch_size=4),
        eval_metric="loss",
        optimizer_params={"wd": 0.1},
        arg_params={"norm_stats": nd.array(stats)},
        allow_missing=True,
        num_epoch=1,
    )
    np.testing.assert_array_equal(module.get_params()[0]["norm_stats"], np.float32(stats))


def test_statistics_that_nobody_supplies_change_nothing():
    module = mx.mod.Module(sym.data_norm(sym.var("data")), label_names=None)
    module.bind([("data", (1, 2))], for_training=False)
    module.init_params()
    assert module.predict(nd.array([[3, -4]])).asnumpy().tolist() == [[3, -4]]


@pytest.mark.parametrize(
    "net, shapes",
    [
        (lambda x: sym.bilinear(x, x, num_hidden=2), [(2, 3, 3), (2,)]),
        (lambda x: sym.hierarchical_sigmoid_loss(x, num_classes=9), [(5,), (8, 3), (8,)]),
        (lambda x: sym.selective_fully_connected(x, x, num_hidden=9), [(9, 3), (9,)]),
        (lambda x: sym.huber_two_class_loss(sym.sum(x, 1, True)), [(5,)]),
        (lambda x: sym.rank_loss(sym.sum(x, 1, True)), [(5, 1), (5, 1)]),
        (sym.cross_entropy_loss, [(5,)]),
        (sym.binary_cross_entropy_loss, [(5, 3)]),
        (sym.squared_error_loss, [(5, 3)]),
    ],
)
def test_a_symbol_infers_its_other_inputs(net, shapes):
    assert net(sym.var("x")).infer_shape(x=(5, 3))[0][1:] == shapes


ROWS = np.ones((2, 3))
IMAGES = np.ones((2, 3, 4, 4))

MISTAKES = [  # operator, inputs, part of the message
    ("huber_two_class_loss", [[[1], [1]], [1, -1]], "label must be from 0 to 1, but row 1 has -1"),
    ("huber_two_class_loss", [ROWS, [1, 0]], "'data' must have shape (?, 1), got (2, 3)"),
    ("cross_entropy_loss", [ROWS, [3, 0]], "label must be from 0 to 2, but row 0 has 3"),
    ("cross_entropy_loss", [ROWS, [0]], "'label' must have shape (2,), got (1,)"),
    ("self_norm_cross_entropy_loss", [ROWS, [0, -1]], "from 0 to 2, but row 1 has -1"),
    ("binary_cross_entropy_loss", [ROWS, [0, 3]], "from 0 to 2, but row 1 has 3"),
    ("binary_cross_entropy_loss", [ROWS, ROWS.T], "'label' must have shape (2, 3)"),
    ("squared_error_loss", [ROWS, [0, 1]], "'label' must have shape (2, 3)"),
    ("rank_loss", [[[1], [1]], [[1], [1]], [1]], "'label' must have shape (2,)"),
    ("multiplex", [[0, 2], ROWS, ROWS], "index must be from 0 to 1, but row 1 has 2"),
    ("multiplex", [[0, 1], ROWS, ROWS[:, :2]], "(2, 2), but (2, 3) is expected"),
    ("conv_shift", [ROWS, ROWS[:, :2]], "an odd number of columns, got 2"),
    ("data_norm", [ROWS, ROWS], "'stats' must have shape (5, 3)"),
    ("bilinear", [ROWS, ROWS, np.ones((1, 3, 2)), [0]], "'weight' must have shape (?, 3, 3)"),
    ("cosine_similarity", [ROWS, ROWS[:, :1]], "the last axes must match, got 3 and 1"),
    ("lerp", [ROWS, ROWS, [0, 1]], "got 3 and 2"),
    ("batch_convolution", [IMAGES, IMAGES], "the filter one more, got 4 and 4"),
    ("batch_convolution", [IMAGES, IMAGES[None]], "must have shape (2, filters, 3, ...)"),
    ("batch_convolution", [IMAGES, np.ones((2, 1, 3, 5, 1))], "the window spans 5 along axis 2"),
    pytest.param("sum_to_one_norm", [[[1, 0], [1, -1]]], "row 1 is 0", marks=pytest.mark.cpu),
]


@pytest.mark.parametrize("op, inputs, message", MISTAKES)
def test_a_mistake_is_named(op, inputs, message):
    with pytest.raises(mx.MXNetError) as raised:
        getattr(nd, op)(*map(nd.array, inputs)).wait_to_read()
    assert str(raised.value).startswith(f"[{op}]")
    assert message in str(raised.value)
