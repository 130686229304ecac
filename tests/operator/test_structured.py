"""CTC, conditional random fields and LambdaRank: against every path, and at their extremes."""

import itertools
import re

import numpy as np
import pytest

import plait as mx
from support import structured
from support.operator_calls import call_imperative, call_recorded, call_symbolic
from support.peers import run_in_peer
from support.structured import each_sequence

TOLERANCES = {"float32": 2e-5, "float64": 1e-10}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def assert_close(actual, expected, slack=1):
    tolerance = slack * TOLERANCES[actual.dtype.name]
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)


def offsets_of(sequences):
    return np.cumsum([0, *map(len, sequences)], dtype=np.int32)


def joined(labels):
    return np.concatenate([[], *labels]).astype(np.int64)


def run(op, inputs, count, **attrs):
    """The output, the gradients of its weighted sum, and the weights."""
    dy = np.linspace(1, 0.5, count, dtype=inputs[0].dtype)
    result = call_recorded(mx, op, attrs, inputs, heads=[dy])
    return result.outputs[0], result.gradients, dy


def check_ctc(sequences, labels, oracle, blank_label="first", slack=1):
    offsets = offsets_of(sequences)
    inputs = [np.concatenate(sequences), joined(labels), offsets, offsets_of(labels)]
    loss, (dx, *_), dy = run("CTCLoss", inputs, len(labels), packed=True, blank_label=blank_label)
    blank = 0 if blank_label == "first" else dx.shape[1] - 1
    for i, (own_dx,) in enumerate(each_sequence(offsets, dx)):
        expected_loss, expected_dx = oracle(sequences[i].astype(float), labels[i], blank)
        assert_close(loss[i], expected_loss)
        assert_close(own_dx, expected_dx * dy[i], slack)


def check_crf(sequences, labels, weight, oracle, slack=1):
    inputs = [np.concatenate(sequences), joined(labels), offsets_of(sequences), weight]
    loss, (dx, _, _, dw), dy = run("crf_loss", inputs, len(labels))
    pairs = zip(sequences, labels, strict=True)
    results = [oracle(x.astype(float), y, weight.astype(float)) for x, y in pairs]
    losses, dxs, dws = zip(*results, strict=True)
    assert_close(loss, losses, slack)
    assert_close(dx, np.concatenate(list(map(np.multiply, dxs, dy))), slack)
    assert_close(dw, np.tensordot(dy, dws, 1), slack + len(dx) / 50)  # It sums over the rows.


def decode(sequences, weight):
    inputs = [np.concatenate(sequences), offsets_of(sequences), weight]
    return call_imperative(mx, "crf_decode", {}, inputs).outputs[0]


def test_the_recursions_that_stand_in_for_the_definitions_agree_with_them(rng):
    x, weight = rng.normal(size=(6, 3)), rng.normal(size=(5, 3))
    for labels in [[], [1], [1, 1, 2], [2, 2, 2, 2]]:
        results = structured.ctc_by_paths(x, labels, 0), structured.ctc_by_recursion(x, labels, 0)
        for a, b in zip(*results, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-12)
    call = x, [0, 2, 2, 1, 0, 1], weight
    for a, b in zip(
        structured.crf_by_paths(*call), structured.crf_by_recursion(*call), strict=True
    ):
        np.testing.assert_allclose(a, b, atol=1e-12)
    call = x.round(), weight.round()
    assert list(structured.decode_by_paths(*call)) == list(structured.decode_by_recursion(*call))


# CTC.


@each_dtype
@pytest.mark.parametrize("blank_label, letters", [("first", (1, 2)), ("last", (0, 1))])
def test_ctc_sums_over_every_path_for_every_short_label(blank_label, letters, dtype, rng):
    spellings = [own for n in range(4) for own in itertools.product(letters, repeat=n)]
    sequences = [rng.normal(0, 2, (n, 3)).astype(dtype) for n in range(6) for _ in spellings]
    check_ctc(sequences, spellings * 6, structured.ctc_by_paths, blank_label)


@each_dtype
def test_ctc_keeps_states_that_are_far_too_faint_for_a_float(dtype, rng):
    """The logits are sure of other classes, so the paths that count start out as the faintest."""
    sequences = [(1000 * rng.integers(-3, 4, (6, 3))).astype(dtype) for _ in range(12)]
    labels = [rng.integers(1, 3, 3) for _ in sequences]
    check_ctc(sequences, labels, structured.ctc_by_paths, slack=20)


@pytest.mark.cpu
@pytest.mark.parametrize("scale", [1, 50])
def test_ctc_of_ten_thousand_steps(scale, rng):
    x = rng.normal(0, scale, (10_000, 6)).astype(np.float32)
    check_ctc([x], [rng.integers(1, 6, 150)], structured.ctc_by_recursion, slack=scale)


def test_ctc_of_more_labels_and_classes_than_a_block_has_threads(rng):
    labels = rng.permutation(np.arange(1, 270))[:260]
    check_ctc([rng.normal(size=(266, 270))], [labels], structured.ctc_by_recursion)


def test_ctc_leaves_out_masked_classes(rng):
    x = rng.normal(size=(5, 4))
    x[:, 3] = x[1, 1] = x[2, 0] = -np.inf
    check_ctc([x], [[1, 2]], structured.ctc_by_paths)
    loss, (dx, _), _ = run("CTCLoss", [x[:, None], np.array([[3]])], 1)
    assert loss == np.inf
    assert not dx.any()


def test_nan_spoils_only_the_ctc_of_a_sequence_that_reads_it(rng):
    x = rng.normal(size=(4, 3, 3))
    inputs = [x, np.array([[1], [2], [1]]), np.array([4, 2, 4])]
    clean, (clean_dx, *_), _ = run("CTCLoss", inputs, 3, use_data_lengths=True)
    x[1, 0, 2] = x[2:, 1] = np.nan
    loss, (dx, *_), _ = run("CTCLoss", inputs, 3, use_data_lengths=True)
    assert np.isnan(loss[0])
    assert_close(loss[1:], clean[1:])
    assert_close(dx[:, 1:], clean_dx[:, 1:])


def test_ctc_takes_mxnets_arguments_by_position(rng):
    x, label = mx.nd.array(rng.normal(size=(4, 1, 3))), mx.nd.array([[1, 0, -1, 1]])
    loss = mx.nd.CTCLoss(x, label, None, None, False, False, "last").asnumpy()
    assert_close(loss, structured.ctc_by_paths(x.asnumpy()[:, 0].astype(float), [1, 0], 2)[0])


@pytest.mark.peers
def test_ctc_matches_pytorch(rng):
    lengths, counts = [50, 3, 20, 9], [12, 5, 0, 4]
    x, label = rng.normal(size=(50, 4, 7)), rng.integers(0, 6, (4, 12))
    inputs = [x, label, np.array(lengths), np.array(counts)]
    attrs = {"use_data_lengths": True, "use_label_lengths": True, "blank_label": "last"}
    loss, (dx, *_), dy = run("CTCLoss", inputs, 4, **attrs)
    snippet = """
        x, label, lengths, counts, dy = map(torch.tensor, (x, label, lengths, counts, dy))
        log_p = x.requires_grad_().log_softmax(2)
        loss = torch.nn.functional.ctc_loss(log_p, label, lengths, counts, 6, "none", True)
        loss.backward(dy)
        out.update(loss=loss.detach(), dx=x.grad)
    """
    theirs = run_in_peer("torch", snippet, x=x, label=label, lengths=lengths, counts=counts, dy=dy)
    assert_close(loss, theirs["loss"])
    assert_close(dx, theirs["dx"])


# Conditional random fields.


def draw_tagged(rng, lengths, tags, dtype, scale=1, weight_scale=1):
    """The scores are multiples of 1/8, so float32 adds even large ones exactly."""

    def scores(scale, *shape):
        return (np.round(rng.normal(0, 8 * scale, shape)) / 8).astype(dtype)

    sequences = [scores(scale, n, tags) for n in lengths]
    return (
        sequences,
        [rng.integers(tags, size=n) for n in lengths],
        scores(weight_scale, tags + 2, tags),
    )


@each_dtype
@pytest.mark.parametrize(
    "scale, weight_scale", [(1, 1), (30, 30), (1000, 1), (1, 1000), (500, 500)]
)
def test_crf_sums_over_every_path(scale, weight_scale, dtype, rng):
    batch = draw_tagged(rng, [*range(7)] * 2, 3, dtype, scale, weight_scale)
    check_crf(*batch, structured.crf_by_paths, slack=1 + max(scale, weight_scale) / 100)


@each_dtype
@pytest.mark.parametrize("forbidden", [-1e4, -1e30, -np.inf])
def test_crf_with_forbidden_moves(forbidden, dtype, rng):
    """A tag may only stay or rise, however much the data speaks for falling."""
    sequences, labels, weight = draw_tagged(rng, [5, 6, 1, 4], 4, dtype)
    weight[2:][np.tril_indices(4, -1)] = forbidden
    for x in sequences:
        x[0, 2:] += 400
        x[2:, :2] += 200
    check_crf(sequences, list(map(np.sort, labels)), weight, structured.crf_by_paths, slack=5)


def test_crf_loss_is_infinite_for_labels_that_take_a_forbidden_move():
    weight = np.array([[0, 0], [0, 0], [0, 0], [-np.inf, 0]])
    loss, (dx, *_), _ = run(
        "crf_loss", [np.zeros((2, 2)), np.array([1, 0]), np.array([0, 2]), weight], 1
    )
    assert loss == np.inf
    assert_close(dx, np.array([[2, -2], [-2, 2]]) / 3)


def test_nan_spoils_only_the_crf_loss_of_its_sequence(rng):
    sequences, labels, weight = draw_tagged(rng, [4, 3], 3, "float32")
    sequences[0][2, (labels[0][2] + 1) % 3] = np.nan
    inputs = [np.concatenate(sequences), joined(labels), offsets_of(sequences), weight]
    [loss] = call_imperative(mx, "crf_loss", {}, inputs).outputs
    assert np.isnan(loss[0])
    assert_close(loss[1], structured.crf_by_paths(sequences[1], labels[1], weight)[0])


@pytest.mark.cpu
@pytest.mark.parametrize("scale", [1, 200])
def test_crf_of_ten_thousand_steps(scale, rng):
    sequences, labels, weight = draw_tagged(rng, [10_000], 5, "float32", scale, scale)
    check_crf(sequences, labels, weight, structured.crf_by_recursion, slack=20)
    expected = structured.decode_by_recursion(sequences[0].astype(float), weight)
    np.testing.assert_array_equal(decode(sequences, weight), expected)


@pytest.mark.parametrize("lengths, tags", [([3, 2], 270), ([2, 0, 1] * 100, 2)])
def test_crf_of_many_tags_or_many_sequences(lengths, tags, rng):
    check_crf(*draw_tagged(rng, lengths, tags, "float64"), structured.crf_by_recursion)


@each_dtype
@pytest.mark.parametrize("scale", [0, 0.1, 5], ids=["all tied", "some tied", "few tied"])
def test_decoding_finds_the_best_of_every_path(scale, dtype, rng):
    sequences, _, weight = draw_tagged(rng, [*range(7)] * 3, 3, dtype, scale, scale)
    weight[3, 0] = -np.inf
    expected = [structured.decode_by_paths(x, weight) for x in sequences]
    np.testing.assert_array_equal(decode(sequences, weight), np.concatenate(expected))


def test_a_graph_deduces_the_crf_weight_and_labels():
    loss = mx.sym.crf_loss(mx.sym.var("x"), offsets=mx.sym.var("offsets"), name="crf")
    shapes, outputs, _ = loss.infer_shape(x=(9, 4), offsets=(3,))
    found = dict(zip(loss.list_arguments(), shapes, strict=True))
    assert (found["crf_weight"], found["crf_label"], outputs) == ((6, 4), (9,), [(2,)])


# LambdaRank.


@each_dtype
@pytest.mark.parametrize(
    "attrs",
    [{}, {"ndcg_num": 1, "max_sort_size": 1}, {"ndcg_num": 3, "max_sort_size": 6, "grad_scale": 2}],
    ids=str,
)
def test_lambda_rank_follows_its_loop(attrs, dtype, rng):
    """There are ties of both kinds, vast gaps, a list with no gain, and lists shorter than k."""
    scores = [rng.integers(-3, 4, n) * scale for n in (1, 2, 0, 7, 23) for scale in (0.5, 1000)]
    grades = [rng.integers(0, 5, len(own)) for own in scores]
    grades[6][:] = 0
    offsets = offsets_of(scores)
    inputs = [np.concatenate(scores).astype(dtype)[:, None], joined(grades)[:, None], offsets]
    y, (ds, *_), _ = run("lambda_rank_loss", inputs, offsets[-1], **attrs)
    for score, grade, (own_y, own_ds) in zip(
        scores, grades, each_sequence(offsets, y, ds), strict=True
    ):
        assert_close(own_y, structured.ndcg(score, grade, attrs.get("ndcg_num", 5)))
        assert_close(own_ds[:, 0], structured.lambdas(score, grade, **attrs))
        assert_close(own_ds.sum(), 0)


def test_ndcg_of_a_known_order():
    inputs = [np.array([3.0, 2, 1]), np.array([0, 1, 2]), np.array([0, 3])]
    [y] = call_imperative(mx, "lambda_rank_loss", {}, inputs).outputs
    assert_close(y, (1 / np.log2(3) + 3 / 2) / (3 + 1 / np.log2(3)))


@pytest.mark.parametrize("spoiled", [0, 1], ids=["score", "relevance"])
@pytest.mark.parametrize("grades", [[0, 1, 2], [0, 0, 0]], ids=["gain", "no gain"])
def test_a_nan_makes_the_ndcg_of_its_own_list_nan(grades, spoiled):
    inputs = [np.array([3.0, 2, 1, 2, 1]), np.array([*grades, 1.0, 0]), np.array([0, 3, 5])]
    inputs[spoiled][2] = np.nan
    [y] = call_imperative(mx, "lambda_rank_loss", {"ndcg_num": 1}, inputs).outputs
    np.testing.assert_array_equal(y, [np.nan, np.nan, np.nan, 1, 1])


@pytest.mark.cpu
def test_lambda_rank_of_ten_thousand_items(rng):
    score, grade = rng.normal(size=10_000), rng.integers(0, 5, 10_000)
    attrs = {"ndcg_num": 2, "max_sort_size": 2}
    y, (ds, *_), _ = run("lambda_rank_loss", [score, grade, offsets_of([score])], 10_000, **attrs)
    assert_close(y, structured.ndcg(score, grade, 2))
    assert_close(ds, structured.lambdas(score, grade, **attrs))


# Mistakes.

PADDED, ROWS, WEIGHT = np.zeros((4, 2, 3)), np.zeros((4, 3)), np.zeros((5, 3))
PACKED = {"packed": True}

MISTAKES = [  # operator, inputs, attributes, part of the message
    ("CTCLoss", [PADDED, [[1, 0], [2, 3]]], {}, "label 1 of sequence 1 is 3, but must be one of"),
    ("CTCLoss", [PADDED, [[1, -1], [2, 1]]], {}, "label 1 of sequence 0 is -1"),
    ("CTCLoss", [PADDED, [[0], [2]]], {"blank_label": "last"}, "the blank, which is class 2"),
    ("CTCLoss", [PADDED, [[1], [1.5]]], {}, "label must hold whole numbers"),
    ("CTCLoss", [PADDED, [[1], [1]], [4, 5]], {"use_data_lengths": True}, "sequence 1 is 5"),
    ("CTCLoss", [PADDED, [[1], [1]], [2, 1]], {"use_label_lengths": True}, "sequence 0 is 2"),
    ("CTCLoss", [PADDED, [[1]]], {}, "label"),
    ("CTCLoss", [ROWS, [[1]]], {}, "(steps, batch, classes), got (4, 3)"),
    ("CTCLoss", [ROWS, [1, 0], [0, 2, 4], [0, 1, 2]], PACKED, "label 0 of sequence 1 is 0"),
    ("CTCLoss", [ROWS, [1], [0, 2, 4], [0, 1]], PACKED, "2 sequences, but label_offsets has 1"),
    ("CTCLoss", [ROWS, [1], [0, 2, 4], [0, 1, 2]], PACKED, "by label_offsets, sequence 1 ends"),
    ("CTCLoss", [ROWS, [1], [0, 2, 1], [0, 1, 1]], PACKED, "sequence 1 runs from 2 back to 1"),
    ("CTCLoss", [ROWS, [1], [4]], {**PACKED, "use_data_lengths": True}, "must be False"),
    ("crf_loss", [ROWS, [0, 1, 2, 3], [0, 2, 2, 4], WEIGHT], {}, "label 1 of sequence 2 is 3"),
    ("crf_loss", [ROWS, [0, 1, 2, 0], [0, 2, 3], WEIGHT], {}, "sequence 1, ends at 3"),
    ("crf_loss", [ROWS, [0, 1, 2], [0, 4], WEIGHT], {}, "label"),
    ("crf_loss", [ROWS, [0, 1, 2, 0], [0, 4], WEIGHT[2:]], {}, "(5, 3)"),
    ("crf_decode", [ROWS, [0, 4], WEIGHT, [0, -1, 0, 0]], {"use_label": True}, "sequence 0 is -1"),
    ("crf_decode", [ROWS, [1, 4], WEIGHT], {}, "sequence 0 starts at 1"),
    ("lambda_rank_loss", [[1.0, 2], [0, 1], [0, 3]], {}, "sequence 0 ends at 3"),
    ("lambda_rank_loss", [[1.0, 2], [0], [0, 2]], {}, "relevance"),
    ("lambda_rank_loss", [ROWS, ROWS, [0, 4]], {}, "score"),
    ("lambda_rank_loss", [[1.0], [0], [0, 1]], {"max_sort_size": 4}, "ndcg_num, 5, got 4"),
]


@pytest.mark.parametrize("call", [call_imperative, call_symbolic])
@pytest.mark.parametrize("op, inputs, attrs, message", MISTAKES, ids=[row[3] for row in MISTAKES])
def test_a_mistake_is_named(op, inputs, attrs, message, call):
    with pytest.raises(mx.MXNetError, match=rf"\[{op}\].*{re.escape(message)}"):
        call(mx, op, attrs, list(map(np.array, inputs)))
