"""Parameter ranges, each a map from the unit interval to the values that it allows."""

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Key: TypeAlias = tuple[Hashable, ...]


@dataclass(frozen=True)
class Real:
    """The real numbers from `low` to `high`; with `log`, each decade gets an equal share."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _check_range(self, numbers.Real, "finite numbers")

    @property
    def size(self) -> float:
        return 1 if self.low == self.high else math.inf

    def decode(self, unit: float) -> float:
        return float(min(max(_between(self.low, self.high, unit, self.log), self.low), self.high))


@dataclass(frozen=True)
class Integer:
    """The integers from `low` to `high`, both included; with `log`, on a logarithmic scale."""

    low: int
    high: int
    log: bool = False

    def __post_init__(self) -> None:
        _check_range(self, numbers.Integral, "integers")

    @property
    def size(self) -> float:
        return int(self.high) - int(self.low) + 1

    def decode(self, unit: float) -> int:
        value = math.floor(_between(self.low, int(self.high) + 1, unit, self.log))
        return int(min(max(value, self.low), self.high))


@dataclass(frozen=True)
class Categorical:
    """One of `choices`. The search takes neighbours to be alike, so order them if you can."""

    choices: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.choices, str) or len(self.choices) == 0:
            raise ValueError(f"choices={self.choices!r} lists nothing; give a list of values.")

    @property
    def size(self) -> float:
        return len(self.choices)

    def decode(self, unit: float) -> int:
        """Return the place of a choice, since the choice itself may not be hashable."""
        return min(int(unit * len(self.choices)), len(self.choices) - 1)


@dataclass(frozen=True)
class _Quantiles:
    """A SciPy distribution, searched by quantile."""

    distribution: Any

    @property
    def discrete(self) -> bool:
        return hasattr(self.distribution, "pmf")

    @property
    def size(self) -> float:
        low, high = self.distribution.support()
        return float(high - low + 1) if self.discrete else math.inf

    def decode(self, unit: float) -> float:
        # Quantiles 0 and 1 may be infinite, or lie outside the support.
        value = self.distribution.ppf(min(max(unit, 1e-6), 1 - 1e-6))
        return int(value) if self.discrete else float(value)


Dimension: TypeAlias = Real | Integer | Categorical | _Quantiles


class SearchSpace:
    """Named dimensions. A point of the unit cube decodes to a key, and a key to parameters."""

    def __init__(self, search_space: Mapping[str, Any]) -> None:
        if not isinstance(search_space, Mapping) or not search_space:
            raise ValueError(
                f"search_space={search_space!r} names no parameter; give one dict from names to "
                "ranges, such as {'alpha': Real(1e-3, 1e3, log=True)}."
            )
        self.dimensions: dict[str, Dimension] = {}
        for name in sorted(search_space):
            try:
                self.dimensions[name] = _as_dimension(search_space[name])
            except ValueError as error:
                raise ValueError(f"search_space[{name!r}]: {error}") from None
        self.size = math.prod(dimension.size for dimension in self.dimensions.values())

    def key(self, point: Sequence[float]) -> Key:
        pairs = zip(self.dimensions.values(), point, strict=True)
        return tuple(dimension.decode(unit) for dimension, unit in pairs)

    def params(self, key: Sequence[Any]) -> dict[str, Any]:
        return {
            name: dimension.choices[code] if isinstance(dimension, Categorical) else code
            for (name, dimension), code in zip(self.dimensions.items(), key, strict=True)
        }


def _as_dimension(entry: Any) -> Dimension:
    match entry:
        case Real() | Integer():
            return entry
        case Categorical(choices):
            return Categorical(_distinct(choices))
        case tuple((low, high)) if _are_numbers(low, high):
            return _numeric_range(low, high, log=False)
        case tuple((low, high, str(scale))) if _are_numbers(low, high):
            if scale not in ("log", "log-uniform"):
                raise ValueError(
                    f"{scale!r} is not a scale; write 'log', or put choices in a list."
                )
            return _numeric_range(low, high, log=True)
        case list() | tuple() | range() | np.ndarray():
            return Categorical(_distinct(entry))
        case _ if hasattr(entry, "ppf"):
            return _Quantiles(entry)
    raise ValueError(
        f"{entry!r} is not a range; give Real, Integer, Categorical, a (low, high) or "
        "(low, high, 'log') tuple, a list of choices or a SciPy distribution."
    )


def _distinct(choices: Any) -> Sequence[Any]:
    if isinstance(choices, range):
        return choices
    # By type too: 1, 1.0 and True are equal, but scikit-learn gives them different meanings.
    by_identity = {}
    for choice in choices:
        try:
            by_identity[type(choice), choice] = choice
        except TypeError:
            by_identity[type(choice), id(choice)] = choice
    return list(by_identity.values())


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(value, numbers.Real) and not isinstance(value, bool) for value in values)


def _numeric_range(low: Any, high: Any, log: bool) -> Real | Integer:
    whole = isinstance(low, numbers.Integral) and isinstance(high, numbers.Integral)
    return (Integer if whole else Real)(low, high, log)


def _between(low: float, high: float, unit: float, log: bool) -> float:
    return low ** (1 - unit) * high**unit if log else low * (1 - unit) + high * unit


def _check_range(range_: Real | Integer, kind: type, kind_name: str) -> None:
    low, high = range_.low, range_.high
    if not all(isinstance(end, kind) and math.isfinite(end) for end in (low, high)):
        raise ValueError(f"{range_} has an end of the wrong kind; give two {kind_name}.")
    if low > high:
        raise ValueError(f"{range_} is reversed; put the lower end first.")
    if range_.log and low <= 0:
        raise ValueError(f"{range_} has no logarithm at its low end; make low positive.")
