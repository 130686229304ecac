"""Tags each word with its part of speech, by a bidirectional LSTM and a conditional random field.

    python examples/tag_words.py train.conllu test.conllu

The files are in CoNLL-U, as those of Universal Dependencies are. Of each word's line, only the
number, the form and the universal tag are read.
"""

import argparse
import itertools
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import plait as mx
from plait import sym

#: Words that stand for several others, and those that are only implied, have no tag to learn.
UNTAGGED_NUMBER = re.compile(r"\d+[-.]\d+")
UNKNOWN = 0
WIDTH = 64
DROPOUT = 0.5


class Word(NamedTuple):
    form: str
    tag: str


Sentence = list[Word]


def add_line(line: str, sentences: list[Sentence]) -> None:
    """A sentence starts at word number 1, so blank lines do not matter."""
    fields = [field.strip() for field in line.split("\t")]
    if not any(fields) or fields[0].startswith("#") or UNTAGGED_NUMBER.fullmatch(fields[0]):
        return
    if len(fields) < 4:
        raise ValueError(f"expected a number, a form, a lemma and a tag between tabs, got {line!r}")
    number, form, _, tag = fields[:4]
    if number == "1":
        sentences.append([])
    elif not sentences or number != str(len(sentences[-1]) + 1):
        expected = f"1 or {len(sentences[-1]) + 1}" if sentences else "1"
        raise ValueError(f"expected word number {expected}, got {number!r}")
    if not form or tag in ("", "_"):
        raise ValueError(f"word {number} has no {'tag' if form else 'form'}")
    sentences[-1].append(Word(form, tag))


def read_sentences(path: Path) -> list[Sentence]:
    sentences: list[Sentence] = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            add_line(line.decode("utf-8-sig"), sentences)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not sentences:
        raise ValueError(f"{path} has no sentences")
    return sentences


def words_of(sentences: Iterable[Sentence]) -> list[Word]:
    return [word for sentence in sentences for word in sentence]


def features_of(form: str) -> list[str]:
    """The word itself, and what it may share with others: its ends, and a shape such as Xx-9."""
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "9" if c.isdigit() else c for c in form
    )
    shape = "".join(kind for kind, _ in itertools.groupby(kinds))
    lower = form.lower()
    ends = [f"-{lower[-n:]}" for n in (1, 2, 3, 4)] + [f"{lower[:n]}-" for n in (1, 2, 3)]
    return [f"{place} {value}" for place, value in enumerate([lower, shape, *ends])]


class Vocabulary:
    """Numbers the features and tags of the training words."""

    def __init__(self, words: Sequence[Word]) -> None:
        counts = Counter(feature for word in words for feature in features_of(word.form))
        self.numbers = {feature: number for number, feature in enumerate(counts, UNKNOWN + 1)}
        self.counts = np.array([0, *counts.values()])
        self.tags = sorted({word.tag for word in words})

    def encode(self, sentence: Sentence) -> np.ndarray:
        features = (features_of(word.form) for word in sentence)
        return np.array([[self.numbers.get(f, UNKNOWN) for f in own] for own in features])

    def forget_some(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Hides the rarest most often, so that training meets unknown words too."""
        is_hidden = rng.random(features.shape) < 1 / (1 + 2 * self.counts[features])
        return np.where(is_hidden, UNKNOWN, features)


def make_network(vocabulary: Vocabulary, hidden: int) -> sym.Symbol:
    """Gives the loss of each sentence, and the best tags."""
    offsets, tags = sym.var("offsets"), len(vocabulary.tags)
    table = sym.var("table", init=mx.init.Normal(0.1))
    x = sym.Embedding(sym.var("features"), table, len(vocabulary.counts), WIDTH)
    x = sym.Dropout(sym.sum(x, axis=1), DROPOUT)
    x = sym.RNN(
        x,
        sym.var("lstm", init=mx.init.Uniform(hidden**-0.5)),
        offsets=offsets,
        mode="lstm",
        state_size=hidden,
        num_layers=1,
        bidirectional=True,
        packed=True,
    )
    scores = sym.FullyConnected(sym.Dropout(x, DROPOUT), num_hidden=tags, name="scores")
    moves = sym.var("moves", init=mx.init.Zero())
    loss = sym.crf_loss(scores, sym.var("label"), offsets, moves)
    return sym.Group([sym.MakeLoss(loss), sym.crf_decode(scores, offsets, moves)])


def make_batch(features: Sequence[np.ndarray], tags: Sequence[list[int]] = ()) -> mx.io.DataBatch:
    label = [mx.sequence.pack(tags)[0]] if tags else None
    return mx.io.DataBatch(list(mx.sequence.pack(features)), label)


def train(
    sentences: list[Sentence], vocabulary: Vocabulary, args: argparse.Namespace
) -> mx.mod.Module:
    rng = np.random.default_rng(args.seed)
    features = list(map(vocabulary.encode, sentences))
    tags = [[vocabulary.tags.index(word.tag) for word in sentence] for sentence in sentences]

    model = mx.mod.Module(make_network(vocabulary, args.hidden), ["features", "offsets"], ["label"])
    # Any batch will do for these shapes, since the module follows the size of each.
    model.bind([("features", features[0].shape), ("offsets", (2,))], [("label", (len(tags[0]),))])
    model.init_params(mx.init.Xavier())
    cuts = range(args.batch, len(sentences), args.batch)
    falling = mx.lr_scheduler.PolyScheduler(args.epochs * (len(cuts) + 1), args.rate, pwr=1)
    settings = {"learning_rate": args.rate, "lr_scheduler": falling, "rescale_grad": 1 / args.batch}
    model.init_optimizer(optimizer="adam", optimizer_params=settings)
    for epoch in range(args.epochs):
        start, loss = time.perf_counter(), mx.nd.zeros(1)
        for chosen in np.split(rng.permutation(len(sentences)), cuts):
            known = [vocabulary.forget_some(features[i], rng) for i in chosen]
            model.forward_backward(make_batch(known, [tags[i] for i in chosen]))
            model.update()
            loss += model.get_outputs()[0].sum()
        print(
            f"epoch {epoch + 1}: loss {float(loss) / sum(map(len, tags)):.3f} for each word,"
            f" {time.perf_counter() - start:.1f} s",
            flush=True,
        )
    return model


def predict(model: mx.mod.Module, vocabulary: Vocabulary, sentences: list[Sentence]) -> list[str]:
    found = []
    for first in range(0, len(sentences), 256):
        features = list(map(vocabulary.encode, sentences[first : first + 256]))
        model.forward(make_batch(features), is_train=False)
        found += [vocabulary.tags[tag] for tag in model.get_outputs()[1].asnumpy()]
    return found


def most_frequent_tags(seen: Sequence[Word], words: Sequence[Word]) -> list[str]:
    """The tag that each word had most often, in any case. For a new word, that of all words."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for form, tag in seen:
        counts[form.lower()][tag] += 1
    overall = Counter(tag for _, tag in seen)
    return [counts.get(word.form.lower(), overall).most_common(1)[0][0] for word in words]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path, help="the sentences to learn from")
    parser.add_argument("test", type=Path, help="the sentences to tag afterwards")
    parser.add_argument("--epochs", type=positive, default=15)
    parser.add_argument("--hidden", type=positive, default=100, help="the size of each direction")
    parser.add_argument("--batch", type=positive, default=16, help="the sentences in a batch")
    parser.add_argument("--rate", type=float, default=0.01, help="the first learning rate")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        training, test = read_sentences(args.train), read_sentences(args.test)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")

    mx.random.seed(args.seed)
    seen, words = words_of(training), words_of(test)
    vocabulary = Vocabulary(seen)
    print(
        f"{len(training)} sentences to learn from: {len(seen)} words, {len(vocabulary.tags)} tags"
    )
    results = {
        "most frequent tag": most_frequent_tags(seen, words),
        "BiLSTM-CRF": predict(train(training, vocabulary, args), vocabulary, test),
    }
    print(f"Right tags among {len(words)} test words:")
    for name, found in results.items():
        print(f"  {name:20}{np.mean(np.equal(found, [word.tag for word in words])):.1%}")


if __name__ == "__main__":
    main()
