"""The ask/tell loop that every method shares: budget, bounds, best point and history."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from numbers import Real
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from elmwood.optimize.box import BoundsLike, Box, Floats, Indices

Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None
Search: TypeAlias = Generator[Floats, Floats, None]
Start: TypeAlias = Generator[Floats, Floats, tuple[Floats, Floats]]

EVALS_PER_DIM = 1000


class History(NamedTuple):
    """The best value `fun` after `nfev` evaluations, at each improvement and at the end."""

    nfev: Indices
    fun: Floats


class Settings(TypedDict, total=False):
    """The keywords that every method passes on to `Optimizer`."""

    max_evals: int | None
    rng: Seed
    population_size: int | None
    x0: ArrayLike | None


class Optimizer(ABC):
    """A population method that minimises over a box: `ask` for points, `tell` their values.

    A method is a subclass with one generator, `search`, that yields points in the unit cube
    and is sent their values: ``values = yield points``.

    Parameters
    ----------
    bounds : sequence of (lower, upper) pairs, or scipy.optimize.Bounds
        Finite bounds for each dimension. Equal bounds fix that coordinate.
    max_evals : int, optional
        The maximum number of points that `ask` returns in all; 1000 for each dimension by default.
    rng : int or numpy.random.Generator, optional
        The source of randomness. One seed gives one result.
    population_size : int, optional
        By default about √max_evals / 2, from 10 up to the method's usual size.
    x0 : array-like of shape (n_dims,) or (n_guesses, n_dims), optional
        Guesses that take the first places in the first batch; those that do not fit in it
        are left out.

    Attributes
    ----------
    nfev, nit : int
        The number of values told, and of calls to `tell`.
    best_value : float
        The lowest finite value told; infinity until there is one.
    """

    usual_population = 100
    min_population = 4

    def __init__(
        self,
        bounds: BoundsLike,
        *,
        max_evals: int | None = None,
        rng: Seed = None,
        population_size: int | None = None,
        x0: ArrayLike | None = None,
    ) -> None:
        self.box = Box(bounds)
        self.n_dims = len(self.box.width)
        if max_evals is None:
            max_evals = EVALS_PER_DIM * self.n_dims
        self.max_evals = check_count("max_evals", max_evals, 1)
        if population_size is None:
            population_size = self._population_for_budget()
        self.population_size = check_count("population_size", population_size, self.min_population)
        self.rng = np.random.default_rng(rng)
        self.nfev = self.nit = 0
        self.best_value = math.inf
        self._guesses = np.empty((0, self.n_dims)) if x0 is None else self._check_guesses(x0)
        self._improvements: dict[int, float] = {}
        self._search = self.search()
        self._asked: Floats | None = None
        self._told: Floats | None = None

    @abstractmethod
    def search(self) -> Search:
        """Yield arrays of points in the unit cube, for ever, and receive their values.

        A yielded array is clipped to the cube in place. NaN and -inf arrive as +inf.
        """

    @property
    def done(self) -> bool:
        """Whether the budget is spent."""
        return self.nfev >= self.max_evals

    @property
    def progress(self) -> float:
        """The share of the budget spent, u in the formulas."""
        return self.nfev / self.max_evals

    @property
    def best_x(self) -> Floats:
        """The point of `best_value`."""
        if self.nfev == 0:
            raise RuntimeError("There is no best point yet; call ask() and tell() first.")
        return self.box.from_unit(self.best)

    def ask(self) -> Floats:
        """Return the next points to evaluate, of shape (n_points, n_dims).

        Their number varies, and never exceeds what is left of the budget. Asking again
        before `tell` returns the same points.
        """
        if self.done:
            raise RuntimeError(
                f"All max_evals={self.max_evals} evaluations are spent; ask only while `done` "
                "is false, or raise max_evals."
            )
        if self._asked is None:
            points = next(self._search) if self._told is None else self._search.send(self._told)
            self._asked = points.clip(0.0, 1.0, out=points)[: self.max_evals - self.nfev]
        return self.box.from_unit(self._asked)

    def tell(self, values: ArrayLike) -> None:
        """Take the objective's values, of shape (n_points,), at the points of the last `ask`."""
        if self._asked is None:
            raise RuntimeError("No points are waiting for values; call ask() before each tell().")
        told = _check_values(values, len(self._asked))
        winner = told.argmin()
        self.nfev += len(told)
        self.nit += 1
        if told[winner] < self.best_value or self.nit == 1:
            self.best: Floats = self._asked[winner].copy()
            self.best_value = self._improvements[self.nfev] = float(told[winner])
        self._asked, self._told = None, told

    def result(self) -> OptimizeResult:
        """Return the best so far: `x`, `fun`, `nfev`, `nit`, `history`, `success`, `message`."""
        steps = self._improvements | {self.nfev: self.best_value}
        success = math.isfinite(self.best_value)
        return OptimizeResult(
            x=self.best_x,
            fun=self.best_value,
            nfev=self.nfev,
            nit=self.nit,
            history=History(np.array(list(steps)), np.array(list(steps.values()))),
            success=success,
            message=f"Spent {self.nfev} of max_evals={self.max_evals} evaluations."
            if success
            else f"No finite value in {self.nfev} evaluations; check the function and its bounds.",
        )

    def first_population(self, points: Floats | None = None) -> Start:
        """Evaluate `points` (a uniform population by default), led by the user's guesses."""
        if points is None:
            points = self.rng.random((self.population_size, self.n_dims))
        guesses = self._guesses[: len(points)]
        points[: len(guesses)] = guesses
        return points, (yield points)

    def _population_for_budget(self) -> int:
        # In tens, so that packs of 5 and of 10 come out even.
        tens = round(math.sqrt(self.max_evals) / 20)
        return min(10 * max(tens, 1), self.usual_population)

    def _check_guesses(self, x0: ArrayLike) -> Floats:
        guesses = np.atleast_2d(np.asarray(x0, dtype=np.float64))
        if guesses.shape[1:] != (self.n_dims,):
            raise ValueError(
                f"x0 has shape {np.shape(x0)}, but bounds has {self.n_dims} dimensions; give one "
                f"point of shape ({self.n_dims},) or several of shape (n, {self.n_dims})."
            )
        if not np.all((self.box.lower <= guesses) & (guesses <= self.box.upper)):
            raise ValueError("x0 lies outside bounds or holds NaN; move it in, or widen bounds.")
        return self.box.to_unit(guesses)


def check_count(name: str, count: float, minimum: int) -> int:
    """Return `count` as an int. Whole floats such as 1e5 pass."""
    if not (isinstance(count, Real) and float(count).is_integer() and count >= minimum):
        raise ValueError(f"{name}={count!r} is not allowed; give a whole number ≥ {minimum}.")
    return int(count)


def check_within(name: str, value: float, low: float, high: float) -> float:
    if not low <= value <= high:
        raise ValueError(f"{name}={value!r} is out of range; give a number from {low} to {high}.")
    return value


def unmasked(values: ArrayLike) -> ArrayLike:
    """Replace masked entries by NaN, since NumPy would otherwise use the values under the mask."""
    is_masked = isinstance(values, np.ma.MaskedArray)
    return np.where(np.ma.getmask(values), np.nan, values) if is_masked else values


def _check_values(values: ArrayLike, n_points: int) -> Floats:
    """Return a new float array in which every value that is masked or not finite is +inf."""
    expected = "The objective must give one real number for each point"
    try:
        array = np.asarray(unmasked(values)).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}; check what it returns. {error}") from error
    if array.size != n_points or (array.ndim and len(array) != n_points):
        raise ValueError(
            f"{expected}, but gave shape {array.shape} for {n_points} points. A plain function "
            "returns a scalar; a vectorised one maps (n_points, n_dims) to (n_points,)."
        )
    return np.where(np.isfinite(array), array, np.inf).ravel()
