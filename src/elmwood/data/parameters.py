"""One rule for each parameter name, which means the same in every estimator."""

import re
from collections.abc import Callable, Collection
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    expected: str


Rules: TypeAlias = dict[str, Rule]  # by the name of the parameter


def one_of(options: Collection[str]) -> Rule:
    listed = ", ".join(map(repr, options))
    expected = f"one of {listed}" if len(options) > 1 else listed
    return Rule(lambda value: isinstance(value, str) and value in options, expected)


def either(*rules: Rule) -> Rule:
    expected = " or ".join(rule.expected for rule in rules)
    return Rule(lambda value: any(rule.allows(value) for rule in rules), expected)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < inf


def _is_class_weight(value: Any) -> bool:
    if value is None or isinstance(value, str):
        return value in {None, "balanced"}
    tables = value if isinstance(value, list) else [value]
    return all(isinstance(table, dict) and all(map(_is_amount, table.values())) for table in tables)


AUTO = one_of(["auto"])
NONE = Rule(lambda value: value is None, "None")
COUNT = Rule(_is_count, "a positive integer")
AMOUNT = Rule(_is_amount, "a number ≥ 0")
FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
PENALTY = either(AUTO, AMOUNT)
SCALE = either(AUTO, Rule(lambda value: _is_amount(value) and value > 0, "a number > 0"))
COMMON_RULES = {
    "alpha": PENALTY,
    "class_weight": Rule(
        _is_class_weight, "None, 'balanced', a dict of weights ≥ 0 or a list of such dicts"
    ),
    "device": Rule(
        lambda value: isinstance(value, str) and bool(re.fullmatch(r"cpu|cuda(:\d+)?", value)),
        "'cpu', 'cuda' or 'cuda:N'",
    ),
    "direct_links": FLAG,
    "fit_intercept": FLAG,
    "handle_outliers": FLAG,
    "hidden_layer_sizes": Rule(
        lambda value: np.ndim(value) == 1 and len(value) > 0 and all(map(_is_count, value)),
        "a sequence of positive integers, such as (500, 500, 2000)",
    ),
    "max_hidden": COUNT,
    "n_hidden": COUNT,
    "patience": either(NONE, COUNT),
    "precision": one_of(["auto", "int8", "float32", "float64"]),
    "random_state": Rule(
        lambda value: (
            value is None
            or isinstance(value, np.random.Generator | np.random.RandomState)
            or (isinstance(value, Integral) and int(value) >= 0)
        ),
        "None, an integer ≥ 0 or a NumPy random generator",
    ),
    "scale_inputs": FLAG,
    "target_error": AMOUNT,
    "verbose": Rule(lambda value: isinstance(value, Integral | np.bool_), "True or False"),
    "weight_scale": SCALE,
}


def check_parameters(estimator: Any, own_rules: Rules) -> None:
    for name, rule in (COMMON_RULES | own_rules).items():
        if name in vars(estimator) and not rule.allows(value := getattr(estimator, name)):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rule.expected}; "
                f"got {value!r}."
            )


def draw_seed(random_state: Any) -> int:
    """The seed of one fit. None takes fresh entropy and leaves NumPy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**63))
