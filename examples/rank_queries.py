"""Learns to rank the items of each query, with a small network and LambdaRank.

    python examples/rank_queries.py rank.train rank.test

Each line is an item, as in SVMlight: `grade feature:value ...`, where a higher grade is better and
a feature that is left out is 0. Either each line has a `qid:` after its grade, or a file with
`.query` added to the name gives the number of items in each query in turn, as for LightGBM.
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

import plait as mx
from plait import nd

TOP = 5
HIGHEST_GRADE = 100

Parsed = TypeVar("Parsed")


class Item(NamedTuple):
    grade: float
    query: str | None
    features: dict[int, float]


class Query(NamedTuple):
    #: A row for each item.
    features: np.ndarray
    grades: np.ndarray


def parse_lines(path: Path, parse: Callable[[list[str]], Parsed]) -> Iterator[tuple[int, Parsed]]:
    """Parses the words of each line that has any ahead of a `#`, and gives its number too."""
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if words := line.partition(b"#")[0].decode("utf-8-sig").split():
                yield number, parse(words)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None


def to_number(text: str, what: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{what} must be a finite number, got {text!r}")


def parse_item(words: list[str]) -> Item:
    grade, query, features = to_number(words[0], "the grade"), None, {}
    if not 0 <= grade <= HIGHEST_GRADE:
        raise ValueError(f"the grade must be from 0 to {HIGHEST_GRADE}, got {words[0]}")
    for word in words[1:]:
        key, _, value = word.partition(":")
        if not value or not (key == "qid" or key.isdecimal()):
            raise ValueError(f"expected feature:value, such as 7:0.5, got {word!r}")
        if key == "qid":
            query = value
        elif int(key) in features:
            raise ValueError(f"feature {key} is given twice")
        else:
            features[int(key)] = to_number(value, f"feature {key}")
    return Item(grade, query, features)


def parse_count(words: list[str]) -> int:
    if len(words) > 1 or not words[0].isdecimal() or int(words[0]) == 0:
        raise ValueError(f"expected the number of items in a query, got {' '.join(words)!r}")
    return int(words[0])


def read_lists(path: Path) -> list[list[Item]]:
    """The items of each query."""
    items = dict(parse_lines(path, parse_item))
    if not items:
        raise ValueError(f"{path} has no items")
    if any(item.query for item in items.values()):
        lists: dict[str, list[Item]] = {}
        for number, item in items.items():
            if item.query is None:
                raise ValueError(
                    f"{path}, line {number}: there is no qid, but other lines have one"
                )
            lists.setdefault(item.query, []).append(item)
        return list(lists.values())

    sizes = Path(f"{path}.query")
    if not sizes.exists():
        raise ValueError(f"{path} has no qid fields, so {sizes} must give the size of each query")
    counts = [count for _, count in parse_lines(sizes, parse_count)]
    if sum(counts) != len(items):
        raise ValueError(f"{sizes} counts {sum(counts)} items, but {path} has {len(items)}")
    rest = iter(items.values())
    return [list(itertools.islice(rest, count)) for count in counts]


def to_queries(train: list[list[Item]], test: list[list[Item]]) -> list[list[Query]]:
    """Gives each feature that training has a column, with mean 0 and variance 1 there."""
    columns = sorted({key for items in train for item in items for key in item.features})
    if not columns:
        raise ValueError("the training items have no features")

    def to_query(items: list[Item]) -> Query:
        rows = [[item.features.get(key, 0) for key in columns] for item in items]
        return Query(np.array(rows), np.array([item.grade for item in items]))

    parts = [list(map(to_query, lists)) for lists in (train, test)]
    seen = np.concatenate([query.features for query in parts[0]])
    mean, spread = seen.mean(axis=0), np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1)
    return [[Query((x - mean) / spread, grades) for x, grades in part] for part in parts]


def pack(queries: Sequence[Query]) -> tuple[nd.NDArray, nd.NDArray, nd.NDArray]:
    features, offsets = mx.sequence.pack(query.features for query in queries)
    grades, _ = mx.sequence.pack(query.grades for query in queries)
    return features, grades, offsets


def ndcg(queries: Sequence[Query], score: Callable[[nd.NDArray], nd.NDArray]) -> np.ndarray:
    """For each query. One whose grades are all 0 gets 0."""
    features, grades, offsets = pack(queries)
    by_item = nd.lambda_rank_loss(score(features), grades, offsets, ndcg_num=TOP)
    return nd.SequenceLast(by_item, offsets=offsets, packed=True).asnumpy()


def random_ndcg(queries: Sequence[Query]) -> np.ndarray:
    draws = [ndcg(queries, lambda x: nd.random.uniform(shape=len(x))) for _ in range(200)]
    return np.mean(draws, axis=0)


def fit_linear(queries: Sequence[Query]) -> Callable[[nd.NDArray], nd.NDArray]:
    """Ridge regression on the grades, with the penalty that generalised cross-validation picks."""
    x, y = map(np.concatenate, zip(*queries, strict=True))
    y = y - y.mean()
    variances, axes = np.linalg.eigh(x.T @ x)

    def solve(penalty: float) -> np.ndarray:
        return axes @ (y @ x @ axes / (variances + penalty))

    def error(penalty: float) -> float:
        freedom = len(y) - np.sum(variances / (variances + penalty))
        return float(np.sum((y - x @ solve(penalty)) ** 2) / freedom**2)

    weight = nd.array(solve(min(np.logspace(-2, 6, 17), key=error)))
    return lambda features: nd.dot(features, weight[:, None])


class Network:
    """One hidden layer. Dropout on the features keeps it from learning a small set by heart."""

    def __init__(self, features: int, hidden: int) -> None:
        self.weights = [
            nd.random.normal(scale=0.1 * features**-0.5, shape=(hidden, features)),
            nd.zeros(hidden),
            nd.random.normal(scale=hidden**-0.5, shape=(1, hidden)),
        ]
        for weight in self.weights:
            weight.attach_grad()

    def __call__(self, features: nd.NDArray) -> nd.NDArray:
        first, bias, last = self.weights
        hidden = nd.relu(nd.FullyConnected(nd.Dropout(features, 0.5), first, bias, len(bias)))
        return nd.dot(nd.Dropout(hidden, 0.5), last, transpose_b=True)


def fit_network(queries: Sequence[Query], args: argparse.Namespace) -> Network:
    rng = np.random.default_rng(args.seed)
    network = Network(queries[0].features.shape[1], args.hidden)
    optimizer = mx.optimizer.Adam()
    update = mx.optimizer.get_updater(optimizer)
    for epoch in range(args.epochs):
        optimizer.set_learning_rate(args.rate * (1 - epoch / args.epochs))
        order = rng.permutation(len(queries))
        for first in range(0, len(order), args.batch):
            features, grades, offsets = pack([queries[i] for i in order[first:][: args.batch]])
            with mx.autograd.record():
                quality = nd.lambda_rank_loss(network(features), grades, offsets, ndcg_num=TOP)
            quality.backward()
            for i, weight in enumerate(network.weights):
                update(i, weight.grad, weight)
        print(f"epoch {epoch + 1}: NDCG@{TOP} {ndcg(queries, network).mean():.3f} in training")
    return network


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path, help="the items to learn from")
    parser.add_argument("test", type=Path, help="the items to rank afterwards")
    parser.add_argument("--epochs", type=positive, default=20)
    parser.add_argument("--hidden", type=positive, default=128, help="the hidden layer's size")
    parser.add_argument("--batch", type=positive, default=16, help="the queries in a batch")
    parser.add_argument("--rate", type=float, default=0.003, help="the first learning rate")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        train, test = to_queries(read_lists(args.train), read_lists(args.test))
    except (OSError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")

    mx.random.seed(args.seed)
    print(f"{len(train)} queries to learn from, with {train[0].features.shape[1]} features")
    results = {
        "random order": random_ndcg(test),
        "linear regression": ndcg(test, fit_linear(train)),
        "LambdaRank network": ndcg(test, fit_network(train, args)),
    }
    print(f"NDCG@{TOP} on {len(test)} test queries, and its standard error:")
    for name, values in results.items():
        print(f"  {name:20}{values.mean():.3f}  {values.std() / len(values) ** 0.5:.3f}")


if __name__ == "__main__":
    main()
