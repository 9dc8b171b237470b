"""The CEC2017 and CEC2019 functions, as minionpy computes them."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

EVALS_PER_DIM = 10_000


def _function(suite: str, number: int, n_dims: int) -> Any:
    # Imported here, so that what needs no CEC function runs where minionpy has no wheel.
    import minionpy

    return getattr(minionpy, f"{suite.upper()}Functions")(number, n_dims)


class Problem(NamedTuple):
    suite: str
    number: int

    def __str__(self) -> str:
        return f"{self.suite} F{self.number}"

    def build(self) -> tuple[Callable[[np.ndarray], np.ndarray], list[tuple[float, float]]]:
        """Return the vectorised excess over the optimum, and the bounds."""
        # CEC2019 fixes each function's dimension and ignores this one.
        function = _function(self.suite, self.number, 30)
        optimum = function.get_f_opt()
        return lambda points: np.array(function(points.tolist())) - optimum, function.get_bounds()


# CEC2017's F2 is numerically unstable and customarily left out.
PROBLEMS = [Problem("cec2017", number) for number in range(1, 31) if number != 2] + [
    Problem("cec2019", number) for number in range(1, 11)
]
DEVELOPMENT = [problem for problem in PROBLEMS if problem.number % 2 == 1]
HELD_OUT = [problem for problem in PROBLEMS if problem.number % 2 == 0]


def check(reference: Path) -> None:
    """Compare minionpy with values from the organisers' C code; exit with 1 if they differ."""
    with reference.open(newline="") as file:
        rows = list(csv.DictReader(file))
    gaps = []
    for row in rows:
        function = _function(row["suite"], int(row["function"]), int(row["dim"]))
        (value,) = function([[float(word) for word in row["x"].split()]])
        gaps.append(abs(value / float(row["value"]) - 1))
    print(f"{len(rows)} values; largest relative difference {np.max(gaps):.1e}")
    if not np.max(gaps) < 1e-9:
        raise SystemExit("minionpy disagrees with the reference values")
