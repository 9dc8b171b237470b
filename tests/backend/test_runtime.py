"""ONNX Runtime: its graphs, how it is loaded, and life without it."""

import os
import subprocess
import sys
import tomllib
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import elmwood
from elmwood.backend import graphs, runtime


def test_the_shipped_graphs_are_their_sources():
    onnx = pytest.importorskip("onnx")
    for name in graphs.SOURCES:
        shipped = resources.files(graphs).joinpath(f"{name}.onnx").read_bytes()
        models = map(onnx.load_from_string, (shipped, graphs.compiled(name)))
        assert len(set(map(onnx.printer.to_text, models))) == 1, name


NOTE_THE_IMPORT = """
import os, sys

def note(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.addaudithook(note)
from elmwood.backend import runtime
print("imported")
runtime.has_int8_products()
"""


def test_the_runtime_is_loaded_late_and_without_telemetry():
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    output = subprocess.check_output([sys.executable, "-c", NOTE_THE_IMPORT], env=environment)
    assert output.split() == [b"imported", b"1"]


@pytest.fixture
def uninstall(monkeypatch):
    """A function that makes the runtime impossible to import, until the test ends."""

    def forget():
        for cached in runtime._import_runtime, runtime._session, runtime.has_int8_products:
            cached.cache_clear()

    def uninstall():
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
        forget()

    yield uninstall
    forget()


@pytest.mark.skipif(not runtime.has_int8_products(), reason="no exact int8 products")
def test_without_the_runtime_an_int8_model_opens_and_fits_run_in_floats(rng, tmp_path, uninstall):
    X = rng.normal(size=(9000, 100)).astype(np.float32)
    y = X[:, 0] > 0
    model = elmwood.ELMClassifier(130, alpha=1.0, weight_scale=1, precision="int8", random_state=0)
    elmwood.save(model.fit(X, y), tmp_path / "model.elm")
    expected = model.decision_function(X)
    uninstall()
    model = elmwood.load(tmp_path / "model.elm")
    assert np.quantile(abs(model.decision_function(X) - expected), 0.99) < 1e-4
    assert model.fit(X, y).precision_ == "float32"
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("system", "machine", "python", "has_wheel"),
    [
        ("linux", "x86_64", "3.11", True),
        ("linux", "aarch64", "3.14", True),
        ("linux", "ppc64le", "3.12", False),
        ("linux", "x86_64", "3.15", False),
        ("win32", "AMD64", "3.13", True),
        ("darwin", "arm64", "3.14", True),
        ("darwin", "x86_64", "3.13", True),
        ("darwin", "x86_64", "3.14", False),
        ("freebsd14", "amd64", "3.11", False),
    ],
)
def test_the_runtime_is_required_only_where_it_has_a_wheel(system, machine, python, has_wheel):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    requirements = map(Requirement, project["project"]["dependencies"])
    markers = [each.marker for each in requirements if each.name == "onnxruntime"]
    assert any(marker.evaluate(platform) for marker in markers) == has_wheel
