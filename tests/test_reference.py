"""The reference lists every public name, and the docstrings explain every parameter."""

import doctest
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import elmwood

ROOT = Path(__file__).parents[1]


def public(module):
    for name in module.__all__:
        value = getattr(module, name)
        yield from (
            public(value) if inspect.ismodule(value) else [(f"{module.__name__}.{name}", value)]
        )


def explained(cls):
    """The names in its docstring, and in that of any class to which it leaves the others."""
    names = re.findall(r"\w+(?=(?:, \w+)*(?: : |\n {8}\S))", cls.__doc__)
    other = re.search(r"those\s+of\s+`(\w+)`", cls.__doc__)
    return {*names, *(explained(getattr(elmwood, other[1])) if other else ())}


PUBLIC = dict(public(elmwood))
ESTIMATORS = [value for value in PUBLIC.values() if hasattr(value, "get_params")]


def test_every_public_name_is_listed():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs/reference").glob("*.md"))
    listed = [resolve_name(name) for name in re.findall(r"^::: (\S+)", pages, re.MULTILINE)]
    assert [name for name, value in PUBLIC.items() if value not in listed] == []


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_parameter_is_explained(cls):
    assert set(inspect.signature(cls).parameters) - explained(cls) == set()


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in str(PUBLIC[name].__doc__)])
def test_the_examples_of_the_docstrings_run(name):
    value = PUBLIC[name]
    test = doctest.DocTestParser().get_doctest(
        value.__doc__, {value.__name__: value}, name, None, 0
    )
    assert doctest.DocTestRunner().run(test).failed == 0
