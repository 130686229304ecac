"""Runs stages within a time limit, and keeps a table of how they went."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from . import ROOT, CheckError

PASSED, FAILED, NOT_RUN = "passed", "FAILED", "NOT RUN"

# The last part of a stage's time, in which pytest can still report what it has seen.
_GRACE_SECONDS = 3

Command = Sequence[str | Path]


class Outcome(NamedTuple):
    status: str
    detail: str


class Stage(NamedTuple):
    """Commands that run in order until one fails.

    Attributes:
        log: The file that their output is added to.
        share: Its claim on the time that is left, against those of the stages after it.
        judge: Gives the outcome from the exit status and the output.
        needs: All the earlier stages that must have passed, those that they need included.
    """

    name: str
    commands: Sequence[Command]
    log: str
    share: float
    judge: Callable[[int, str], Outcome]
    needs: Sequence[str] = ()


class Report:
    """The outcomes so far. They are always on disk too, in case the run is cut short."""

    def __init__(self, folder: Path, title: str, stages: Sequence[Stage]) -> None:
        self.folder = folder
        self.outcomes = {stage.name: Outcome(NOT_RUN, "not reached") for stage in stages}
        self._title = title
        self._seconds = dict.fromkeys(self.outcomes, 0.0)
        for stage in stages:
            (folder / stage.log).unlink(missing_ok=True)
        self._save()

    def record(self, name: str, outcome: Outcome, seconds: float) -> None:
        self.outcomes[name], self._seconds[name] = outcome, seconds
        self._save()

    def table(self) -> str:
        width = max(map(len, self.outcomes))
        rows = [
            f"{name:<{width}}  {status:<7}  {self._seconds[name]:4.0f} s  "
            + detail.replace("\n", "\n" + " " * (width + 19))
            for name, (status, detail) in self.outcomes.items()
        ]
        return "\n".join([self._title, *rows])

    def _save(self) -> None:
        (self.folder / "summary.txt").write_text(self.table() + "\n")


def choose(stages: Sequence[Stage], names: Sequence[str]) -> list[Stage]:
    """Those that are named, and those that they need. With no names, all."""
    by_name = {stage.name: stage for stage in stages}
    if unknown := [name for name in names if name not in by_name]:
        raise CheckError(f"there is no stage {unknown[0]!r}; the stages are {list(by_name)}")
    wanted = {each for name in names or by_name for each in (name, *by_name[name].needs)}
    return [stage for stage in stages if stage.name in wanted]


def run_stages(
    stages: Sequence[Stage], env: Mapping[str, str], deadline: float, report: Report
) -> None:
    """Ends by `deadline`, on the monotonic clock. Time that a stage leaves goes to the rest."""
    for index, stage in enumerate(stages):
        start = time.monotonic()
        limit = (deadline - start) * stage.share / sum(later.share for later in stages[index:])
        if unmet := [name for name in stage.needs if report.outcomes[name].status != PASSED]:
            outcome = Outcome(NOT_RUN, f"needs '{unmet[0]}'")
        else:
            print(f"{stage.name}: at most {limit:.0f} s, into {stage.log}", flush=True)
            outcome = _run_stage(stage, env, limit, report.folder / stage.log)
        report.record(stage.name, outcome, time.monotonic() - start)


def _run_stage(stage: Stage, env: Mapping[str, str], limit: float, path: Path) -> Outcome:
    deadline = time.monotonic() + limit - _GRACE_SECONDS
    with path.open("a+", errors="replace") as log:
        print(f"\n##### {stage.name}", file=log, flush=True)
        start, status = log.tell(), 0
        try:
            for command in stage.commands:
                if status := _run_command(command, env, deadline, log):
                    break
        except subprocess.TimeoutExpired:
            return Outcome(FAILED, f"stopped at its limit of {limit:.0f} s")
        except OSError as error:
            return Outcome(FAILED, f"cannot run {error.filename}: {error.strerror}")
        log.seek(start)
        return stage.judge(status, log.read())


def _run_command(command: Command, env: Mapping[str, str], deadline: float, log: IO[str]) -> int:
    process = subprocess.Popen(
        command,
        cwd=ROOT,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    try:
        return process.wait(deadline - time.monotonic())
    finally:
        # The whole group goes, so that nothing is left holding the GPU. No wait follows the kill:
        # a process that is stuck in the driver may never end.
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(_GRACE_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
