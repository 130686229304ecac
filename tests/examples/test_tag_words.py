import re

import pytest

from examples import tag_words
from support.examples import SAVED_FORMS, refusal_of, run_example

TEXT = """# text = #1's café
1-2\t#1's\t_\t_
1\t#1\t_\tNUM\tCD
2\t's\t_\tPART\tPOS
2.1\tis\t_\tAUX\tVBZ
3\tcafé\t_\tNOUN\tNN

1\tNew York\t_\tPROPN\tNNP

"""
SENTENCES = [[("#1", "NUM"), ("'s", "PART"), ("café", "NOUN")], [("New York", "PROPN")]]


def shares_of(printed):
    """Those of the baseline and of the tagger."""
    return list(map(float, re.findall(r"([\d.]+)%", printed)))


def test_it_tags_new_words_by_their_endings_and_their_neighbours(tmp_path, rng, capsys):
    def phrase():
        stem = "".join(rng.choice(list("bdfkmaou"), 5))
        return [
            [(f"{stem}ly", "ADV")],
            [(f"{stem}ish", "ADJ")],
            [("the", "DET"), (stem, "NOUN")],
            [("to", "PART"), (stem, "VERB")],
        ][rng.integers(4)]

    for name, count in [("train", 200), ("test", 50)]:
        lines = []
        for _ in range(count):
            words = [word for _ in range(rng.integers(1, 5)) for word in phrase()]
            lines += [f"{i}\t{form}\t_\t{tag}" for i, (form, tag) in enumerate(words, 1)] + [""]
        (tmp_path / name).write_text("\n".join(lines))

    run_example(tag_words, tmp_path / "train", tmp_path / "test", "--epochs=5", "--hidden=16")
    baseline, tagger = shares_of(capsys.readouterr().out)
    assert baseline < 60
    assert tagger > 97


def test_two_epochs_tag_english_well(shared_data, capsys):
    files = [shared_data / "text" / f"en_ewt-ud-{part}.conllu" for part in ("dev", "test")]
    run_example(tag_words, *files, "--epochs=2", "--hidden=32")
    assert shares_of(capsys.readouterr().out)[1] >= 87


@pytest.mark.parametrize("save", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_files_are_read_as_people_save_them(save, tmp_path):
    (tmp_path / "words").write_bytes(save(TEXT))
    assert tag_words.read_sentences(tmp_path / "words") == SENTENCES


@pytest.mark.parametrize(
    "content, message",
    [
        (b"# A comment.\n1 a a DET", "words, line 2: expected a number, a form, a lemma and a tag"),
        (b"1\ta\t_\tX\n3\tb\t_\tX", "words, line 2: expected word number 1 or 2, got '3'"),
        (b"ID\tFORM\tLEMMA\tUPOS", "words, line 1: expected word number 1, got 'ID'"),
        (b"1\ta\t_\t_", "words, line 1: word 1 has no tag"),
        (b"1\t\t_\tX", "words, line 1: word 1 has no form"),
        (b"\n1\tcaf\xe9\t_\tX", "words, line 2: 'utf-8' codec"),
        (b"\n", "words has no sentences"),
        (None, "No such file"),
    ],
)
def test_a_fault_is_named(content, message, tmp_path, capsys):
    if content is not None:
        (tmp_path / "words").write_bytes(content)
    assert message in refusal_of(tag_words, capsys, *[tmp_path / "words"] * 2)
