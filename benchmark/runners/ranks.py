"""The program of each rank in the `distributed` suite. Rank 0 prints the times."""

import json
import sys
from functools import partial

import numpy as np

import plait as mx

from ..harness import PLAIT, BenchmarkError, compare
from .base import Workload
from .module import ModuleRunner


def main(network: str, batch_size: int, rounds: int) -> None:
    store = mx.kv.create("dist_sync")

    def load(batch_size: int, kvstore: object = "local") -> ModuleRunner:
        runner = ModuleRunner("plait", kvstore)
        runner.load(*Workload(network, batch_size, training=True))
        return runner

    def per_image(runner: ModuleRunner | None, images: int) -> float:
        """A rank that has no runner sleeps at the next barrier meanwhile."""
        store.barrier()
        return runner.milliseconds_per_step(1) / images if runner else 0

    together = load(batch_size, store)
    combined = batch_size * store.num_workers
    alone = {size: None if store.rank else load(size) for size in (batch_size, combined)}

    # The ranks have equal batches, so they must learn as one does.
    outputs = together.first_outputs(2)
    reference = alone[batch_size]
    if reference and not np.allclose(outputs, reference.first_outputs(2), rtol=1e-3, atol=1e-7):
        raise BenchmarkError("the ranks' results differ from those of one")

    systems = {PLAIT: partial(per_image, together, combined)}
    systems |= {f"one rank, batch {n}": partial(per_image, one, n) for n, one in alone.items()}
    samples = compare(network, "ms", systems, rounds).samples
    if store.rank == 0:
        print(json.dumps(samples))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
