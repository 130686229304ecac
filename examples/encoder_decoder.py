"""Trains an encoder-decoder with attention on parallel data, and decodes by beam search.

    python examples/encoder_decoder.py train.tsv test.tsv
    python examples/encoder_decoder.py train.conllu test.conllu

Each line holds a source, a tab and its target. From a CoNLL-U file it learns each word's lemma,
given its part of speech. Tokens are characters, or with --words whatever lies between spaces. The
score counts only the test sources that training has not seen.
"""

import argparse
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import plait as mx
from plait import nd, sym

BOS, EOS, UNKNOWN = range(3)

Tokens = tuple[str, ...]
Packed = tuple[sym.Symbol, sym.Symbol]


class Pair(NamedTuple):
    source: Tokens
    target: Tokens
    #: The encoder reads these before the source.
    hints: Tokens


def read_pairs(path: Path, by_words: bool) -> list[Pair]:
    """The distinct pairs, in their order."""
    is_conllu = path.suffix == ".conllu"
    pairs = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        fields = line.split("\t")
        if not (fields[0].isdigit() if is_conllu else line.strip()):
            continue
        texts = fields[1:3] if is_conllu else fields
        if len(texts) != 2:
            raise ValueError(f"line {number} of {path} must have a source, a tab and a target")
        source, target = (tuple(text.split() if by_words else text) for text in texts)
        pairs.append(Pair(source, target, tuple(f"<{tag}>" for tag in fields[3:4])))
    if not pairs:
        raise ValueError(f"{path} has no pairs")
    return list(dict.fromkeys(pairs))


class Vocabulary:
    def __init__(self, texts: Iterable[Tokens]) -> None:
        self.tokens = ["<s>", "</s>", "?", *sorted({token for text in texts for token in text})]
        self._ids = {token: i for i, token in enumerate(self.tokens) if i > UNKNOWN}

    def ids(self, text: Tokens) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in text]


class Network:
    """A GRU in each direction over the source, and one over the target that attends to them."""

    def __init__(self, num_tokens: int, size: int) -> None:
        self._num_tokens, self._size = num_tokens, size
        self._table = sym.var("embed_weight", init=mx.init.Normal(1))
        offsets = sym.var("source_offsets")
        source = self._embed(sym.var("source")), offsets
        onward, backward = (self._encode(source, reverse) for reverse in (False, True))
        states = sym.concat(onward, backward, source[0])
        self._statics = [(states, offsets), (self._dense(states, "key"), offsets)]
        summary = sym.SequenceLast(backward, offsets, packed=True, select_first=True)
        # The second memory is what the step before has attended to.
        self._memories = [sym.tanh(self._dense(summary, "boot")), mx.sequence.Memory(3 * size)]

    def loss(self) -> Any:
        """For each target token, given the true one before it."""
        previous = sym.var("previous"), sym.var("target_offsets")
        logs = sym.recurrent_group(self._decode, previous, self._statics, self._memories)
        return sym.MakeLoss(-sym.pick(logs, sym.var("target")))

    def search(self, beam_size: int, max_length: int) -> sym.Symbol:
        """The best target of each source."""

        def step(*values: Any) -> tuple[Any, Any]:
            logs, memories = self._decode(*values)
            return sym.exp(logs), memories

        return sym.generate(step, self._statics, self._memories, BOS, EOS, beam_size, 1, max_length)

    def _embed(self, ids: sym.Symbol) -> Any:
        return sym.Embedding(ids, self._table, self._num_tokens, self._size)

    def _dense(self, x: sym.Symbol, name: str, width: int | None = None) -> Any:
        return sym.FullyConnected(x, num_hidden=width or self._size, name=name)

    def _gru(self, x: sym.Symbol, h: sym.Symbol, name: str) -> Any:
        return sym.gru_step(self._dense(x, f"{name}_input", 3 * self._size), h, name=name)

    def _encode(self, source: Packed, reverse: bool) -> sym.Symbol:
        def step(x: sym.Symbol, h: sym.Symbol) -> tuple[Any, Any]:
            h = self._gru(x, h, "backward" if reverse else "onward")
            return h, h

        return sym.recurrent_group(step, source, None, mx.sequence.Memory(self._size), reverse)

    def _attend(self, h: sym.Symbol, source: Packed, keys: Packed) -> Any:
        states, offsets = source
        queries = sym.sequence_expand(self._dense(h, "query"), offsets, states)
        scores = self._dense(sym.tanh(keys[0] + queries), "score", 1)
        weighted = sym.broadcast_mul(states, sym.sequence_softmax(scores, offsets))
        return sym.sequence_pool(weighted, offsets, pool_type="sum")

    def _decode(
        self, token: sym.Symbol, source: Packed, keys: Packed, h: sym.Symbol, seen: sym.Symbol
    ) -> tuple[Any, Any]:
        h = self._gru(sym.concat(self._embed(token), seen), h, "decoder")
        seen = self._attend(h, source, keys)
        features = sym.Dropout(sym.concat(h, seen), p=0.2)
        return sym.log_softmax(self._dense(features, "out", self._num_tokens)), [h, seen]


def in_batches(pairs: Sequence[Pair], size: int) -> Iterator[Sequence[Pair]]:
    return (pairs[first : first + size] for first in range(0, len(pairs), size))


def sources_of(pairs: Sequence[Pair], vocabulary: Vocabulary) -> dict[str, Any]:
    sources = [vocabulary.ids(pair.hints + pair.source) for pair in pairs]
    ids, offsets = mx.sequence.pack([*ids, EOS] for ids in sources)
    return {"source": ids, "source_offsets": offsets}


def batch_of(pairs: Sequence[Pair], vocabulary: Vocabulary) -> dict[str, Any]:
    targets = [vocabulary.ids(pair.target) for pair in pairs]
    previous, offsets = mx.sequence.pack([BOS, *ids] for ids in targets)
    target, _ = mx.sequence.pack([*ids, EOS] for ids in targets)
    rest = {"previous": previous, "target": target, "target_offsets": offsets}
    return sources_of(pairs, vocabulary) | rest


def bind(loss: sym.Symbol, batch: dict[str, nd.NDArray]) -> mx.executor.Executor:
    """One executor serves batches of every size."""
    requests = {name: "null" if name in batch else "write" for name in loss.list_arguments()}
    shapes: dict[str, Any] = {name: array.shape for name, array in batch.items()}
    executor = loss.simple_bind(mx.current_context(), requests, **shapes)
    initialize, attrs = mx.init.Xavier(), loss.attr_dict()
    for name, array in executor.arg_dict.items():
        if name not in batch:
            initialize(mx.init.InitDesc(name, attrs.get(name)), array)
    return executor


def decode(
    search: sym.Symbol, weights: dict[str, Any], pairs: Sequence[Pair], vocabulary: Vocabulary
) -> Iterator[Tokens]:
    for batch in in_batches(pairs, 256):
        ids, offsets, _ = search.eval(**weights | sources_of(batch, vocabulary))
        for result in mx.sequence.unpack(ids, offsets):
            yield tuple(vocabulary.tokens[i] for i in result.asnumpy() if i != EOS)


def score(guesses: Iterable[Tokens], pairs: Sequence[Pair]) -> str:
    hits = np.array([guess == pair.target for guess, pair in zip(guesses, pairs, strict=True)])
    changed = [hit for hit, pair in zip(hits, pairs, strict=True) if pair.source != pair.target]
    of_changed = (
        f", {np.mean(changed):.1%} of those that differ from their source" if changed else ""
    )
    return f"{hits.mean():.1%} right{of_changed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--words", action="store_true", help="split at spaces, not into characters")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--size", type=int, default=64, help="that of the embeddings and states")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rate", type=float, default=0.005, help="the first learning rate")
    parser.add_argument("--beam", type=int, default=4)
    args = parser.parse_args()
    if min(args.epochs, args.size, args.batch, args.beam) < 1:
        parser.error("--epochs, --size, --batch and --beam must be at least 1")
    try:
        train, test = read_pairs(args.train, args.words), read_pairs(args.test, args.words)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    known = {pair.source for pair in train}
    held_out = [pair for pair in test if pair.source not in known]
    if not held_out:
        parser.error(f"every source in {args.test} is in {args.train} too")

    mx.random.seed(0)
    rng = np.random.default_rng(0)
    vocabulary = Vocabulary(text for pair in train for text in pair)
    network = Network(len(vocabulary.tokens), args.size)
    search = network.search(args.beam, 1 + max(len(pair.target) for pair in train))
    first = batch_of(train[: args.batch], vocabulary)
    executor = bind(network.loss(), first)
    weights = {name: array for name, array in executor.arg_dict.items() if name not in first}
    gradients: dict[str, Any] = executor.grad_dict
    optimizer = mx.optimizer.Adam(rescale_grad=1 / args.batch, clip_gradient=1)
    update = mx.optimizer.get_updater(optimizer)

    print(f"{len(train)} pairs to train on, and {len(held_out)} held out")
    print(f"copying the source: {score((pair.source for pair in held_out), held_out)}")
    for epoch in range(args.epochs):
        start = time.perf_counter()
        optimizer.set_learning_rate(args.rate * (1 - epoch / args.epochs))
        total = nd.zeros(1)
        for pairs in in_batches([train[i] for i in rng.permutation(len(train))], args.batch):
            total += executor.forward(is_train=True, **batch_of(pairs, vocabulary))[0].sum()
            executor.backward()
            for i, (name, weight) in enumerate(weights.items()):
                update(i, gradients[name], weight)
        guesses = list(decode(search, weights, held_out, vocabulary))
        print(
            f"epoch {epoch + 1}: loss {total.asscalar() / len(train):.3f} for each pair,"
            f" {time.perf_counter() - start:.0f} s; held out: {score(guesses, held_out)}",
            flush=True,
        )

    join = (" " if args.words else "").join
    samples = [(p, g) for p, g in zip(held_out, guesses, strict=True) if p.source != p.target]
    for pair, guess in samples[:8]:
        print(f"{join(pair.source)} -> {join(guess)} (wanted: {join(pair.target)})")


if __name__ == "__main__":
    main()
