"""The command that repeats the HI-DKIELM paper's experiments, on tiny made-up data."""

import runpy
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.optimizers.journal import Journal
from benchmarks.optimizers.problems import Problem
from experiments.data import Dataset
from experiments.hi_dkielm import models, optimizers
from experiments.hi_dkielm.output_weights import search_weights

# A short search, and no trial networks to choose a scale.
QUICK_SETTINGS = {
    "DeepKernelELM": {"max_evals": 2, "gamma": 0.3},
    "IncrementalELM": {"weight_scale": 1},
    "ELM": {"weight_scale": 1},
}


@pytest.fixture
def data(tmp_path):
    X = np.random.default_rng(0).normal(size=(120, 3))
    y = X[:, 0] + np.sin(X[:, 1])
    np.savez(tmp_path / "auto_mpg.npz", X=X, y=y)
    np.savez(tmp_path / "segment.npz", X=X, y=y > 0)
    np.savez(tmp_path / "fox.npz", X=X, y=1 * (y > 0), bag=np.arange(len(X)) // 4)
    return tmp_path


@pytest.fixture
def command(data, monkeypatch):
    """Runs studies, and returns a reader of their tables."""
    for model, (family, settings) in list(models.FAMILIES.items()):
        monkeypatch.setitem(models.FAMILIES, model, (family, settings | QUICK_SETTINGS[family]))
    monkeypatch.setattr(optimizers, "TUNING_SEEDS", (1000,))
    monkeypatch.setattr(optimizers, "POPULATIONS", optimizers.POPULATIONS[:2])

    def run(*studies):
        options = ["--quick", "--repeats", "1", "--data", str(data), "--out", str(data)]
        monkeypatch.setattr(sys, "argv", ["experiments", *options, "--study", *studies])
        runpy.run_module("experiments.hi_dkielm", run_name="__main__")
        return lambda name: pd.read_csv(data / "quick" / f"{name}.csv", index_col=0)

    return run


def test_the_studies_of_networks(command, data):
    table = command("hyperparameters", "tables", "curves", "xor", "weights", "corel")
    errors = table("regression").loc["auto_mpg"]
    assert errors["HI-DKIELM"] < errors["I-ELM"]
    assert table("regression_summary").loc["I-ELM", "sets won"] == 1
    assert table("xor").loc["HI-DKIELM", "runs that reach it"] == 1
    assert (table("corel_auc") > 80).all(axis=None)
    assert {path.stem for path in data.glob("quick/*.png")} == {"hyperparameters", "curves"}


def test_the_studies_of_optimizers(command, monkeypatch):
    def bowl(problem):
        return lambda points: np.square(points - problem.number).sum(axis=1), [(-30, 30)] * 2

    # minionpy is not among the tests' packages.
    monkeypatch.setattr(Problem, "build", bowl)
    monkeypatch.setattr(optimizers, "CEC_TUNING", optimizers.CEC_TUNING[:1])
    monkeypatch.setattr(optimizers, "CEC_PROBLEMS", [Problem(s, 4) for s in optimizers.CEC_FIELDS])
    table = command("convergence", "cec", "classic")
    assert (table("convergence").diff().dropna() <= 0).all(axis=None)
    for name, n_methods in ("cec2017", 5), ("cec2019", 6), ("classic", 5):
        ranks = table(f"{name}_ranks").iloc[0, 1:].astype(float)
        assert ranks.mean() == pytest.approx((n_methods + 1) / 2, abs=0.01)


def test_the_closed_form_of_the_ablation_is_the_models_own_readout(data):
    mpg = Dataset.open("auto_mpg", data)
    closed, searched = search_weights(mpg, 3, (200,), None, 0)
    rows = models.split(mpg, None, 0)
    fitted = models.network(models.OURS, 3, True, 0).fit(rows.X, rows.y)
    assert closed["error"] == pytest.approx(models.error_on_test_rows(fitted, rows, True))
    assert searched["excess"] > 0


def test_a_journal_resumes_after_a_torn_line(tmp_path):
    path = tmp_path / "journal.jsonl"
    path.write_text('["abs(-1,)", "kept"]\n["abs(-2,)", ')
    assert Journal(path).map(abs, [(-1,), (-2,)]) == ["kept", 2]
    assert Journal(path).results == {"abs(-1,)": "kept", "abs(-2,)": 2}
