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
VERDICT = "case: median and range, in ms\n"
VERDICT += "  Plait is 1.05 times as fast as the best peer; the target of 1.1 is"

JUDGEMENTS = [  # judge, exit status, output, outcome
    (judges.pytest, 0, TESTS_PASS, PASSED),
    (judges.pytest, 0, "======= 8 skipped in 0.10s =======\n", FAILED),
    (judges.pytest, 1, "======= 1 failed, 7 passed in 63.21s (0:01:03) =======\n", FAILED),
    (judges.pytest, -11, TESTS_PASS, FAILED),
    (judges.pytest, 0, "", FAILED),
    (judges.pytest, 0, "======= 1 xpassed, 7 skipped in 0.10s =======\n", FAILED),
    (judges.google_test, 0, "[  PASSED  ] 10 tests.\n", PASSED),
    (judges.google_test, 0, "[  PASSED  ] 0 tests.\n", FAILED),
    (judges.google_test, 1, "[  PASSED  ] 9 tests.\n[  FAILED  ] 1 test, listed below:\n", FAILED),
    (judges.google_test, 0, "[ RUN      ] Streams.Exit\n", FAILED),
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
    (judges.benchmark, 0, "Suite gpu, on 16 threads\n", FAILED),
]


@pytest.mark.parametrize("judge, status, output, expected", JUDGEMENTS)
def test_what_counts_as_a_pass(judge, status, output, expected):
    assert judge(status, output).status == expected


def test_the_table_says_what_was_skipped(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        "def test_runs(): pass\n"
        "def test_ring(): pytest.skip('needs two GPUs')\n"
        "@pytest.mark.skip('needs two GPUs')\n"
        "def test_copy(): pass\n"
    )
    tests = [sys.executable, "-m", "pytest", "-rfEs", "-c", os.devnull, "-p", "no:cacheprovider"]
    listed = "[  PASSED  ] 4 tests.\n[  SKIPPED ] 1 test, listed below:\n[  SKIPPED ] Gpu.Peers"
    run(
        tmp_path,
        300,
        Stage("Python", [[*tests, tmp_path]], "log", 1, judges.pytest),
        Stage("C++", [["echo", listed]], "log", 1, judges.google_test),
    )
    lines = (tmp_path / "summary.txt").read_text().splitlines()[1:]
    assert [line[25:] for line in lines] == [
        "1 passed, 2 skipped",
        "2 not run: needs two GPUs",
        "4 passed",
        "not run: Gpu.Peers",
    ]


def test_a_chosen_stage_brings_those_that_it_needs():
    def chosen(*names):
        return [stage.name for stage in stages.choose(plan.check(), names)]

    assert chosen("operator table", "demo") == ["build", "GPU", "demo", "operator table"]
    assert chosen("C++ tests") == ["build", "C++ tests"]
    assert len(chosen()) == len(plan.check())
    with pytest.raises(CheckError, match=r"no stage 'table'.*'operator table'"):
        chosen("table")


def test_each_file_of_tests_is_in_one_stage():
    commands = [stage.commands[0] for stage in plan.check() if stage.judge is judges.pytest]

    def takes(command, file):
        def is_under(prefix):
            paths = [word.removeprefix(prefix) for word in command if word.startswith(prefix)]
            return any(map(file.is_relative_to, paths))

        return is_under("") and not is_under("--ignore=")

    files = [path.relative_to(ROOT) for path in ROOT.glob("tests/**/test_*.py")]
    assert {sum(takes(command, file) for command in commands) for file in files} == {1}


def test_every_case_of_the_gpu_suite_is_timed():
    assert plan.BENCHMARK_CASES.keys() == gpu_suite.CASES.keys()


def test_every_library_that_the_build_asks_for_is_packed():
    asked = set(re.findall(r"[\w-]+-dev\b", (ROOT / "cmake/Dependencies.cmake").read_text()))
    assert "libjpeg-dev" in asked
    assert asked - {"python3-dev", "pybind11-dev"} <= set(archive.debian_packages())


def test_the_page_names_every_package_that_collecting_the_tests_imports():
    imported = {
        name
        for path in [*ROOT.glob("tests/**/*.py"), *ROOT.glob("examples/*.py")]
        for name in re.findall(
            r"^(?:import|from) (\w+)(?:$|\.\w| as | import )", path.read_text(), re.M
        )
    }
    ours = {"benchmark", "examples", "plait", "support"}
    ours |= {path.stem for path in ROOT.glob("scripts/*")}
    needed = {"pillow" if name == "PIL" else name for name in imported - ours}
    named = re.findall(r"\w+", (ROOT / "docs/gpu-check.md").read_text().lower())
    assert "scipy" in needed
    assert needed - sys.stdlib_module_names <= set(named)


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="packing needs Debian's packages")
def test_what_is_packed_needs_nothing_outside_the_archive():
    files = archive._files_of(archive._with_dependencies(archive.debian_packages()))
    assert [path for path in files if path.is_symlink() and path.readlink().is_absolute()] == []
    assert "stdio.h" not in {path.name for path in files}


@pytest.mark.skipif(sys.version_info < (3, 11, 4), reason="tarfile has no filters")
class TestUnpack:
    def test_tools_are_pointed_at_the_prefix_first(self, tmp_path, monkeypatch):
        files = {"usr/lib/a/libx.so.1": b"", "usr/x.pc": b"libdir=/usr/lib"}
        files["usr/include/x86_64-linux-gnu/jconfig.h"] = b""
        with tarfile.open(tmp_path / "archive", "w:xz") as tar:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        monkeypatch.setenv("LD_LIBRARY_PATH", "/driver")
        prefix = tmp_path / "prefix"
        env = archive.unpack(tmp_path / "archive", prefix)
        assert env["LD_LIBRARY_PATH"] == f"{prefix}/usr/lib/a:/driver"
        assert env["CPLUS_INCLUDE_PATH"].startswith(f"{prefix}/usr/include/x86_64-linux-gnu")
        assert (prefix / "usr/x.pc").read_text() == f"libdir={prefix}/usr/lib"

    def test_a_missing_or_damaged_archive_is_named(self, tmp_path):
        with pytest.raises(CheckError, match="archive is missing: make it with --pack"):
            archive.unpack(tmp_path / "archive", tmp_path / "prefix")
        (tmp_path / "archive").write_text("not an archive")
        with pytest.raises(CheckError, match="archive is damaged"):
            archive.unpack(tmp_path / "archive", tmp_path / "prefix")
