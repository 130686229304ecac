"""The cases of `scripts/bench sequence` share their steps, so a change to one can break another."""

import inspect
import pkgutil

import numpy as np
import pytest

from benchmark.harness import PLAIT, BenchmarkError
from benchmark.suites.sequence import CASES, check_results


@pytest.mark.parametrize("name", CASES)
def test_each_step_takes_the_options_of_its_case(name):
    assert PLAIT in CASES[name].systems
    for system in CASES[name].systems.values():
        inspect.signature(pkgutil.resolve_name(system.maker)).bind(**system.options)


@pytest.mark.parametrize("theirs", [[1, 2.1], [1, np.nan], [1]])
def test_a_peer_that_does_other_work_is_refused(theirs):
    with pytest.raises(BenchmarkError, match="differ"):
        check_results("case", {PLAIT: [np.array([1, 2])], "peer": [np.array(theirs)]}, 1e-3)
