"""Paddle's row-wise layers and costs, and their gradients, against PyTorch's nearest functions."""

import json

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_recorded
from support.peers import run_in_peer

pytestmark = pytest.mark.peers

RNG = np.random.default_rng(0)
LABEL = RNG.integers(0, 6, 5)
IDS = RNG.integers(0, 6, (5, 3))


def real(*shape):
    return RNG.normal(size=shape)


def unit(*shape):
    return RNG.uniform(0.05, 0.95, shape)


NCE = """sum(
    F.binary_cross_entropy_with_logits(
        {}(F.linear(a, c, d)).gather(1, ids) - np.log(3 / 6),
        torch.full(ids.shape, target, dtype=a.dtype),
        reduction="none",
    ).sum(1)
    for ids, target in [(b[:, None], 1), (e, 0)]
)"""
NCE_INPUTS = [real(5, 4), LABEL, real(6, 4), real(6), IDS]
GIVEN = {"num_classes": 6, "num_negatives": 3, "use_given_negatives": True}
BINARY = "F.binary_cross_entropy(a, {}, reduction='none').sum(1)"

ROWS = [  # operator, inputs, attributes, and the same in PyTorch, from the inputs a, b, c, ...
    (
        "selective_fully_connected",
        [real(5, 4), IDS, real(6, 4), real(6)],
        {},
        "F.linear(a, c, d).gather(1, b)",
    ),
    ("nce_loss", NCE_INPUTS, GIVEN, NCE.format("F.logsigmoid")),
    ("nce_loss", NCE_INPUTS, {**GIVEN, "score_fn": "exp"}, NCE.format("")),
    (
        "batch_convolution",
        [real(3, 2, 6, 7), real(3, 4, 2, 3, 2)],
        {"stride": 2, "pad": 1},
        "torch.stack([F.conv2d(x, w, stride=2, padding=1) for x, w in zip(a, b)])",
    ),
    (
        "LRN",
        [real(2, 7, 3, 3)],
        {"nsize": 4, "alpha": 0.5, "knorm": 1},
        "F.local_response_norm(a, 4, 0.5, 0.75, 1)",
    ),
    (
        "LRN",
        [real(2, 3, 5, 6)],
        {"nsize": 3, "alpha": 0.5, "region": "within_channel"},
        "a * (2 + 0.5 * F.avg_pool2d(a * a, 3, 1, 1)) ** -0.75",
    ),
    ("lerp", [real(5, 4), real(5, 4), real(5, 1)], {}, "torch.lerp(a, b, c)"),
    ("bilinear", [real(5, 4), real(5, 3), real(2, 4, 3), real(2)], {}, "F.bilinear(a, b, c, d)"),
    ("cosine_similarity", [real(5, 4), real(1, 4)], {"scale": 5}, "5 * F.cosine_similarity(a, b)"),
    ("cosine_similarity", [real(5, 1, 4), real(5, 3, 4)], {}, "F.cosine_similarity(a, b, -1)"),
    ("binary_cross_entropy_loss", [unit(5, 6), unit(5, 6)], {}, BINARY.format("b.detach()")),
    (
        "binary_cross_entropy_loss",
        [unit(5, 6), unit(5, 6)],
        {"hard_labels": True},
        BINARY.format("(b > 0.5).double()"),
    ),
    ("cross_entropy_loss", [unit(5, 6), LABEL], {}, "F.nll_loss(a.log(), b, reduction='none')"),
    (
        "self_norm_cross_entropy_loss",
        [unit(5, 6), LABEL],
        {},
        "F.cross_entropy(a.log(), b, reduction='none') + 0.1 * a.log().logsumexp(1) ** 2",
    ),
    (
        "rank_loss",
        [real(5, 1), real(5, 1), unit(5, 1)],
        {},
        "F.binary_cross_entropy_with_logits(a - b, c, reduction='none')[:, 0]",
    ),
    (
        "squared_error_loss",
        [real(5, 4), real(5, 4)],
        {},
        "F.mse_loss(a, b.detach(), reduction='none').sum(1)",
    ),
]

RUN_ROWS = """
import json
for row, (count, code) in enumerate(json.loads(str(table))):
    inputs = [torch.tensor(globals()[f"x_{row}_{i}"]) for i in range(count)]
    for x in inputs:
        x.requires_grad_(x.is_floating_point())
    y = eval(code, dict(zip("abcde", inputs), torch=torch, F=torch.nn.functional, np=np))
    y.backward(y.detach().cos())
    out[f"y_{row}"] = y.detach()
    for i, x in enumerate(inputs):
        out[f"dx_{row}_{i}"] = torch.zeros_like(x) if x.grad is None else x.grad
"""


@pytest.fixture(scope="module")
def torch_results():
    table = [(len(inputs), code) for _, inputs, _, code in ROWS]
    arrays = {f"x_{row}_{i}": x for row, given in enumerate(ROWS) for i, x in enumerate(given[1])}
    return run_in_peer("torch", RUN_ROWS, table=json.dumps(table), **arrays)


@pytest.mark.parametrize("row", range(len(ROWS)), ids=[row[0] for row in ROWS])
def test_matches_pytorch(row, torch_results):
    op, inputs, attrs, _ = ROWS[row]
    expected = torch_results[f"y_{row}"]
    result = call_recorded(mx, op, attrs, inputs, heads=[np.cos(expected)])
    np.testing.assert_allclose(result.outputs[0], expected, 1e-10, 1e-12, strict=True)
    for i, gradient in enumerate(result.gradients):
        np.testing.assert_allclose(gradient, torch_results[f"dx_{row}_{i}"], 1e-10, 1e-12)
