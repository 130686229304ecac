import re

import numpy as np
import pytest

from examples import rank_queries
from examples.rank_queries import Item
from support.examples import SAVED_FORMS, refusal_of, run_example

ITEMS = "2 1:0.5 7:-1e2\n0 3:1  # café\n1\n"
LISTS = [[Item(2, None, {1: 0.5, 7: -100}), Item(0, None, {3: 1})], [Item(1, None, {})]]


def scores_of(printed):
    return {name: float(score) for name, score in re.findall(r"  (\w+) \w+ +([\d.]+)", printed)}


def test_it_learns_an_order_that_no_line_gives(tmp_path, rng, capsys):
    for name, queries in [("train", 150), ("test", 40)]:
        lines = []
        for query in range(queries):
            for x in rng.uniform(-2, 2, rng.integers(4, 12)):
                features = " ".join(f"{i}:{x + rng.normal(0, 0.1):.3f}" for i in range(12))
                lines.append(f"{int(2 * abs(x))} qid:{query} {features}")
        (tmp_path / name).write_text("\n".join(lines))

    run_example(rank_queries, tmp_path / "train", tmp_path / "test", "--epochs=8")
    scores = scores_of(capsys.readouterr().out)
    assert max(scores["random"], scores["linear"]) < 0.8
    assert scores["LambdaRank"] > 0.93


def test_it_beats_chance_on_real_queries(shared_data, capsys):
    files = [shared_data / "ranking" / f"rank.{part}" for part in ("train", "test")]
    run_example(rank_queries, *files, "--epochs=5")
    scores = scores_of(capsys.readouterr().out)
    assert min(scores["LambdaRank"], scores["linear"]) > scores["random"] + 0.1


def test_the_linear_baseline_finds_a_linear_rule(rng):
    x = rng.normal(size=(200, 3))
    x -= x.mean(axis=0)
    score = rank_queries.fit_linear([rank_queries.Query(x, x @ [1, -2, 0] + 9)])
    weights = score(rank_queries.nd.array(np.eye(3))).asnumpy()
    np.testing.assert_allclose(weights.ravel(), [1, -2, 0], atol=1e-3)


@pytest.mark.parametrize("save", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_files_are_read_as_people_save_them(save, tmp_path):
    (tmp_path / "items").write_bytes(save(ITEMS))
    (tmp_path / "items.query").write_bytes(save("2\n1\n"))
    assert rank_queries.read_lists(tmp_path / "items") == LISTS


def test_the_items_of_a_qid_need_not_be_neighbours(tmp_path):
    (tmp_path / "items").write_text("0 qid:a\n1 qid:b\n2 qid:a\n")
    lists = rank_queries.read_lists(tmp_path / "items")
    assert [[item.grade for item in items] for items in lists] == [[0, 2], [1]]


@pytest.mark.parametrize(
    "items, sizes, message",
    [
        (b"1 1:1\n\nhigh 1:1", "2", "items, line 3: the grade must be a finite number, got 'high'"),
        (b"-1 1:1", "1", "items, line 1: the grade must be from 0"),
        (b"1 1:0,5", "1", "items, line 1: feature 1 must be a finite number, got '0,5'"),
        (b"1 1:nan", "1", "items, line 1: feature 1 must be a finite number"),
        (b"1 0.5 0.7", "1", "items, line 1: expected feature:value"),
        (b"1 2:1 2:3", "1", "items, line 1: feature 2 is given twice"),
        (b"1 1:1\n\xff", "2", "items, line 2: 'utf-8' codec"),
        (b"1 qid:1\n0 1:1", None, "items, line 2: there is no qid"),
        (b"1 1:1", None, "items.query must give the size"),
        (b"1 1:1", "\n1.5", "items.query, line 2: expected the number of items"),
        (b"1 1:1", "2", "items.query counts 2 items, but"),
        (b"1", "1", "no features"),
        (b"# Nothing.", "", "items has no items"),
    ],
)
def test_a_fault_is_named(items, sizes, message, tmp_path, capsys):
    (tmp_path / "items").write_bytes(items)
    if sizes is not None:
        (tmp_path / "items.query").write_text(sizes)
    assert message in refusal_of(rank_queries, capsys, *[tmp_path / "items"] * 2)
