"""scripts/gpu-check: what it counts as a pass, and that no stage can hold up the others."""

import io
import os
import re
import shutil
import sys
import tarfile
import time
from pathlib import Path

import pytest

from benchmark.suites import gpu as gpu_suite
from gpu_check import ROOT, CheckError, archive, judges, plan, stages
from gpu_check.stages import FAILED, NOT_RUN, PASSED, Report, Stage


def shell(name, script, needs=()):
    return Stage(name, [["sh", "-c", script]], "log", 1, judges.by_status, needs)


def run(folder, seconds, *planned):
    report = Report(folder, "Title", planned)
    stages.run_stages(planned, os.environ, time.monotonic() + seconds, report)
    return report.outcomes


def is_running(pid):
    try:
        return Path("/proc", pid, "cmdline").read_bytes() != b""  # A zombie has none.
    except OSError:
        return False


def test_a_failure_stops_only_the_stages_that_need_it(tmp_path):
    outcomes = run(
        tmp_path,
        300,
        Stage("first", [["sh", "-c", "echo broken; exit 3"], ["true"]], "log", 1, judges.by_status),
        shell("dependent", "echo ran", needs=["first"]),
        Stage("absent", [[tmp_path / "absent"]], "log", 1, judges.by_status),
        shell("last", f"grep -c FAILED {tmp_path}/summary.txt"),
    )
    assert outcomes == {
        "first": (FAILED, "status 3: broken"),
        "dependent": (NOT_RUN, "needs 'first'"),
        "absent": (FAILED, f"cannot run {tmp_path}/absent: No such file or directory"),
        "last": (PASSED, "2"),  # The table was on disk before the end.
    }


def test_a_hang_is_ended_with_its_children_and_leaves_time_for_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "_GRACE_SECONDS", 0.1)
    hang = shell("hang", "trap '' INT; sleep 600 & echo $!; wait")
    outcomes = run(tmp_path, 100, hang, shell("next", "echo fine")._replace(share=49))
    assert outcomes == {"hang": (FAILED, "stopped at its limit of 2 s"), "next": (PASSED, "fine")}

    child = re.search(r"\d+", (tmp_path / "log").read_text())[0]
    deadline = time.monotonic() + 30
    while is_running(child):
        assert time.monotonic() < deadline


TESTS_PASS = "======= 7 passed, 1 skipped in 3.21s =======\n"
CLEAN = "========= ERROR SUMMARY: 0 errors\n"
REFUSAL = '========= Error: Device not supported. Please refer to the "Supported Devices" section\n'
NO_CUDA = "========= Error: Target application terminated before first instrumented API call\n"
VERDICT = "  Plait is 1.05 times as fast as the best peer; the target of 1.1 is"

JUDGEMENTS = [  # judge, exit status, output, outcome
    (judges.pytest, 0, TESTS_PASS, PASSED),
    (judges.pytest, 0, "======= 8 skipped in 0.10s =======\n", FAILED),
    (judges.pytest, 1, "======= 1 failed, 7 passed in 63.21s (0:01:03) =======\n", FAILED),
    (judges.pytest, -11, TESTS_PASS, FAILED),
    (judges.pytest, 0, "", FAILED),
    (judges.sanitizer, 0, TESTS_PASS + CLEAN, PASSED),
    (judges.sanitizer, 0, TESTS_PASS + "========= ERROR SUMMARY: 1 error\n", FAILED),
    (judges.sanitizer, 1, "======= 1 failed in 3.21s =======\n" + CLEAN, FAILED),
    (judges.sanitizer, 0, TESTS_PASS + NO_CUDA, FAILED),
    (judges.sanitizer, 0, REFUSAL + TESTS_PASS + CLEAN, NOT_RUN),
    (judges.demo, 0, "Test accuracy: 90.12% on 10,000 images\n", PASSED),
    (judges.demo, 0, "Test accuracy: 10.00% on 10,000 images\n", FAILED),
    (judges.demo, -6, "Test accuracy: 90.12% on 10,000 images\n", FAILED),
    (judges.benchmark, 0, f"{VERDICT} met\n\n", PASSED),
    (judges.benchmark, 0, f"{VERDICT} missed\n\n", FAILED),
]


@pytest.mark.parametrize("judge, status, output, expected", JUDGEMENTS)
def test_what_counts_as_a_pass(judge, status, output, expected):
    assert judge(status, output).status == expected


def test_every_case_of_the_gpu_suite_is_timed():
    assert plan.BENCHMARK_CASES.keys() == gpu_suite.CASES.keys()


def test_every_library_that_setup_installs_is_packed():
    listed = re.search(r"packages=\((.*?)\)", (ROOT / "scripts/setup").read_text(), re.DOTALL)[1]
    libraries = {name for name in listed.split() if name.endswith("-dev")}
    assert libraries
    assert libraries <= set(archive.DEBIAN_PACKAGES)


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="packing needs Debian's packages")
def test_what_is_packed_needs_nothing_outside_the_archive():
    files = archive._files_of(archive._with_dependencies(archive.DEBIAN_PACKAGES))
    assert [path for path in files if path.is_symlink() and path.readlink().is_absolute()] == []
    assert "stdio.h" not in {path.name for path in files}


@pytest.mark.skipif(sys.version_info < (3, 11, 4), reason="tarfile has no filters")
class TestUnpack:
    def test_tools_are_pointed_at_the_prefix_first(self, tmp_path, monkeypatch):
        with tarfile.open(tmp_path / "archive", "w:xz") as tar:
            for name, content in [("usr/lib/a/libx.so.1", b""), ("usr/x.pc", b"libdir=/usr/lib")]:
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        monkeypatch.setenv("LD_LIBRARY_PATH", "/driver")
        prefix = tmp_path / "prefix"
        env = archive.unpack(tmp_path / "archive", prefix)
        assert env["LD_LIBRARY_PATH"] == f"{prefix}/usr/lib/a:/driver"
        assert (prefix / "usr/x.pc").read_text() == f"libdir={prefix}/usr/lib"

    def test_a_missing_or_damaged_archive_is_named(self, tmp_path):
        with pytest.raises(CheckError, match="archive is missing: make it with --pack"):
            archive.unpack(tmp_path / "archive", tmp_path / "prefix")
        (tmp_path / "archive").write_text("not an archive")
        with pytest.raises(CheckError, match="archive is damaged"):
            archive.unpack(tmp_path / "archive", tmp_path / "prefix")
