"""Build the estimator that `--model` and `--set` describe."""

import ast
from difflib import get_close_matches
from typing import Any

import elmwood
from elmwood.cli.model_names import MODELS, Named
from elmwood.data.chunks import require_room
from elmwood.tabular.names import name_key

SUFFIXES = {"classification": "Classifier", "regression": "Regressor"}
WORDS = {"true": True, "false": False, "none": None}
# The peak of a fit to a table in memory, and half a float32 matrix for each pair of rows.
BYTES_A_CELL, KERNEL_BYTES = 80, 2


def look_up(name: str) -> tuple[Named, str | None]:
    """The model with a short name or a class's name, and the task that the latter implies."""
    short = {name_key(listed): named for listed, named in MODELS.items()}
    if (key := name_key(name)) in short:
        return short[key], None
    for family in {named.family for named in MODELS.values()}:
        for task, suffix in [(None, ""), *SUFFIXES.items()]:
            if key == name_key(family + suffix):
                return Named(family, {}), task
    near = get_close_matches(name.lower(), MODELS, n=1)
    remedy = f"Did you mean {near[0]}?" if near else f"Choose from {', '.join(MODELS)}."
    raise ValueError(f"--model {name} is unknown. {remedy}")


def build(named: Named, task: str, settings: list[str], seed: int) -> Any:
    if (name := named.family + SUFFIXES[task]) not in elmwood.__all__:
        raise ValueError(
            f"{named.family} only classifies, but the task is {task}. "
            "Choose another --model, or pass --task classification."
        )
    estimator = getattr(elmwood, name)(random_state=seed, **named.parameters)
    # An autoencoder is set before its own parameters, such as autoencoder__fisher.
    for setting in sorted(settings, key=lambda text: text.partition("=")[0].count("__")):
        parameter, equals, text = (part.strip() for part in setting.partition("="))
        parameter, known = parameter.replace("-", "_"), list(estimator.get_params())
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as n_hidden=500; got {setting!r}.")
        if parameter == "effort" and parameter not in known:
            raise ValueError(f"--effort goes with --model auto; {name} has no such setting.")
        if parameter not in known:
            near = get_close_matches(parameter, known, n=1)
            remedy = f"Did you mean {near[0]}?" if near else f"It has {', '.join(known)}."
            raise ValueError(f"{name} has no parameter {parameter!r}. {remedy}")
        value = _value_of(text)
        if parameter == "random_state" and not isinstance(value, int | None):
            raise ValueError(f"random_state takes a whole number, as --seed does; got {text!r}.")
        if parameter == "hidden_layer_sizes" and isinstance(value, int):
            value = (value,)
        estimator.set_params(**{parameter: value})
    return estimator


def updatable() -> list[str]:
    """A short name for each kind of model that can take more rows."""
    first_names = {named.family: name for name, named in reversed(MODELS.items())}
    return sorted(
        name
        for family, name in first_names.items()
        if hasattr(getattr(elmwood, family + "Classifier")(), "partial_fit")
    )


def must_hold(named: Named, settings: list[str], n_rows: int, n_cells: float) -> bool:
    """As `holds_rows`, before the task is known. Every family has a classifier."""
    return holds_rows(build(named, "classification", settings, 0), n_rows, n_cells)


def holds_rows(estimator: Any, n_rows: int, n_cells: float) -> bool:
    """Whether the model needs a large table in memory. It is refused if there is no room."""
    is_exact = getattr(estimator, "n_centers", "auto") is None
    if hasattr(estimator, "partial_fit") and not is_exact:
        return False
    family = type(estimator).__name__.removesuffix(SUFFIXES["classification"])
    name = "An exact kernel (n_centers=None)" if is_exact else family
    require_room(
        BYTES_A_CELL * n_cells + is_exact * KERNEL_BYTES * n_rows**2,
        f"{name} cannot learn a file in parts, and some {n_rows:,} rows at once need",
        f"With their defaults, these kinds of --model can: {', '.join(updatable())}",
    )
    return True


def balanced_weights(counts: dict[Any, int]) -> dict[Any, float]:
    """What class_weight="balanced" means for classes of these sizes, which batches cannot know."""
    even = sum(counts.values()) / len(counts)
    return {label: even / n for label, n in counts.items()}


def _value_of(text: str) -> Any:
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    if text.endswith("Autoencoder") and text in elmwood.__all__:
        return getattr(elmwood, text)()
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError):
        return text
