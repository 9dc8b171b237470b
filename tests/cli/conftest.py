import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from elmwood.cli import app


class Shell:
    """Runs commands in a folder of its own. An exception that escapes one fails the test."""

    quick = "--model elm --set n_hidden=40 --set weight_scale=1"
    models: ClassVar[dict] = {}

    def __call__(self, command, code=0):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert code in (result.exit_code, None), result.output
        return result

    def json(self, command):
        return json.loads(self(f"{command} --json").stdout)

    def fit(self, frame, options=""):
        frame.write_csv("data.csv")
        return self.json(f"fit data.csv --target y --out m.elm {self.quick} {options}")

    def fit_once(self, frame, options=""):
        """Like `fit`, for a test of other commands. Tests that fit the same share one run."""
        key = frame.write_csv(), options
        if key not in self.models:
            self.fit(frame, options)
            self.models[key] = Path("m.elm").read_bytes()
        frame.write_csv("data.csv")
        Path("m.elm").write_bytes(self.models[key])

    def table(self, command):
        return pl.read_csv(self(command).stdout_bytes, infer_schema=False)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def homes():
    frame = pl.read_csv(Path(__file__).parents[2] / "examples" / "homes.csv")
    return frame.rename({"price": "y"}).gather_every(3)


@pytest.fixture
def blobs(rng):
    """Two overlapping classes, which two numbers and a category tell apart."""
    y = rng.integers(2, size=120)
    colour = np.where(rng.random(120) < 0.2 + 0.6 * y, "red", "blue")
    a, b = rng.normal(1.6 * y, size=(2, 120)).round(4)
    return pl.DataFrame({"a": a, "b": b, "colour": colour, "y": np.array(["no", "yes"])[y]})
