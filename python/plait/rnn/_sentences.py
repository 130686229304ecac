"""Sentences as ids, and as padded batches of like lengths."""

from __future__ import annotations

import bisect
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from .._dtype import DTypeLike
from ..io import DataBatch, DataDesc, DataIter
from ..io._shuffles import Shuffles
from ..io._state import State, check_state, make_state


def encode_sentences(
    sentences: Iterable[Iterable[Any]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Any = "\n",
    start_label: int = 0,
    unknown_token: Any = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Returns the sentences as ids, and the vocabulary.

    Without `vocab`, words are numbered from `start_label` as they come, and `invalid_key` has
    `invalid_label`. With it, a word that it lacks counts as `unknown_token`, which is added to it
    if need be; if there is no such token, that is an error.
    """
    ids = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *ids.values()}
    free = (i for i in itertools.count(start_label) if i not in taken)

    def encode(word: Any, sentence: int) -> int:
        if vocab is not None and word not in ids:
            if unknown_token is None:
                raise ValueError(f"sentence {sentence} has {word!r}, which is not in vocab")
            word = unknown_token
        if word not in ids:
            ids[word] = next(free)
        return ids[word]

    return [[encode(word, i) for word in words] for i, words in enumerate(sentences)], ids


class BucketSentenceIter(DataIter):
    """Shuffled batches for a language model: each word's label is the next word.

    A sentence is padded with `invalid_label` to the least of `buckets` that holds it, or else
    dropped. By default each length that fills a batch is a bucket. A batch comes from one bucket,
    its `bucket_key`, and what does not fill a batch waits for another epoch. `layout` is NT or TN.
    """

    provide_data: list[DataDesc]
    provide_label: list[DataDesc]

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
        layout: str = "NT",
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, got {batch_size}")
        if layout.find("N") not in (0, 1):
            raise ValueError(f"layout must be NT or TN, got {layout!r}")
        super().__init__(batch_size)
        self.invalid_label, self.dtype, self.layout = invalid_label, dtype, layout
        self.data_name, self.label_name = data_name, label_name
        if not buckets:
            counts = Counter(map(len, sentences))
            buckets = [n for n, count in counts.items() if n and count >= batch_size]
        members = _by_bucket(sentences, sorted(buckets))
        self.buckets = sorted(members)
        self.default_bucket_key = self.buckets[-1]
        #: For each bucket, a row for each sentence. A last column of padding serves the labels.
        self._rows = [_padded(members[n], n + 1, invalid_label) for n in self.buckets]
        self.provide_data = self._describe(data_name, self.default_bucket_key)
        self.provide_label = self._describe(label_name, self.default_bucket_key)
        self._shuffles = Shuffles()
        self._unshuffle()
        self.reset()

    def reset(self) -> None:
        self._shuffles.apply(self._shuffle)
        self._taken = 0

    def get_state(self) -> State:
        shuffles = self._shuffles.get_state()
        return make_state("BucketSentenceIter", self._setup(), shuffles=shuffles, taken=self._taken)

    def set_state(self, state: State) -> None:
        check_state(state, "BucketSentenceIter", self._setup())
        self._unshuffle()
        self._shuffles.replay(state["shuffles"], self._shuffle)
        self._taken = state["taken"]

    def next(self) -> DataBatch:
        if self._taken == len(self._batches):
            raise StopIteration
        bucket, first = self._batches[self._taken]
        self._taken += 1
        rows = self._rows[bucket][self._orders[bucket][first : first + self.batch_size]]
        data, label = (
            nd.array(words.T if self.layout.find("N") else words, dtype=self.dtype)
            for words in (rows[:, :-1], rows[:, 1:])
        )
        length = rows.shape[1] - 1
        return DataBatch(
            [data],
            [label],
            pad=0,
            bucket_key=length,
            provide_data=self._describe(self.data_name, length),
            provide_label=self._describe(self.label_name, length),
        )

    def _setup(self) -> State:
        return {
            "buckets": [int(length) for length in self.buckets],
            "sentences": [len(rows) for rows in self._rows],
            "batch_size": int(self.batch_size),
        }

    def _unshuffle(self) -> None:
        self._orders = [np.arange(len(rows)) for rows in self._rows]

    def _shuffle(self, generator: np.random.RandomState) -> None:
        batches = []
        for bucket, order in enumerate(self._orders):
            generator.shuffle(order)
            firsts = range(0, len(order) - self.batch_size + 1, self.batch_size)
            batches += [(bucket, first) for first in firsts]
        self._batches = [batches[i] for i in generator.permutation(len(batches))]

    def _describe(self, name: str, length: int) -> list[DataDesc]:
        shape = (length, self.batch_size) if self.layout.find("N") else (self.batch_size, length)
        return [DataDesc(name, shape, layout=self.layout)]


def _by_bucket(
    sentences: Sequence[Sequence[int]], buckets: list[int]
) -> dict[int, list[Sequence[int]]]:
    members = defaultdict(list)
    for sentence in sentences:
        if (place := bisect.bisect_left(buckets, len(sentence))) < len(buckets):
            members[buckets[place]].append(sentence)
    if not members:
        raise ValueError(f"none of the {len(sentences)} sentences fits in the buckets {buckets}")
    if dropped := len(sentences) - sum(map(len, members.values())):
        logging.warning("Dropped %d sentences of more than %d words", dropped, buckets[-1])
    return members


def _padded(sentences: list[Sequence[int]], width: int, filler: int) -> np.ndarray[Any, Any]:
    rows = np.full((len(sentences), width), filler, np.int64)
    for row, sentence in zip(rows, sentences, strict=True):
        row[: len(sentence)] = sentence
    return rows
