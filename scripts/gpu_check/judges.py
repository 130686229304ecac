"""How each kind of stage is judged. An exit status of 0 is never enough for tests."""

import re
from collections import Counter

from .stages import FAILED, NOT_RUN, PASSED, Outcome

# The demo reaches 89% in one epoch on the CPU.
_LEAST_ACCURACY = 87


def by_status(status: int, output: str) -> Outcome:
    if status == 0:
        return Outcome(PASSED, _last_line(output))
    return _failure(status, output)


def build(status: int, output: str) -> Outcome:
    if status == 0:
        return Outcome(PASSED, "")
    first_error = re.search(r"^.*(\berror\b.*:|CMake Error).*", output, re.MULTILINE)
    return _failure(status, first_error[0] if first_error else output)


def pytest(status: int, output: str) -> Outcome:
    """Fails too if every test was skipped. It gives each reason for a skip a line."""
    counts = re.findall(r"^=+ (.+) in [\d.]+s", output, re.MULTILINE)
    if not counts:
        return _failure(status, output)
    reasons: Counter[str] = Counter()
    for count, reason in re.findall(r"^SKIPPED \[(\d+)\] \S+ (.*)", output, re.MULTILINE):
        reasons[reason] += int(count)
    lines = [counts[-1], *(f"{count} not run: {why}" for why, count in reasons.most_common())]
    has_passed = status == 0 and re.search(r"\d passed", counts[-1])
    return Outcome(PASSED if has_passed else FAILED, "\n".join(lines))


def google_test(status: int, output: str) -> Outcome:
    """Likewise, with a line for each test that was skipped."""
    passed = re.search(r"^\[  PASSED  \] ([1-9]\d*) test", output, re.MULTILINE)
    if status != 0 or not passed:
        return _failure(status, output)
    skipped = re.findall(r"^\[  SKIPPED \] (\S+\.\S+)$", output, re.MULTILINE)
    lines = [f"{passed[1]} passed", *(f"not run: {name}" for name in skipped)]
    return Outcome(PASSED, "\n".join(lines))


def sanitizer(status: int, output: str) -> Outcome:
    """pytest under compute-sanitizer."""
    if refusal := re.search(
        r"={9} (?:Error: )?(Device not supported|Failed to initialize.*)", output
    ):
        return Outcome(NOT_RUN, f"compute-sanitizer refused: {refusal[1]}")
    counts = re.findall(r"ERROR SUMMARY: (\d+) error", output)
    if not counts:
        return _failure(status, output)
    tests, errors = pytest(status, output), sum(map(int, counts))
    return Outcome(FAILED if errors else tests.status, f"{errors} memory errors; {tests.detail}")


def missing_sanitizer(_status: int, _output: str) -> Outcome:
    return Outcome(NOT_RUN, "compute-sanitizer is not installed")


def demo(status: int, output: str) -> Outcome:
    accuracy = re.search(r"Test accuracy: ([\d.]+)%", output)
    if status != 0 or not accuracy:
        return _failure(status, output)
    if float(accuracy[1]) < _LEAST_ACCURACY:
        return Outcome(FAILED, f"{accuracy[0]}, where {_LEAST_ACCURACY}% is the least expected")
    return Outcome(PASSED, accuracy[0])


def benchmark(status: int, output: str) -> Outcome:
    """Fails too if a target is missed, or nothing was timed."""
    if status != 0 or ": median and range" not in output:
        return _failure(status, output)
    verdict = " ".join(_last_line(output).split())
    return Outcome(FAILED if verdict.endswith("missed") else PASSED, verdict)


def _failure(status: int, output: str) -> Outcome:
    return Outcome(FAILED, f"status {status}: {_last_line(output)}")


def _last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2].strip()[:300]
