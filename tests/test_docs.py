"""The README and the manual: their examples run, and their links lead somewhere."""

import re
import shlex
import shutil
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path

import pytest
from typer.testing import CliRunner

from elmwood.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text("utf-8")


def blocks(page, language):
    return [code for name, code in BLOCK.findall(text(page)) if name == language]


def commands(page):
    lines = re.split(r"\n|&&", "".join(blocks(page, "sh")).replace("\\\n", ""))
    calls = (re.fullmatch(r"(?:python -m )?elmwood (.*)", line.strip()) for line in lines)
    return [shlex.split(call[1], comments=True) for call in calls if call]


def is_run_elsewhere(arguments):
    """Whether another example is the same command with further options."""
    others = (other for page in PAGES for other in commands(page) if other != arguments)
    return any(other[: len(arguments)] == arguments for other in others)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", text(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


@each(page for page in PAGES if commands(page) or blocks(page, "python"))
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    code = "\n".join(blocks(page, "python"))
    if 'device="cuda"' in code:
        request.getfixturevalue("cuda")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    homes = Path("examples/homes.csv")  # The commands run sooner on a part of it.
    homes.write_text("".join(text(homes).splitlines(keepends=True)[:61]), "utf-8")
    for arguments in filterfalse(is_run_elsewhere, commands(page)):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    exec(compile(code, page.name, "exec"), {"__name__": "example"})


def test_no_example_escapes_under_another_language():
    languages = {name for page in PAGES for name, _ in BLOCK.findall(text(page))}
    assert languages <= {"python", "sh", "text"}


def test_the_benchmarks_and_experiments_that_are_named_exist():
    pattern = r"python -m ((?:benchmarks|experiments)[ .]\w+)"
    modules = {name.replace(" ", ".") for page in PAGES for name in re.findall(pattern, text(page))}
    assert modules
    assert [name for name in modules if not find_spec(name)] == []


@each(PAGES)
def test_links_lead_somewhere(page):
    def leads_somewhere(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text(page)))
    assert [link for link in links if not leads_somewhere(*link)] == []
