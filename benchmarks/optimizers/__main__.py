"""Benchmarks of the optimisers and the tuner. Each prints Markdown tables."""

import argparse
import math
from pathlib import Path

from . import cec, felm, problems, search, shifted, speed
from .journal import PAUSED, Journal


def parse_arguments() -> argparse.Namespace:
    resumable = argparse.ArgumentParser(add_help=False)
    resumable.add_argument("--seeds", type=int, default=5, help="runs of each method on each task")
    resumable.add_argument(
        "--results",
        type=Path,
        default=Path("build/optimizers"),
        help="where finished runs are kept; delete it after changing a method",
    )
    resumable.add_argument(
        "--seconds",
        type=float,
        default=math.inf,
        help=f"pause after this long, with exit status {PAUSED}",
    )
    on_data = argparse.ArgumentParser(add_help=False, parents=[resumable])
    on_data.add_argument("--data", type=Path, help="a folder of NAME.npz files; else OpenML")

    parser = argparse.ArgumentParser("python -m benchmarks.optimizers", description=__doc__)
    add = parser.add_subparsers(dest="command", required=True).add_parser
    check = add("check", help="compare minionpy with the competitions' own code")
    check.add_argument("reference", type=Path, help="CSV of suite, function, dim, x, value")
    add("cec", parents=[resumable], help="HCOBSO against SciPy and L-SHADE, each tuned")
    add("shifted", parents=[resumable], help="our COA against mealpy's")
    add("speed", help="time for each evaluation, beside SciPy and mealpy")
    add("search", parents=[on_data], help="SwarmSearchCV against RandomizedSearchCV")
    add("felm", parents=[on_data], help="PSO and GA choosing ML-FELM's λ and C")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.command == "check":
        return problems.check(arguments.reference)
    if arguments.command == "speed":
        return speed.compare()
    journal = Journal(arguments.results / f"{arguments.command}.jsonl", arguments.seconds)
    seeds = range(1, arguments.seeds + 1)
    if arguments.command == "cec":
        return cec.compare(journal, seeds)
    if arguments.command == "shifted":
        return shifted.compare(journal, seeds)
    compare = search.compare if arguments.command == "search" else felm.compare
    return compare(journal, arguments.data, seeds)


if __name__ == "__main__":
    main()
