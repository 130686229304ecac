"""The headline ratios, from the rows that `scripts/bench --json` writes."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

#: Each system's median, by suite and case.
Medians = dict[tuple[str, str], dict[str, float]]

# The systems that do the same work as Plait. The others, such as bare TBB, are there for scale.
_PEER = re.compile("MXNet|ONNX Runtime|PyTorch|NumPy|Taskflow|OpenMP|StarPU")

_TRAINED = {
    "mlp": "MLP",
    "lenet": "LeNet",
    "resnet-18": "ResNet-18",
    "resnet-50": "ResNet-50",
    "mobilenet-v2": "MobileNetV2",
}
_INFERRED = {
    "vgg-16": "VGG-16",
    "resnet-18": "ResNet-18",
    "inception-bn": "Inception-BN",
    "resnet-50": "ResNet-50",
    "mobilenet-v2": "MobileNetV2",
}


class Bar(NamedTuple):
    label: str
    #: How many times as fast as `peer` Plait is.
    ratio: float
    peer: str


def read_medians(files: Iterable[Path]) -> Medians:
    """A later file replaces a case whole, since only the times of one run compare."""
    medians: Medians = {}
    for file in files:
        run: Medians = {}
        for row in json.loads(file.read_text()):
            run.setdefault((row["suite"], row["case"]), {})[row["system"]] = row["median"]
        medians |= run
    return medians


def beside_best_peer(medians: Medians, label: str, suite: str, pattern: str) -> list[Bar]:
    """A bar for each case that matches, from the worst to the best."""
    bars = []
    for (its_suite, case), costs in medians.items():
        if its_suite == suite and re.fullmatch(pattern, case):
            best = min(filter(_PEER.match, costs), key=costs.__getitem__)
            bars.append(Bar(label, costs[best] / costs["Plait"], _PEER.match(best)[0]))
    if not bars:
        raise LookupError(f"no file has the case {pattern} of `scripts/bench {suite}`")
    return sorted(bars, key=lambda bar: bar.ratio)


def headlines(medians: Medians) -> dict[str, list[Bar]]:
    """The bars under each heading. One that stands for several cases is their worst, or says so."""

    def worst(label: str, suite: str, pattern: str) -> Bar:
        return beside_best_peer(medians, label, suite, pattern)[0]

    def summary(noun: str, suite: str, pattern: str) -> list[Bar]:
        bars = beside_best_peer(medians, "The worst of them", suite, pattern)
        mean = geometric_mean(bar.ratio for bar in bars)
        peers = ", ".join(sorted({bar.peer for bar in bars}))
        return [Bar(f"Mean of {len(bars)} {noun}", mean, peers), bars[0]]

    def inference(batch: int) -> list[Bar]:
        return [worst(name, "infer", f"{net}-batch-{batch}") for net, name in _INFERRED.items()]

    return {
        "A training step": [
            *(worst(name, "train", net) for net, name in _TRAINED.items()),
            worst("LSTM, equal lengths", "sequence", "lstm(-data-gradient)?"),
            worst("LSTM, real sentences", "sequence", "lstm-sentences"),
            worst("MLP with autograd", "ops", "mlp-imperative"),
        ],
        "Operators from Python": [
            *summary("calls", "ops", r"[\w-]+-(small|large)"),
            worst("a + b on 16 floats", "engine", r"a \+ b .*"),
        ],
        "Feeding and scheduling": [
            worst("Batches from JPEGs", "data", "images-.*, beside .*"),
            worst("An empty task", "engine", "empty task, (chain|fan-out|stencil|random)"),
        ],
        "Inference, batch 1": inference(1),
        "Inference, batch 16": inference(16),
        "The C predict API": summary("models", "predict", r"[\w-]+"),
    }
