"""The code in the README and the docs works, and their links lead somewhere.

docs/writing.md gives the rules that are checked here.
"""

import functools
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import plait as mx
from support.child import run_child
from support.ranks import needs_mpi, run_ranks
from support.toolchain import ROOT, run

README = ROOT / "README.md"
DISTRIBUTED = ROOT / "docs" / "distributed.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGE = Path(mx.libinfo.find_lib_path()[0]).parent
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FOLDERS = "base|benchmark|cmake|docs|engine|examples|io|kvstore|ndarray|operator|predict|python"
PATH = re.compile(
    rf"(?<![\w/.-])(?:{FOLDERS}|scripts|storage|symbolic|tests)/[\w/.-]*[\w/](?![\w*{{])"
)


def blocks(page, *languages):
    return [code for language, code in FENCED.findall(page.read_text()) if language in languages]


def prose(page):
    return FENCED.sub("", page.read_text())


def each_page(has=lambda page: True):
    pages = list(filter(has, PAGES))
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# Code.


@each_page()
def test_every_block_names_a_language_that_is_checked(page):
    languages = {language for language, _ in FENCED.findall(page.read_text())}
    assert languages <= {"python", "c", "cpp", "sh", "text"}


@functools.cache
def sources(language):
    """Each source file of the project in that language, with its spaces taken out."""
    suffixes = {"python": {".py"}, "c": {".c"}, "cpp": {".h", ".cc", ".cu", ".cuh"}}[language]
    folders = [ROOT / name for name in ("examples", "operator", "tests")]
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix in suffixes]
    return ["".join(file.read_text().split()) for file in files]


def is_excerpt(code, language):
    """Whether one source file holds each of the block's paragraphs."""
    paragraphs = ["".join(paragraph.split()) for paragraph in code.split("\n\n")]
    return any(all(each in source for each in paragraphs) for source in sources(language))


def run_python(page):
    """Returns what the page prints. A block that imports Plait starts with no names."""
    codes = [code for code in blocks(page, "python") if not is_excerpt(code, "python")]
    runner = f"""
        names = {{}}
        for number, code in enumerate({codes!r}, 1):
            names = {{}} if "import plait" in code else names
            exec(compile(code, f"Python block {{number}}", "exec"), names)
    """
    return run_child(runner)


@each_page(lambda page: blocks(page, "python") and page not in (README, DISTRIBUTED))
def test_the_python_runs(page):
    run_python(page)


@needs_mpi
def test_the_distributed_example_runs_on_two_ranks():
    run_ranks(2, *blocks(DISTRIBUTED, "python"))
    assert Path("model-0010.params").exists()


def run_program(code, language):
    """Builds a C or C++ program against the package's libraries, and returns what it prints."""
    if language == "c":
        compiler, library = ["cc", "-std=c99", f"-I{PACKAGE}/include"], "plait_predict"
    else:
        Path("plait").symlink_to(ROOT)
        compiler, library = ["c++", "-std=c++17", "-I.", f"-I{ROOT}"], "plait_engine"
    Path(f"program.{language}").write_text(code)
    linking = [f"-L{PACKAGE}", f"-l{library}", f"-Wl,-rpath,{PACKAGE}"]
    run(*compiler, "-Wall", "-Werror", f"program.{language}", *linking, "-o", "program")
    return run("./program")


@each_page(lambda page: page != README and blocks(page, "c", "cpp"))
def test_the_c_and_cpp_run_or_are_excerpts(page):
    for language in ("c", "cpp"):
        for code in blocks(page, language):
            if "int main(" in code:
                run_program(code, language)
            else:
                assert is_excerpt(code, language), f"no source file has this:\n{code}"


def test_the_readmes_three_ways_give_one_answer():
    (program,) = blocks(README, "c")
    assert run_python(README).count("[[1. 5.]]") == 2
    assert run_program(program, "c") == "1 5\n"


# Command lines.


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def plait_commands(page):
    return [words[1:] for words in commands(page) if words[0] == "plait" and words[1] != "demo"]


def make_the_files_that_commands_name():
    pooled = mx.sym.Pooling(mx.sym.var("data"), global_pool=True, pool_type="avg")
    net = mx.sym.FullyConnected(pooled, num_hidden=2, no_bias=True, name="fc").softmax()
    mx.model.save_checkpoint("resnet-50", 0, net, {"fc_weight": mx.nd.ones((2, 3))}, {})
    Path("synset.txt").write_text("cat\ndog\n")
    for name in ["cat.jpg", *(f"photos/{kind}/{n}.jpg" for kind in "ab" for n in range(5))]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (32, 24)).save(name)

    scores = mx.sym.dot(mx.sym.var("user"), mx.sym.var("item"), transpose_b=True)
    mx.model.save_checkpoint("ranker", 0, scores, {}, {})
    for name in "uab":
        np.save(f"{name}.npy", np.ones((1, 4), np.float32))
    Path("train.py").write_text("import mxnet\n")


@each_page(plait_commands)
def test_the_plait_commands_run(page):
    make_the_files_that_commands_name()
    for arguments in plait_commands(page):
        run(sys.executable, "-m", "plait", *arguments)


@each_page(lambda page: "python examples/" in page.read_text())
def test_the_examples_have_the_options_that_are_shown(page):
    for line in map(" ".join, commands(page)):
        if call := re.search(r"python (examples/\S+)(.*)", line):
            source = (ROOT / call[1]).read_text()
            assert [x for x in re.findall(r" (--[\w-]+)", call[2]) if f'"{x}"' not in source] == []


# Links and paths.


@functools.cache
def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        stem = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.add(next(x for n in range(99) if (x := f"{stem}-{n}" if n else stem) not in found))
    return found


def links(page):
    """The file and the anchor of each link within the repository."""
    text = re.sub(r"`[^`\n]*`", "code", prose(page))
    for file, anchor in re.findall(r"(?<!\\)\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / file).resolve() if file else page, anchor


@each_page()
def test_links_lead_to_files_and_headings(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [f"{file.name}#{x}" for file, x in links(page) if x and x not in anchors(file)] == []


@each_page()
def test_the_paths_that_are_named_exist(page):
    code = [*re.findall(r"`([^`\n]+)`", prose(page)), *blocks(page, "sh")]
    assert [path for path in PATH.findall(" ".join(code)) if not (ROOT / path).exists()] == []


def test_the_readmes_table_names_every_page():
    table = README.read_text().partition("\n## Pages\n")[2].partition("\n## ")[0]
    named = {ROOT / file for file in re.findall(r"\]\((docs/[^)]+)\)", table)}
    assert named == {*(ROOT / "docs").glob("*.md"), *(ROOT / "docs").glob("*/README.md")}
