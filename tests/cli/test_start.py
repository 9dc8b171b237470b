import re
import subprocess
import sys

from typer.testing import CliRunner

from elmwood.cli import app


def test_the_demo_trains_three_accurate_models():
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    accuracies = dict(re.findall(r"^(\S+) +([\d.]+)% +[\d.]+ s$", result.output, re.MULTILINE))
    assert list(accuracies) == ["ELM", "ML-ELM", "ML-FELM"]
    assert all(float(accuracy) > 97 for accuracy in accuracies.values())


def test_help_does_not_wait_for_the_numerical_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "elmwood", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "demo" in result.stdout
    assert "typer" in result.stderr
    assert "numpy" not in result.stderr
