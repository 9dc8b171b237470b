"""In most of these tables the target is noise, which only a leak would let a model predict."""

import json

import numpy as np
import polars as pl
import pytest

MEMORISE = "--set n_hidden=300 --set alpha=1e-6 --set weight_scale=5"


@pytest.fixture
def noise(rng):
    frame = pl.DataFrame(rng.normal(size=(80, 5)))
    return frame.with_columns(y=rng.integers(2, size=80), person=np.arange(80) + 100)


def test_copies_stay_on_one_side_even_with_identifiers_of_their_own(shell, noise):
    frame = pl.concat([noise.drop("person")] * 3).with_columns(id=np.arange(240) * 7)
    summary = shell.fit(frame, MEMORISE)
    assert "160 repeated rows" in summary["validation"]
    assert summary["accuracy"] < 0.7
    assert summary["margin"] > 0.09  # that of 80 rows
    assert shell.json("evaluate m.elm data.csv")["accuracy"] == 1


def test_in_a_table_of_few_cells_copies_are_split(shell, rng):
    a, b = rng.integers(2, size=(2, 100))
    assert shell.fit(pl.DataFrame({"a": a, "b": b, "y": a ^ b}))["accuracy"] == 1


def test_groups_stay_on_one_side(shell, noise, rng):
    # Too far apart to count as near-duplicates, but near enough to be recognised.
    traits = np.tile(rng.normal(size=(80, 20)), (3, 1)) + rng.normal(0, 0.4, (240, 20))
    visits = pl.DataFrame(traits).hstack(pl.concat([noise["y", "person"]] * 3))
    assert shell.fit(visits, "--set n_hidden=300 --set activation=rbf")["accuracy"] > 0.9
    summary = shell.fit(visits, "--set n_hidden=300 --set activation=rbf --group person")
    assert summary["accuracy"] < 0.7
    assert summary["columns"]["person"].startswith("not used")


def test_few_large_groups_are_all_scored_and_leave_a_wide_margin(shell, rng):
    site, x = np.arange(2700) % 3, rng.normal(size=2700)
    frame = pl.DataFrame({"site": site, "x": x, "y": x > np.array([0, 0.1, 2])[site]})
    summary = shell.fit(frame, "--group site")
    assert summary["scored_rows"] == 2700
    assert summary["margin"] > 0.1


def test_time_scores_the_latest_rows_wherever_they_are_in_the_file(shell, rng):
    day, x = rng.permutation(200), rng.normal(size=200)
    frame = pl.DataFrame({"day": np.datetime64("2024-01-01") + day, "x": x})
    summary = shell.fit(frame.with_columns(y=np.where(day < 160, x, -x)), "--time day --drop day")
    assert summary["scored_rows"] == 40
    assert summary["r2"] < -2
    assert "no better than the baseline" in summary["notes"][0]


def test_a_category_of_many_levels_is_not_learnt_from_held_out_rows(shell, rng):
    frame = pl.DataFrame({"shop": [f"s{k // 2}" for k in range(300)], "x": rng.normal(size=300)})
    assert shell.fit(frame.with_columns(y=rng.normal(size=300)))["r2"] < 0.05


def test_row_numbers_do_not_give_away_a_sorted_target(shell, noise):
    summary = shell.fit(noise.drop("person").sort("y").with_row_index("nr"))
    assert "numbers the rows" in summary["columns"]["nr"]
    assert summary["accuracy"] < 0.7


def test_nor_does_the_index_that_pandas_writes_with_shuffled_rows(shell, noise):
    frame = noise.drop("person").sort("y").with_row_index(" ").sample(70, shuffle=True, seed=0)
    summary = shell.fit(frame)
    assert "numbers the rows" in summary["columns"]["column 1"]
    assert summary["accuracy"] < 0.7


def test_a_column_that_gives_the_target_away_is_named(shell, blobs):
    assert shell.fit(blobs)["notes"] == []
    leaky = blobs.with_columns(refund=pl.when(y="yes").then(pl.col("a")))
    assert "Column 'refund' nearly gives the target away" in shell.fit(leaky)["notes"][0]


def test_scores_on_training_rows_come_with_a_warning(shell, blobs):
    shell.fit(blobs[:60])
    blobs[60:].write_csv("new.csv")
    assert "too good" in shell.json("evaluate m.elm data.csv")["notes"][0]
    assert shell.json("evaluate m.elm new.csv")["notes"] == []


@pytest.mark.parametrize("y", ["aabb", "aaab", "aabbc"])
def test_every_row_of_a_tiny_table_is_scored_and_rare_classes_count(shell, y):
    summary = shell.fit(pl.DataFrame({"x": [1.0, 1.1, 5.0, 5.1, 9.0][: len(y)], "y": list(y)}))
    assert summary["scored_rows"] == len(y)
    assert summary["margin"] > 0.5
    assert "hard to learn" in summary["notes"][0]
    assert y == "aabb" or summary["g_mean"] == 0


def test_a_mistyped_target_spoils_neither_the_model_nor_its_scores(shell, homes):
    clean = shell.fit(homes)
    factor = pl.when(pl.int_range(len(homes)) == 5).then(100).otherwise(1)
    homes.with_columns(pl.col("y") * factor).write_csv("typo.csv")
    result = shell(f"fit typo.csv --target y --json {shell.quick}")
    assert "'y' is far from all the others in 1 row" in result.stderr
    assert "in row 7" in result.stderr
    assert json.loads(result.stdout)["r2"] > clean["r2"] - 0.05
