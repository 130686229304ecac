"""Learning-rate schedules."""

import pytest

from plait.lr_scheduler import CosineScheduler, FactorScheduler, MultiFactorScheduler, PolyScheduler

SCHEDULES = [  # class, arguments besides base_lr=8, the rates from update 0
    (FactorScheduler, {"step": 2, "factor": 0.5}, [8, 8, 8, 4, 4, 2, 2, 1]),
    (FactorScheduler, {"step": 1, "factor": 0.5, "stop_factor_lr": 3}, [8, 8, 4, 3, 3]),
    (FactorScheduler, {"step": 9, "warmup_steps": 3, "warmup_begin_lr": 2}, [2, 4, 6, 8, 8]),
    (MultiFactorScheduler, {"step": [1, 4], "factor": 0.5}, [8, 8, 4, 4, 4, 2, 2]),
    (
        MultiFactorScheduler,
        {"step": [1], "factor": 0.5, "warmup_steps": 3, "warmup_mode": "constant"},
        [0, 0, 0, 4],
    ),
    (PolyScheduler, {"max_update": 4}, [8, 4.5, 2, 0.5, 0, 0]),
    (PolyScheduler, {"max_update": 4, "pwr": 1, "final_lr": 2, "warmup_steps": 2}, [0, 4, 8, 5, 2]),
    (CosineScheduler, {"max_update": 3, "final_lr": 4}, [8, 7, 5, 4, 4]),
]


@pytest.mark.parametrize("kind, arguments, rates", SCHEDULES)
class TestSchedule:
    def test_rates(self, kind, arguments, rates):
        schedule = kind(base_lr=8, **arguments)
        assert [schedule(update) for update in range(len(rates))] == pytest.approx(rates)

    def test_resumes_at_any_update(self, kind, arguments, rates):
        resumed = [kind(base_lr=8, **arguments)(update) for update in range(len(rates))]
        assert resumed == pytest.approx(rates)


@pytest.mark.parametrize(
    "kind, arguments, message",
    [
        (FactorScheduler, {"step": 0}, "step .* got 0"),
        (FactorScheduler, {"step": 1, "factor": 2}, "factor .* got 2"),
        (FactorScheduler, {"step": 1, "warmup_begin_lr": 1}, "exceeds base_lr"),
        (FactorScheduler, {"step": 1, "warmup_mode": "cubic"}, "got 'cubic'"),
        (MultiFactorScheduler, {"step": [3, 3]}, r"increasing order, got \[3, 3\]"),
        (CosineScheduler, {"max_update": 5, "warmup_steps": 5}, "must exceed warmup_steps"),
    ],
)
def test_bad_arguments(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(**arguments)
