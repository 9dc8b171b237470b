import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

pytest.importorskip("torch")

from experiments.data import Dataset
from experiments.harness import main
from experiments.ml_felm import protocol
from experiments.ml_felm.__main__ import STUDIES
from experiments.ml_felm.cnn import CNN
from experiments.ml_felm.models import OURS, PRINTED_FISHER, build
from experiments.ml_felm.noise import with_noise
from experiments.ml_felm.strengths import refitted


@pytest.fixture
def folder(tmp_path, rng):
    y = np.arange(60) % 3
    X = 4 * np.eye(3, 9)[y] + rng.normal(size=(60, 9))
    np.savez(tmp_path / "satimage.npz", X=X, y=y)
    np.savez(tmp_path / "mnist.npz", X=X[:30], y=y[:30], X_test=X[30:], y_test=y[30:])
    return tmp_path


def test_the_command_runs_every_study_and_resumes(folder, monkeypatch):
    def results():
        return {path.name: path.read_bytes() for path in (folder / "quick").iterdir()}

    monkeypatch.setattr(protocol, "widths", lambda run, name: (12, 12, 40))
    options = ["--quick", "--data", str(folder), "--out", str(folder)]
    main("ml_felm", "", STUDIES, options)
    first = results()
    assert {f"{study}-trials.csv" for study in STUDIES} < first.keys()
    assert sum(name.endswith(".png") for name in first) == 5
    trials = pd.read_csv(folder / "quick" / "comparison-trials.csv")
    assert len(trials) == 16
    assert trials.accuracy[trials.model != "1D-CNN"].min() > 70

    monkeypatch.delattr(protocol, "split")  # Every trial begins with it.
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    for table in (folder / "quick").glob("*.csv"):
        table.unlink()
    main("ml_felm", "", STUDIES, options)
    assert results() == first


@pytest.mark.parametrize("name", ["satimage", "mnist"])
def test_only_training_rows_set_the_scale(folder, name):
    X, _, X_test, _ = protocol.split(Dataset.open(name, folder), protocol.Rows(train=5), seed=0)
    assert (len(X), len(X_test)) == (5, 30)
    assert (X.min(), X.max()) == pytest.approx((0, 1), abs=1e-6)
    assert np.ptp(X_test) > 1.01


def test_the_measures_are_means_over_the_classes():
    found = protocol.measures(np.array([0, 0, 0, 0, 1, 2]), np.array([0, 0, 0, 1, 1, 1]))
    g_mean = (np.sqrt(3 / 4) + np.sqrt(3 / 5)) / 3
    expected = {"accuracy": 4 / 6, "recall": 7 / 12, "G-mean": g_mean, "F1": (6 / 7 + 1 / 2) / 3}
    assert found == pytest.approx({name: 100 * value for name, value in expected.items()})


def test_noise_has_the_stated_power(rng):
    X = rng.random((1000, 50))
    noise = with_noise(X, 15, seed=1) - X
    assert 10 * np.log10(np.mean(X**2) / np.mean(noise**2)) == pytest.approx(15, abs=0.1)


@pytest.mark.parametrize("name", [PRINTED_FISHER, OURS])
def test_the_grid_of_c_equals_separate_fits(digits, name):
    X, X_test, y = digits[0][:35] / 16, digits[1] / 16, digits[2][:35]
    alphas = [1e-3, 10.0]
    # An automatic weight scale would follow α, and the grid keeps one hidden layer.
    models = [build(name, (20, 60), 0).set_params(alpha=a, weight_scale=1) for a in alphas]
    models = [model.fit(X, y) for model in models]
    for model, predicted in zip(models, refitted(models[0], X, y, X_test, alphas), strict=True):
        np.testing.assert_array_equal(predicted, model.predict(X_test))


def test_the_cnn_trains_on_while_it_improves_but_within_its_steps(digits):
    X, y = digits[0][:300].astype("f4"), digits[2][:300]
    assert CNN(epochs=50, most_steps=9, seed=0).fit(X, y).epochs_run == 3
    longer = CNN(epochs=12, most_steps=90, seed=0).fit(X, y)
    assert 12 < longer.epoch_kept <= longer.epochs_run <= 30
