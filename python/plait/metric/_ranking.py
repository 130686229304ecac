"""Metrics for how well scores order the examples."""

from __future__ import annotations

import numpy as np

from ._base import Arrays, Names, Values, as_list, registry
from ._on_host import HostMetric, Record, by_key, keep_by_key


class _OrderMetric(HostMetric):
    """Compares examples across batches, so it keeps records of them, and not a running sum."""

    #: The labels that `update` takes, before the optional weights.
    _roles: tuple[str, ...]

    def update(self, labels: Arrays, preds: Arrays) -> None:
        labels, preds = as_list(labels), as_list(preds)
        if len(preds) != 1 or len(labels) - len(self._roles) not in (0, 1):
            raise ValueError(
                f"{self.name}: expected one prediction, and as labels {', '.join(self._roles)} and"
                f" perhaps weights; got {len(preds)} and {len(labels)} array(s)"
            )
        pred = preds[0]
        is_table = pred.ndim in (1, 2) and 0 not in pred.shape[1:]
        if not is_table or {label.size for label in labels} != {len(pred)}:
            raise ValueError(
                f"{self.name}: labels of shapes {[label.shape for label in labels]} do not fit"
                f" predictions of shape {pred.shape}"
            )
        self._submit(pred.detach()[:, -1] if pred.ndim == 2 else pred, *labels)
        self.num_inst += len(pred)
        self.global_num_inst += len(pred)

    def _digest(self, scores: Values, /, *labels: Values) -> Record:
        weights = labels[-1] if len(labels) > len(self._roles) else np.ones(len(scores))
        roles = labels[: len(self._roles)]
        return self._record(scores.astype(np.float64), *roles, weights.astype(np.float64))

    def _record(self, scores: Values, /, *labels: Values) -> Record:
        """What to keep of a batch. The last of `labels` is the weights."""
        raise NotImplementedError

    def _refuse(self, scores: Values, is_bad: Values, rule: str) -> None:
        if is_bad.any():
            row = is_bad.argmax()
            raise ValueError(f"{self.name}: scores must {rule}, but row {row} has {scores[row]}")


@registry.add_with_aliases("auc")
class AucMetric(_OrderMetric):
    """The area under the ROC curve, or 0 if all the examples are of one class.

    `update` takes as labels the classes, of which 0 is negative and any other positive, and perhaps
    a weight for each example. The last column of the prediction is the score, from 0 to 1. Scores
    with the same `floor(score * num_bins)` tie, and a tie counts half. Only occupied bins are kept.
    """

    _roles = ("classes",)

    def __init__(
        self,
        num_bins: int = 2**24 - 1,
        name: str = "auc",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if num_bins < 1:
            raise ValueError(f"num_bins must be at least 1, got {num_bins}")
        super().__init__(name, output_names, label_names, num_bins=num_bins)
        self.num_bins = num_bins

    def _record(self, scores: Values, /, *labels: Values) -> Record:
        classes, weights = labels
        self._refuse(scores, ~((scores >= 0) & (scores <= 1)), "be from 0 to 1")
        return np.floor(scores * self.num_bins), weights * (classes != 0), weights * (classes == 0)

    def _keep(self, records: list[Record], record: Record) -> None:
        keep_by_key(records, record)

    def _measure(self, *record: Values) -> float:
        _, positives, negatives = by_key(*record)
        pairs = positives.sum() * negatives.sum()
        ordered = np.sum(positives * (negatives.cumsum() - negatives / 2))
        return float(ordered / pairs) if pairs else 0.0


@registry.add_with_aliases("pnpair")
class PnPairMetric(_OrderMetric):
    """The ratio of pairs that the scores order as the labels do to those that they order otherwise.

    `update` takes as labels the grades, the query of each example, and perhaps a weight for each.
    The last column of the prediction is the score. A pair is two examples of one query, from any
    batches, with different grades, and it weighs the mean of their weights. One whose scores are
    equal does not count. If no pair is wrong, the divisor is 1.
    """

    _roles = ("grades", "queries")

    def __init__(
        self, name: str = "pnpair", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _record(self, scores: Values, /, *labels: Values) -> Record:
        self._refuse(scores, np.isnan(scores), "not be NaN")
        return scores, *labels

    def _measure(self, *record: Values) -> float:
        scores, grades, queries = map(_ranks, record[:3])
        weights, count = record[3], len(scores)
        right = wrong = 0.0
        # Each pair is met once: at the highest bit in which the ranks of its grades differ.
        for bit in range(int(grades.max(initial=0)).bit_length()):
            starts = _ranks(queries * count + (grades >> bit + 1)) * count
            keys = starts + scores
            is_better = (grades >> bit & 1) == 1
            for side in (is_better, ~is_better):
                find = np.sort(keys[~side]).searchsorted
                below = find(keys[side]) - find(starts[side])
                above = find(starts[side] + count) - find(keys[side], "right")
                agreeing, disagreeing = (below, above) if side is is_better else (above, below)
                right += np.sum(weights[side] * agreeing) / 2
                wrong += np.sum(weights[side] * disagreeing) / 2
        return float(right / (wrong or 1))


def _ranks(values: Values) -> Values:
    """The place of each among the distinct values."""
    return np.unique(values, return_inverse=True)[1]
