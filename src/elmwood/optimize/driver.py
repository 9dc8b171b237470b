"""`minimize`: run a method on a function, in SciPy's manner."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult
from tqdm import tqdm

from elmwood.optimize.box import BoundsLike, Floats
from elmwood.optimize.methods import get_method
from elmwood.optimize.optimizer import Optimizer, Seed, check_count, check_within, unmasked

Map: TypeAlias = Callable[[Callable[[Floats], Any], Iterable[Floats]], Iterable[Any]]


def minimize(
    fun: Callable[..., Any],
    bounds: BoundsLike,
    *,
    method: str | type[Optimizer] = "hcobso",
    max_evals: int | None = None,
    rng: Seed = None,
    vectorized: bool = False,
    args: tuple[Any, ...] = (),
    x0: ArrayLike | None = None,
    population_size: int | None = None,
    options: Mapping[str, Any] | None = None,
    workers: int | Map = 1,
    target: float | None = None,
    patience: int | None = None,
    tol: float = 0.0,
    callback: Callable[[OptimizeResult], bool | None] | None = None,
    verbose: bool = False,
) -> OptimizeResult:
    """Minimise a function over a box with a population method.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` maps a point of shape (n_dims,) to a number. NaN and infinity, of
        either sign, lose to every finite value.
    bounds : sequence of (lower, upper) pairs, or scipy.optimize.Bounds
        Finite bounds for each dimension. Equal bounds fix that coordinate.
    method : str or subclass of Optimizer, default="hcobso"
        A key of `METHODS`, or a method of your own.
    max_evals : int, optional
        The maximum number of points to evaluate; 1000 for each dimension by default.
    rng : int or numpy.random.Generator, optional
        One seed gives one result, whatever `vectorized` and `workers` are.
    vectorized : bool, default=False
        Whether `fun` maps (n_points, n_dims) to (n_points,). Points are rows, unlike in
        SciPy's `differential_evolution`.
    args : tuple, default=()
        Further arguments of `fun`.
    x0 : array-like of shape (n_dims,) or (n_guesses, n_dims), optional
        Guesses that take the first places in the first batch.
    population_size : int, optional
        By default about √max_evals / 2, from 10 up to the method's usual size.
    options : dict, optional
        The method's own parameters, as its class documents them.
    workers : int or map-like callable, default=1
        Processes that share each batch of points (-1 for all cores), or a function such as
        ``ThreadPoolExecutor().map``. It pays when a batch takes over 20 ms or so.
    target : float, optional
        Stop once a value is at most this.
    patience : int, optional
        Stop after this many evaluations in which the best value fell by no more than `tol`.
    tol : float, default=0.0
        See `patience`.
    callback : callable, optional
        Called after each batch with an `OptimizeResult` that holds `x`, `fun`, `nfev` and
        `nit`. It stops the search by returning True or raising `StopIteration`.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    scipy.optimize.OptimizeResult
        The best point `x` and its value `fun`; `nfev` evaluations in `nit` batches; the
        convergence `history`; and a `message` that says why the search ended. `success` is
        false if no value was finite or the callback stopped the search.

    Examples
    --------
    >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 3, rng=0)
    >>> result.x.round(3)
    array([1., 1., 1.])
    """
    optimizer = get_method(method)(
        bounds,
        max_evals=max_evals,
        rng=rng,
        population_size=population_size,
        x0=x0,
        **(options or {}),
    )
    stop = _EarlyStop(target, patience, tol, callback)
    objective = _Objective(fun, args if isinstance(args, tuple) else (args,))
    ending = None
    # Even a disabled bar starts tqdm's monitor thread.
    progress = tqdm(total=optimizer.max_evals, unit="eval") if verbose else nullcontext()
    with _evaluator(objective, vectorized, workers) as evaluate, progress as bar:
        while not (optimizer.done or ending):
            optimizer.tell(evaluate(optimizer.ask()))
            if bar is not None:
                bar.set_postfix(best=optimizer.best_value, refresh=False)
                bar.update(optimizer.nfev - bar.n)
            ending = stop(optimizer)
    result = optimizer.result()
    if ending and result.success:
        result.update(ending)
    return result


class _Objective:
    """`fun` with its further arguments; a class, so that a process pool can pickle it."""

    def __init__(self, fun: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.fun, self.args = fun, args

    def __call__(self, x: Floats) -> Any:
        value = self.fun(x, *self.args)
        # One point may give array([2.0]) and the next a bare inf.
        return value if isinstance(value, float) else np.squeeze(unmasked(value))


@contextmanager
def _evaluator(
    fun: _Objective, vectorized: bool, workers: int | Map
) -> Iterator[Callable[[Floats], Any]]:
    """Provide the function that maps a batch of points to their values."""
    if callable(workers):
        yield _batched(fun, vectorized, workers, effective_n_jobs(-1))
    elif workers == 1:
        yield fun if vectorized else lambda points: [fun(point) for point in points]
    else:
        n_jobs = effective_n_jobs(-1) if workers == -1 else check_count("workers", workers, 1)
        with Parallel(n_jobs) as parallel:
            yield _batched(
                fun, vectorized, lambda f, tasks: parallel(map(delayed(f), tasks)), n_jobs
            )


def _batched(
    fun: _Objective, vectorized: bool, map_: Map, n_blocks: int
) -> Callable[[Floats], Any]:
    def evaluate(points: Floats) -> Any:
        if not vectorized:
            return list(map_(fun, points))
        blocks = np.array_split(points, min(n_blocks, len(points)))
        return np.concatenate([np.atleast_1d(values) for values in map_(fun, blocks)])

    return evaluate


class _EarlyStop:
    """After each batch, returns the result's `message` and `success` if the search should end."""

    def __init__(
        self,
        target: float | None,
        patience: int | None,
        tol: float,
        callback: Callable[[OptimizeResult], bool | None] | None,
    ) -> None:
        self.target, self.callback = target, callback
        self.patience = math.inf if patience is None else check_count("patience", patience, 1)
        self.tol = check_within("tol", tol, 0, math.inf)
        if tol and patience is None:
            raise ValueError("tol has no effect without patience; set patience, or use target.")
        self.last_best, self.nfev_at_last_best = math.inf, 0

    def __call__(self, optimizer: Optimizer) -> dict[str, Any] | None:
        if self._callback_stops(optimizer):
            return {"success": False, "message": "The callback stopped the search."}
        if self.target is not None and optimizer.best_value <= self.target:
            return {"message": f"Reached target={self.target}."}
        if optimizer.best_value < self.last_best - self.tol:
            self.last_best, self.nfev_at_last_best = optimizer.best_value, optimizer.nfev
        if optimizer.nfev - self.nfev_at_last_best >= self.patience:
            return {"message": f"No gain above tol={self.tol} in {self.patience} evaluations."}
        return None

    def _callback_stops(self, optimizer: Optimizer) -> bool:
        if self.callback is None:
            return False
        state = OptimizeResult(
            x=optimizer.best_x, fun=optimizer.best_value, nfev=optimizer.nfev, nit=optimizer.nit
        )
        try:
            return bool(self.callback(state))
        except StopIteration:
            return True
