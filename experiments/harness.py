"""What the papers' commands share: their options, trials that resume, and the files they write."""

import argparse
import inspect
import io
import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

import elmwood
from benchmarks import datasets
from benchmarks.optimizers.journal import Journal
from benchmarks.optimizers.tables import print_table
from experiments.data import Dataset

T = TypeVar("T")


class Run:
    """One study at one size. It gives the study its data, and keeps what the study finds."""

    def __init__(self, options: argparse.Namespace, study: str) -> None:
        self.options = options
        self.folder = options.out / options.size
        self.folder.mkdir(parents=True, exist_ok=True)
        self.journal = Journal(options.out / f"trials-{elmwood.__version__}" / f"{study}.jsonl")

    def size(self, quick: T, published: T, full: T) -> T:
        """The one of three values that belongs to this run."""
        return {"quick": quick, "published": published, "full": full}[self.options.size]

    def datasets(self, names: Iterable[str]) -> list[Dataset]:
        """Those of `names` that were asked for and can be had. The missing ones are reported."""
        folder, asked = self.options.data, self.options.sets
        names = tuple(name for name in names if not asked or name in asked)
        found = datasets.available(names, folder)
        if missing := ", ".join(name for name in names if name not in found):
            cause = "no OpenML id is known" if folder is None else f"not in {folder}"
            print(
                f"Leaving out {missing}: {cause}. Pass --data DIR, where DIR/NAME.npz holds X, y "
                "and, for an official split, X_test and y_test.",
                file=sys.stderr,
            )
        return [Dataset.open(name, folder) for name in found]

    def trials(
        self, measure: Callable[..., Any], jobs: Iterable[tuple], repeats: int
    ) -> pd.DataFrame:
        """Call `measure(*job, seed)` for each seed and job, unless the journal has the result.

        A result is reused by the `repr` of its job, so a job must hold every setting that matters,
        as plain values or a `Dataset`. `measure` returns a dict or a list of dicts. Each becomes a
        row, beside the arguments under their own names. `--repeats` overrides `repeats`.
        """
        jobs = list(jobs)
        if not jobs:
            raise NoDataError
        # Seed by seed, so that a run cut short is complete at fewer repeats.
        calls = [(*job, seed) for seed in range(self.options.repeats or repeats) for job in jobs]

        @wraps(measure)
        def as_stored(*call: Any) -> list[dict]:
            found = json.loads(json.dumps(measure(*call), default=lambda array: array.tolist()))
            return found if isinstance(found, list) else [found]

        names = inspect.signature(measure).parameters
        return pd.DataFrame(
            dict(zip(names, map(_label, call), strict=True)) | row
            for call, rows in zip(calls, self.journal.map(as_stored, calls), strict=True)
            for row in rows
        )

    def table(self, name: str, title: str, table: pd.DataFrame) -> None:
        """Print a table with its index, and write it to NAME.md and NAME.csv."""
        table = table.reset_index()
        with redirect_stdout(io.StringIO()) as text:
            print_table(title, list(table.columns), table.itertuples(index=False))
        print(text.getvalue(), end="")
        (self.folder / f"{name}.md").write_text(text.getvalue().lstrip(), encoding="utf-8")
        self.csv(name, table)

    def csv(self, name: str, rows: pd.DataFrame) -> None:
        rows.to_csv(self.folder / f"{name}.csv", index=False)

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.folder / f"{name}.png", dpi=100)


class NoDataError(Exception):
    """A study has none of its data sets."""


def _label(argument: Any) -> Any:
    return argument.name if isinstance(argument, Dataset) else argument


def cpu_timed(function: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """The CPU seconds of a call, summed over threads, and its result."""
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def spread(
    trials: pd.DataFrame, value: str, rows: str | list[str], columns: str, style: str = ".2f"
) -> pd.DataFrame:
    """A table of `value` as "mean ± standard deviation", in the order that the trials came."""

    def cell(values: pd.Series) -> str:
        mean = f"{values.mean():{style}}"
        return mean if len(values) == 1 else f"{mean} ± {values.std():{style}}"

    return trials.pivot_table(value, rows, columns, cell, fill_value="", sort=False)


def main(
    paper: str,
    description: str,
    studies: Mapping[str, Callable[[Run], None]],
    arguments: Sequence[str] | None = None,
) -> None:
    options = _parse(paper, description, studies, arguments)
    finished = 0
    for study in options.study:
        print(f"\n## {study}", flush=True)
        try:
            studies[study](Run(options, study))
            finished += 1
        except NoDataError:
            print(f"Leaving out the {study} study, which has none of its sets.", file=sys.stderr)
        except KeyboardInterrupt:
            raise SystemExit("Interrupted. The same command resumes from here.") from None
    if not finished:
        raise SystemExit("No study had any data: check --data and --sets.")
    print(f"\nTables and figures are in {options.out / options.size}")


def _parse(
    paper: str, description: str, studies: Mapping[str, Callable], arguments: Sequence[str] | None
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        f"python -m experiments.{paper}",
        description=description,
        epilog="\n".join(f"{name}: {study.__doc__}" for name, study in studies.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--study", nargs="+", choices=studies, default=list(studies), help="default: all")
    add("--data", type=Path, metavar="DIR", help="a folder of NAME.npz files; else OpenML")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        default=Path("build", "experiments", paper),
        help="for tables, figures and finished trials (default: %(default)s); "
        "delete it after changing a method",
    )
    known = datasets.CLASSIFICATION + datasets.REGRESSION
    add("--sets", nargs="+", choices=known, metavar="NAME", help="only these data sets")
    add("--repeats", type=int, metavar="N", help="seeds for each trial (default: by size)")
    sizes = parser.add_mutually_exclusive_group()
    for size, meaning in ("quick", "a small run, in minutes"), ("full", "the paper's protocol"):
        sizes.add_argument(f"--{size}", action="store_const", dest="size", const=size, help=meaning)
    parser.set_defaults(size="published")
    options = parser.parse_args(arguments)
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if options.data is not None and not options.data.is_dir():
        parser.error(f"--data must be a folder of NAME.npz files, and {options.data} is no folder")
    return options
