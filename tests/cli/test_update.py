"""`update` loses no row, counts none twice, and does not save a ruined model."""

import os
import threading
import time
from pathlib import Path

import polars as pl
import pytest

import elmwood
from elmwood.cli.updating import locked


@pytest.fixture
def fitted(shell, homes):
    """A model of the first 120 homes. The other 80 are new to it."""
    shell.fit_once(homes[:120])
    return homes[120:]


def test_an_update_waits_for_another_and_keeps_its_rows(shell, fitted):
    fitted[:30].write_csv("first.csv")
    fitted[30:].write_csv("second.csv")
    shell("update m.elm first.csv --out first.elm")
    is_locked = threading.Event()

    def first_update():
        with locked(Path("m.elm")):
            is_locked.set()
            time.sleep(0.3)
            Path("first.elm").replace("m.elm")

    (first := threading.Thread(target=first_update)).start()
    is_locked.wait()
    Path("link.elm").symlink_to("m.elm")
    shell("update link.elm second.csv")
    first.join()
    assert shell.json("info m.elm")["rows"] == 200


@pytest.mark.parametrize("n_rows", [1, 2, 50])
def test_a_file_is_learnt_again_only_by_force(shell, fitted, n_rows):
    fitted[:n_rows].write_csv("new.csv")
    shell("update m.elm new.csv")
    before = Path("m.elm").read_bytes()
    assert "already learnt the rows of this file" in shell("update m.elm new.csv", code=1).stderr
    assert Path("m.elm").read_bytes() == before
    assert shell.json("update m.elm new.csv --force")["rows"] == 120 + 2 * n_rows


@pytest.mark.parametrize("n_copies", [1, 20])
def test_a_few_rows_that_come_again_in_another_file_are_new(shell, fitted, n_copies):
    for name in "monday.csv", "tuesday.csv":
        pl.concat([fitted[:2]] * n_copies).write_csv(name)
        rows = shell.json(f"update m.elm {name}")["rows"]
    assert rows == 120 + 4 * n_copies


def test_other_rows_are_new_even_under_the_same_name_and_time(shell, fitted):
    for row in range(2):
        fitted[row].write_csv("new.csv")
        os.utime("new.csv", (0, 0))  # as archives and build systems set it
        assert shell.json("update m.elm new.csv")["rows"] == 121 + row


def test_only_an_update_in_place_leaves_a_lock_file(shell, fitted):
    fitted.write_csv("new.csv")
    shell("update m.elm new.csv --out next.elm")
    shell("update absent.elm new.csv", code=1)
    assert not list(Path().glob("*.lock"))
    shell("update m.elm new.csv")
    assert os.name == "nt" or Path(".m.elm.lock").stat().st_mode & 0o777 == 0o666


def test_the_training_table_is_known_in_another_order_and_format(shell, fitted, homes):
    homes[:120].reverse().select(reversed(homes.columns[1:])).write_parquet("again.parquet")
    assert "already learnt" in shell("update m.elm again.parquet", code=1).stderr
    homes[:120].with_columns(pl.col("y").reverse()).write_csv("other.csv")
    assert shell.json("update m.elm other.csv")["rows"] == 240


def test_a_file_that_has_grown_is_known_by_its_start(shell, fitted, homes):
    homes.write_csv("all.csv")
    assert "the first 120 rows of this file" in shell("update m.elm all.csv", code=1).stderr
    assert "too good" in shell.json("evaluate m.elm all.csv")["notes"][0]


def test_the_digest_of_one_row_does_not_come_from_its_cells(shell, fitted):
    digests = []
    for name in "ab":
        fitted[:1].write_csv(f"{name}.csv")
        shell(f"update m.elm {name}.csv --out {name}.elm")
        digests.append(list(elmwood.load(f"{name}.elm").facts_["tables"])[-1])
    assert digests[0] != digests[1]


@pytest.mark.parametrize(("n_rows", "n_wild"), [(40, 1), (1, 1), (40, 40)])
def test_wild_targets_never_leave_a_ruined_model(shell, fitted, n_rows, n_wild):
    factor = pl.when(pl.int_range(n_rows) < n_wild).then(100).otherwise(1)
    fitted[:n_rows].with_columns(pl.col("y") * factor).write_csv("new.csv")
    fitted[40:].write_csv("test.csv")
    before = shell.json("evaluate m.elm test.csv")["r2"]
    result = shell("update m.elm new.csv", code=None)
    assert result.exit_code == 0 or "far from the usual values" in result.stderr
    assert shell.json("evaluate m.elm test.csv")["r2"] > before - 0.05


def test_a_file_in_the_wrong_unit_is_learnt_only_by_force(shell, fitted):
    fitted.with_columns(pl.col("y") * 100).write_csv("new.csv")
    assert "in 80 rows" in shell("update m.elm new.csv", code=1).stderr
    assert shell.json("update m.elm new.csv --force")["rows"] == 200


def test_force_learns_a_wild_target_as_it_is(shell, fitted):
    fitted[:1].with_columns(pl.col("y") * 1000).write_csv("new.csv")
    assert "looks like a mistake" in shell("update m.elm new.csv --out bounded.elm").stderr
    assert "looks like a mistake" not in shell("update m.elm new.csv --force").stderr
    forced, bounded = (shell.json(f"evaluate {name} new.csv") for name in ("m.elm", "bounded.elm"))
    assert forced["rmse"] < 0.999 * bounded["rmse"]
    assert shell.json("info m.elm")["parameters"]["handle_outliers"]


def test_a_real_change_of_level_is_learnt(shell, fitted):
    fitted.with_columns(pl.col("y") * 2).write_csv("new.csv")
    before = shell.json("update m.elm new.csv")["before"]
    assert shell.json("evaluate m.elm new.csv")["rmse"] < 0.6 * before["rmse"]
