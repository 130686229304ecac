"""With several workers, a test that is marked `alone` overlaps no other."""

import itertools
import os
import shutil
import subprocess
import sys

from support.toolchain import ROOT

TESTS = """
import time
import pytest

@pytest.mark.parametrize("kind", ["shared", pytest.param("alone", marks=pytest.mark.alone)] * 6)
def test_log(kind):
    for event in ("starts", "ends"):
        with open("log", "a") as log:
            log.write(f"{kind} {event}\\n")
        time.sleep(0.02)
"""


def test_nothing_happens_while_a_test_runs_alone(tmp_path):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_log.py").write_text(TESTS)
    options = ["--numprocesses=2", "--dist=worksteal", f"--basetemp={tmp_path / 'temporary'}"]
    subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )
    events = (tmp_path / "log").read_text().splitlines()
    following = [after for event, after in itertools.pairwise(events) if event == "alone starts"]
    assert following == ["alone ends"] * 6
