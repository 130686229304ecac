import numpy as np

from support.operator_cases import Case, Distinct, Uniform, Whole


def rows(pred, label, axis):
    scores = np.moveaxis(pred, axis, -1).reshape(-1, pred.shape[axis])
    return zip(scores, label.ravel().astype(int), strict=True)


def hits(pred, label, axis=-1, top_k=1):
    found = [y in np.argsort(-row, kind="stable")[:top_k] for row, y in rows(pred, label, axis)]
    return np.array([sum(found), len(found), 0])


def log_losses(pred, label, axis=-1, eps=0, least=0, ignore_label=None):
    wanted = [(row, y) for row, y in rows(pred, label, axis) if y != ignore_label]
    chances = np.array([row[y] for row, y in wanted if -len(row) <= y < len(row)])
    losses = -np.log(np.maximum(chances + eps, least))
    return np.array([losses.sum(), len(chances), len(wanted) - len(chances)])


def totals(op, reference, pred, label, **attrs):
    return Case(
        op,
        [pred, label],
        lambda pred, label: reference(pred, label, **attrs),
        attrs,
        differentiable=False,
        out_dtype=lambda _: np.dtype("float64"),
        unlike_mxnet="Plait's own",
    )


CASES = [
    totals("_count_hits", hits, Distinct((30, 4)), Whole((30,), -1, 5)),
    totals("_count_hits", hits, Whole((9, 3, 5), 0, 2), Whole((9, 5), 0, 3), axis=1),
    totals("_count_hits", hits, Whole((200, 101), 0, 9), Whole((200,), 0, 101), top_k=30),
    totals("_sum_log_losses", log_losses, Uniform((30, 4), 0.1, 1), Whole((30,), -6, 6)),
    totals(
        "_sum_log_losses",
        log_losses,
        Uniform((9, 3, 5), 0, 1),
        Whole((9, 5), 0, 3),
        axis=1,
        eps=0.1,
        least=0.3,
        ignore_label=1,
    ),
]
