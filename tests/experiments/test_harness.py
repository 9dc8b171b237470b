import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from experiments.harness import main, spread


class Paper:
    """One study, which sums a data set and notes each trial that it computes."""

    def __init__(self, folder):
        self.folder, self.computed, self.stop_after = folder, [], None
        self.write(1.0)

    def write(self, value):
        np.savez(self.folder / "segment.npz", X=np.full((2, 1), value), y=[0, 1])

    def total(self, data, factor, seed):
        if len(self.computed) == self.stop_after:
            raise KeyboardInterrupt
        self.computed.append((factor, seed))
        return {"total": np.float32(factor * data.pooled()[0].sum() + seed)}

    def study(self, run):
        factors = run.size([1], [1, 2], [3])
        jobs = [(data, factor) for data in run.datasets(["segment", "usps"]) for factor in factors]
        run.table(
            "sums", "Sums", spread(run.trials(self.total, jobs, 2), "total", "data", "factor")
        )

    def __call__(self, *options):
        folders = ["--data", str(self.folder), "--out", str(self.folder / "out")]
        main("paper", "", {"sums": self.study}, [*folders, *options])

    def row(self, size="published"):
        return (self.folder / "out" / size / "sums.md").read_text("utf-8").splitlines()[-1]


@pytest.fixture
def paper(tmp_path):
    return Paper(tmp_path)


def test_an_interrupted_run_resumes_seed_by_seed(paper):
    paper.stop_after = 3
    with pytest.raises(SystemExit, match="same command resumes"):
        paper()
    paper("--repeats", "1")
    assert paper.row() == "| segment | 2.00 | 4.00 |"
    paper.stop_after = None
    paper()
    assert paper.computed == [(1, 0), (2, 0), (1, 1), (2, 1)]
    assert paper.row() == "| segment | 2.50 ± 0.71 | 4.50 ± 0.71 |"


def test_results_of_other_data_or_settings_are_not_reused(paper):
    paper("--quick")
    paper.write(10.0)
    paper("--quick")
    assert paper.row("quick") == "| segment | 20.50 ± 0.71 |"
    paper("--full")
    assert paper.row("full") == "| segment | 60.50 ± 0.71 |"


def test_missing_data_is_named(paper, capsys):
    with pytest.raises(SystemExit, match="No study had any data"):
        paper("--sets", "usps")
    assert "Leaving out usps: not in" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="No study had any data"):
        main("paper", "", {"sums": paper.study}, ["--sets", "usps", "--out", str(paper.folder)])
    assert "Leaving out usps: no OpenML id is known" in capsys.readouterr().err


def test_a_fetched_set_becomes_numbers_and_its_columns_are_counted(monkeypatch):
    frame = pd.DataFrame(np.ones((3, 7))).assign(sex=pd.Categorical(["M", "F", "M"]))
    rings = pd.Series(["15", "7", "9"], dtype="category")
    monkeypatch.setattr(datasets, "fetch_openml", lambda **_: (frame.copy(), rings))
    arrays = datasets.read("abalone", None)
    assert arrays["X"][:, -1].tolist() == [1, 0, 1]
    assert arrays["y"].tolist() == [15, 7, 9]

    frame["row"] = range(3)
    with pytest.raises(SystemExit, match="has 9 columns and not 8"):
        datasets.read("abalone", None)
