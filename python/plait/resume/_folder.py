"""The files of a run, and how its workers agree on which of them count."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import _state_file
from ..base import MXNetError
from ..module._access import Workers

_KIND = "run"
_NAME = re.compile(r"save-(\d+)\.rank-(\d+)-of-(\d+)\.plait")


class Folder:
    """Saves are numbered from 1, and each has a file for every rank.

    A save counts once every rank has written its file, and only then do they delete the one before.
    So the lowest of the ranks' latest numbers is always that of a whole save. No rank reads the
    file of another, which lets each have a disk of its own.
    """

    def __init__(self, path: Path, workers: Workers | None) -> None:
        self._path = path
        self._workers = workers
        self._rank, self._count = (workers.rank, workers.count) if workers else (0, 1)
        self.is_alone = self._count == 1
        self._number = 0

    @property
    def file(self) -> Path:
        """This rank's file of the save that counts."""
        return self._file(self._number)

    def read(self) -> Any:
        """The content of the latest whole save, or None. It deletes nothing."""
        with self.together():
            self._path.mkdir(parents=True, exist_ok=True)
            own = max(self._numbers(), default=0)
        latest = [self.told_by(rank, own) for rank in range(self._count)]
        self._number = min(latest)
        if max(latest) > self._number + 1:
            raise MXNetError(
                f"cannot resume from '{self._path}': files are missing, as the latest saves of"
                f" the ranks have the numbers {latest}"
            )
        with self.together():
            return _state_file.load(self.file, _KIND) if self._number else None

    def write(self, content: object) -> None:
        """Adds a save. If any rank fails, all raise, and the one before still counts."""
        with self.together():
            if max(self._numbers(), default=0) > self._number:
                raise MXNetError(
                    f"another run has saved in '{self._path}' since this one did. Each needs its"
                    " own folder, and the ranks of one job need kvstore='dist_sync'"
                )
        try:
            with self.together():
                _state_file.save(self._file(self._number + 1), _KIND, content)
            self._number += 1
        finally:
            self.prune()

    def prune(self) -> None:
        """Deletes the other saves. Half of one must be gone before its number is used again."""
        with self.together():
            for number in self._numbers() - {self._number}:
                self._file(number).unlink(missing_ok=True)

    def told_by(self, rank: int, number: int) -> int:
        """The `number` that one rank passes."""
        return self._total(number if rank == self._rank else 0)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """No rank gets past this block until all have finished it, or if any fails in it."""
        try:
            yield
        except Exception:
            self._total(1)
            raise
        if self._total(0):
            raise MXNetError(f"another rank failed to use its checkpoint in '{self._path}'")

    def _total(self, number: int) -> int:
        return self._workers.total(number) if self._workers else number

    def _file(self, number: int) -> Path:
        return self._path / f"save-{number}.rank-{self._rank}-of-{self._count}.plait"

    def _numbers(self) -> set[int]:
        matches = (_NAME.fullmatch(path.name) for path in self._path.iterdir())
        files = [tuple(map(int, match.groups())) for match in matches if match]
        if others := {count for _, _, count in files} - {self._count}:
            raise ValueError(
                f"cannot resume from '{self._path}': the number of workers is {min(others)} in the"
                f" checkpoint, but {self._count} here"
            )
        return {number for number, rank, _ in files if rank == self._rank}
