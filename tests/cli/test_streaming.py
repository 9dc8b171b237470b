"""Files that are read in parts, against the same files held whole."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import elmwood
from elmwood.backend import HOST
from elmwood.cli import running_scores, validation
from elmwood.tabular import batches
from elmwood.tabular.files import delimited, formats, parquet, sample
from elmwood.tabular.files.table import FileOptions, Table

N_ROWS = 3000


@contextmanager
def in_parts():
    """So that 3000 rows are a large table, whose sample has 400."""
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in [
            (delimited, "BLOCK_CHARACTERS", 2**15),
            (delimited, "MIN_PART_ROWS", 1),
            (parquet, "PARQUET_CELLS", 2**11),
            (sample, "MAX_CELLS", 1),
            (sample, "MIN_SAMPLE_ROWS", 400),
            (validation, "MIN_SCORED_ROWS", 50),
            (batches, "MAX_BATCH_ROWS", 1100),
            (running_scores, "MAX_KEPT_VALUES", 6000),
        ]:
            patch.setattr(module, name, value)
        yield patch


@pytest.fixture
def learnt(monkeypatch):
    """The rows that each ELM was given, in a list for each `fit`."""
    fits, check = [], elmwood.ELMRegressor._check_rows

    def recording(self, X, y, weight, known, **options):
        fits.extend([[]] * (known is None))
        fits[-1].append(np.column_stack([X, y]))
        return check(self, X, y, weight, known, **options)

    monkeypatch.setattr(elmwood.ELMRegressor, "_check_rows", recording)
    return fits


@pytest.fixture
def asked(monkeypatch):
    """The rows that ELMs were scored on."""
    given, predict = [], elmwood.ELMRegressor.predict
    monkeypatch.setattr(
        elmwood.ELMRegressor, "predict", lambda self, X: given.append(X) or predict(self, X)
    )
    return given


@pytest.fixture
def values(rng):
    a, b = rng.normal(size=(2, N_ROWS)).round(5)
    return pl.DataFrame({"a": a, "b": b, "y": (a * b + rng.normal(0, 0.3, N_ROWS)).round(5)})


@pytest.fixture
def sorted_classes(values):
    y = np.array(["low", "mid", "top"])[np.digitize(values["y"], [-0.3, 0.3])]
    return values.with_columns(y=y).sort("y")


def late(cell, others):
    return pl.when(pl.int_range(N_ROWS) == N_ROWS - 30).then(pl.lit(cell)).otherwise(others)


def test_a_messy_file_is_read_as_in_memory_however_late_a_cell_comes(shell, sorted_classes):
    place = pl.int_range(N_ROWS)
    frame = sorted_classes.with_columns(
        nr=place + 1,
        stray=late("about 5", pl.col("b").cast(str).str.replace(".", ",", literal=True)),
        code=late("007", (place % 7).cast(str)),
        colour=late("green", pl.when(place % 2 == 0).then(pl.lit("red")).otherwise(pl.lit("a\nb"))),
        day=late("12/31/2024", pl.format("{}/{}/2024", place % 12 + 1, place % 11 + 1)),
        mass=late("1,5", pl.format("1,{}", place % 800 + 101)),
        y=late("rare", pl.when(place % 500 > 0).then("y")),
    )
    header, body = frame.write_csv(separator=";", decimal_comma=True).split("\n", 1)
    body = body.replace("\n0,5", f"\n{header}\n\n0,5")
    Path("data.csv").write_text(f"Sales; 2024\n\n{header}\n{body}\nSource: made up\n")
    command = f"fit data.csv --target y {shell.quick} --out"
    whole = shell.json(f"{command} whole.elm")
    with in_parts():
        parted = shell.json(f"{command} parted.elm")
    assert "random sample" in parted["validation"]
    for key in ("columns", "classes", "rows", "rows_without_target"):
        assert parted[key] == whole[key]
    assert sorted(parted["notes"]) == sorted(whole["notes"])
    assert elmwood.load("parted.elm").schema == elmwood.load("whole.elm").schema


def test_a_row_of_sums_is_known_from_all_parts(shell, values):
    values = values.select(pl.all().abs())
    with in_parts():
        assert shell.fit(pl.concat([values, values.sum()]))["rows"] == N_ROWS


def test_a_footer_is_found_above_whole_blocks_of_empty_rows(shell, values):
    Path("data.csv").write_text(values.write_csv() + "Total,5,5\n" + ",,\n" * 40_000)
    with in_parts():
        assert shell.json(f"fit data.csv --target y {shell.quick}")["rows"] == N_ROWS


def test_one_late_span_of_over_a_day_makes_durations(shell, sorted_classes):
    place = pl.int_range(N_ROWS)
    span = late("25:10", pl.format("{}:{}", place % 24, place % 49 + 10))
    with in_parts():
        assert shell.fit(sorted_classes.with_columns(span=span))["columns"]["span"] == "duration"


def test_a_block_may_start_like_compressed_data(shell, values):
    assert "x^2" in shell.fit(values[:50].rename({"a": "x^2"}))["columns"]


@pytest.mark.parametrize("position", [3, -1])
def test_a_target_that_starts_empty_keeps_its_position(shell, values, position):
    y = late(7, pl.when(pl.int_range(N_ROWS) > 2400).then((pl.col("y") > 0).cast(int)))
    values.with_columns(y=y).write_csv("data.csv", include_header=False)
    with in_parts():
        shell(f"fit data.csv --target {position} --out m.elm {shell.quick}")
    assert elmwood.load("m.elm").facts_["counts"][7] == 1


def test_a_row_group_is_not_decoded_anew_for_each_part(tmp_path, monkeypatch):
    frame = pl.DataFrame({"a": np.arange(40_000, dtype=np.float32)})
    frame.write_parquet(path := tmp_path / "data.parquet")
    reads, cut = [], pl.LazyFrame.slice
    monkeypatch.setattr(pl.LazyFrame, "slice", lambda *given: reads.append(1) or cut(*given))
    with in_parts():
        parts = list(formats.read_parts(path, FileOptions(), ()))
    whole = Table.concatenate(parts)
    assert whole.frame.equals(frame)
    assert whole.rows.to_list() == list(range(1, 40_001))
    assert len(parts) > 3 * len(reads)


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_each_row_is_learnt_once_and_copies_of_scored_rows_come_last(
    shell, values, learnt, asked, name
):
    frame = pl.concat([values[:1000]] * 3).with_columns(id=pl.format("r{}", pl.int_range(N_ROWS)))
    getattr(frame, f"write_{name[5:]}")(name)
    with in_parts():
        shell(f"fit {name} --target y {shell.quick}")
    (given,) = learnt
    assert_allclose(np.sort(np.vstack(given), 0), np.sort(frame["a", "b", "y"], 0))
    assert not np.isin(np.vstack(asked)[:, 0], np.vstack(given[:-1])[:, 0]).any()


@pytest.mark.parametrize("role", ["group", "time"])
def test_the_scored_model_sees_no_scored_group_or_later_row(
    shell, values, learnt, asked, rng, role
):
    key = rng.integers(500, size=N_ROWS)
    with in_parts():
        shell.fit(values.with_columns(a=key, key=key), f"--{role} key --drop key --set alpha=1")
    # Trial fits read only the sample, in one batch.
    first, final = (np.vstack(given)[:, 0] for given in learnt if len(given) > 1)
    scored = asked[0][:, 0]
    assert 0.7 * N_ROWS < len(first) < len(final) == N_ROWS
    assert not np.isin(scored, first).any()
    assert role == "group" or first.max() < scored.min()


def test_effects_come_from_all_rows_but_not_from_a_rows_own_target(shell, rng, learnt):
    shop, effect = rng.integers(100, size=N_ROWS), rng.normal(size=100)
    y, x = effect[shop] + rng.normal(0, 2, N_ROWS), rng.normal(size=N_ROWS)
    frame = pl.DataFrame({"shop": [f"s{k}" for k in shop], "x": x, "y": y})
    with in_parts():
        shell.fit(frame)
    encoded = elmwood.load("m.elm").encode(frame)[:, 0]
    assert abs(np.corrcoef(encoded, effect[shop])[0, 1]) > 0.85  # The sample alone gives 0.65.
    given = np.vstack(learnt[0][1:-1])
    truth = dict(zip(x, effect[shop], strict=True))
    noise = given[:, 2] - [truth[value] for value in given[:, 1]]
    assert abs(np.corrcoef(given[:, 0], noise)[0, 1]) < 0.05


def test_the_default_model_learns_a_sorted_file(shell, sorted_classes):
    sorted_classes[::2].write_csv("data.csv")
    with in_parts() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", 2**13)
        summary = shell.json("fit data.csv --target y --out m.elm --effort fast")
    assert "random sample" in summary["validation"]
    assert summary["accuracy"] > 0.6
    assert shell.json("evaluate m.elm data.csv")["recall"] > 0.72


def test_balanced_weights_count_the_whole_file(shell, sorted_classes):
    with in_parts():
        shell.fit(sorted_classes, "--set class_weight=balanced")
    model = elmwood.load("m.elm")
    assert model.facts_["counts"] == dict(sorted_classes["y"].value_counts().rows())
    assert model.estimator_.class_weight == "balanced"


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_predictions_and_notes_are_those_of_the_whole_file(shell, values, out):
    place = pl.int_range(N_ROWS)
    frame = values.with_columns(day=pl.format("{}/2/2024", place % 28 + 1), c=place % 2 > 0)
    shell.fit(frame[:200])
    # Only one late cell shows that this file has the month first.
    day = late("2/28/2024", pl.format("2/{}/2024", place % 12 + 1))
    a = pl.when(place % 700 > 0).then(pl.col("a").cast(str)).otherwise(pl.lit("broken"))
    frame.with_columns(day=day, a=a, nr=place).write_csv("new.csv")
    command, read = f"predict m.elm new.csv --keep nr --out {out}", getattr(pl, f"read_{out[4:]}")
    said, expected = shell(command).stderr, read(out)
    with in_parts():
        assert sorted(shell(command).stderr.split("\n")) == sorted(said.split("\n"))
    assert read(out)["nr"].equals(expected["nr"])
    assert_allclose(read(out)["prediction"], expected["prediction"], atol=1e-9)
    assert {path.name for path in Path().iterdir()} == {"data.csv", "new.csv", "m.elm", out}


@pytest.mark.parametrize("table", ["values", "sorted_classes"])
def test_evaluate_and_update_give_what_they_give_in_memory(shell, request, table):
    frame = request.getfixturevalue(table)
    shell.fit(frame.gather_every(10))
    frame.write_csv("new.csv")
    whole = shell.json("update m.elm new.csv --out whole.elm")
    with in_parts():
        parted = shell.json("update m.elm new.csv --out parted.elm")
        scores = shell.json("evaluate m.elm new.csv")
    assert scores == parted["before"] | {"notes": []}
    assert parted["rows"] == whole["rows"] == 3300
    for key, expected in whole["before"].items():
        rough = {"auc": 0.01, "margin": 0.3}.get(key, 1e-9)
        assert scores[key] == pytest.approx(expected, rough, 1e-9)
    after = [shell.json(f"evaluate {name}.elm new.csv") for name in ("whole", "parted")]
    key = "r2" if table == "values" else "accuracy"
    assert after[0][key] == pytest.approx(after[1][key], abs=0.01)


def test_a_table_is_known_again_whether_it_is_read_whole_or_in_parts(shell, values):
    with in_parts():
        shell.fit(values.with_columns(id=pl.format("r{}", pl.int_range(N_ROWS))))
        assert "already learnt" in shell("update m.elm data.csv", code=1).stderr
    assert "already learnt" in shell("update m.elm data.csv", code=1).stderr


def test_a_large_series_is_scored_on_its_latest_rows_and_learnt_whole(shell, values):
    day = np.datetime64("2000-01-01") + np.arange(N_ROWS)
    sign = np.where(np.arange(N_ROWS) < 2400, 1, -1)
    with in_parts():
        summary = shell.fit(values.with_columns(day=day, y=values["a"] * sign))
    assert summary["validation"] == "held out from a random sample, the latest by 'day'"
    assert (summary["rows"], summary["r2"] < 0) == (N_ROWS, True)


def test_a_late_fault_is_found_before_any_output(shell, values):
    shell.fit(values[:100])
    Path("new.csv").write_text(values.write_csv() + "1,2,3,4\n1,2,3\n")
    with in_parts():
        result = shell("predict m.elm new.csv", code=1)
    assert (result.stdout, "Row 3002 has 4 fields" in result.stderr) == ("", True)


@pytest.mark.parametrize("model", ["i-elm --set max_hidden=2", "kernel --set n_centers=None"])
def test_a_model_that_cannot_stream_is_refused_if_there_is_no_room(
    shell, values, monkeypatch, model
):
    values.write_csv("data.csv")
    monkeypatch.setattr(type(HOST), "free_memory", lambda _: 1000)
    with in_parts():
        said = shell(f"fit data.csv --target y --model {model}", code=1).stderr
    assert all(words in said for words in ("cannot learn a file in parts", " GB ", "can: auto"))


def test_nor_does_an_exact_kernel_start_on_an_update_that_it_cannot_hold(
    shell, values, monkeypatch
):
    values[:30].write_csv("data.csv")
    shell("fit data.csv --target y --out m.elm --model kernel --set n_centers=None")
    values.write_csv("new.csv")
    monkeypatch.setattr(type(HOST), "free_memory", lambda _: 10**6)
    with in_parts():
        assert "some 3,030 rows at once" in shell("update m.elm new.csv", code=1).stderr


def test_a_model_that_cannot_stream_holds_a_file_that_fits(shell, values):
    values.write_csv("data.csv")
    with in_parts():
        summary = shell.json("fit data.csv --target y --model i-elm --set max_hidden=2")
    assert (summary["rows"], summary["validation"]) == (N_ROWS, "held out")
