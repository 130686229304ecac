import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "encoder_decoder.py"


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("suffix", "line", "options"),
    [("tsv", "{}\t{}", ["--words"]), ("conllu", "# text\n1\t{}\t{}\tX\n", [])],
    ids=["tsv", "conllu"],
)
def test_it_learns_to_reverse(suffix, line, options, tmp_path, rng):
    join = (" " if options else "").join
    paths = [tmp_path / f"{part}.{suffix}" for part in ("train", "test")]
    for path, count in zip(paths, [700, 150], strict=True):
        texts = [rng.choice(list("abcdefg"), rng.integers(3, 6)) for _ in range(count)]
        path.write_text("\n".join(line.format(join(text), join(text[::-1])) for text in texts))

    result = run(*paths, "--size=24", "--batch=16", "--epochs=4", "--rate=0.02", *options)
    assert result.returncode == 0, result.stderr
    copying, *_, last = map(float, re.findall(r"([\d.]+)% right", result.stdout))
    assert copying < 20
    assert last > 85


def test_a_bad_line_is_named(tmp_path):
    path = tmp_path / "pairs.tsv"
    path.write_text("a\tb\nc\n")
    result = run(path, path)
    assert result.returncode == 2
    assert "line 2 of" in result.stderr
