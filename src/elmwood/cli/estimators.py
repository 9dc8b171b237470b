"""Build the estimator that `--model` and `--set` describe."""

import ast
from difflib import get_close_matches
from typing import Any

import elmwood
from elmwood.cli.model_names import MODELS, ModelSpec
from elmwood.data.chunks import require_free_memory
from elmwood.tabular.names import name_key

SUFFIXES = {"classification": "Classifier", "regression": "Regressor"}
LITERALS = {"true": True, "false": False, "none": None}
# The peak memory of a fit to a table. An exact kernel adds half of a float32 matrix.
BYTES_PER_CELL, BYTES_PER_KERNEL_ENTRY = 80, 2


def find_model(name: str) -> tuple[ModelSpec, str | None]:
    """Look up a short name or a class's name. The latter also gives the task."""
    short = {name_key(listed): spec for listed, spec in MODELS.items()}
    if (key := name_key(name)) in short:
        return short[key], None
    for family in {spec.family for spec in MODELS.values()}:
        for task, suffix in [(None, ""), *SUFFIXES.items()]:
            if key == name_key(family + suffix):
                return ModelSpec(family, {}), task
    similar = get_close_matches(name.lower(), MODELS, n=1)
    remedy = f"Did you mean {similar[0]}?" if similar else f"Choose from {', '.join(MODELS)}."
    raise ValueError(f"--model {name} is unknown. {remedy}")


def build_estimator(spec: ModelSpec, task: str, settings: list[str], seed: int) -> Any:
    """Make the estimator, and apply the `settings`, which have the form NAME=VALUE."""
    if (name := spec.family + SUFFIXES[task]) not in elmwood.__all__:
        raise ValueError(
            f"{spec.family} only classifies, but the task is {task}. "
            "Choose another --model, or pass --task classification."
        )
    estimator = getattr(elmwood, name)(random_state=seed)
    estimator.set_params(**{key: _instantiate(value) for key, value in spec.parameters.items()})
    # An autoencoder is set before its own parameters, such as autoencoder__fisher.
    for setting in sorted(settings, key=lambda text: text.partition("=")[0].count("__")):
        parameter, equals, text = (part.strip() for part in setting.partition("="))
        parameter, known = parameter.replace("-", "_"), list(estimator.get_params())
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as n_hidden=500; got {setting!r}.")
        if parameter == "effort" and parameter not in known:
            raise ValueError(f"--effort goes with --model auto; {name} has no such setting.")
        if parameter not in known:
            similar = get_close_matches(parameter, known, n=1)
            remedy = f"Did you mean {similar[0]}?" if similar else f"It has {', '.join(known)}."
            raise ValueError(f"{name} has no parameter {parameter!r}. {remedy}")
        value = _parse_value(text)
        if parameter == "random_state" and not isinstance(value, int | None):
            raise ValueError(f"random_state takes a whole number, as --seed does; got {text!r}.")
        if parameter == "hidden_layer_sizes" and isinstance(value, int):
            value = (value,)
        estimator.set_params(**{parameter: value})
    return estimator


def updatable_models() -> list[str]:
    """A short name for each kind of model that can take more rows."""
    first_names = {spec.family: name for name, spec in reversed(MODELS.items())}
    return sorted(
        name
        for family, name in first_names.items()
        if hasattr(getattr(elmwood, family + "Classifier")(), "partial_fit")
    )


def needs_all_rows(estimator: Any, n_rows: int, n_cells: float) -> bool:
    """Whether the model needs a large table in memory. Raise an error if it would not fit."""
    is_exact = getattr(estimator, "n_centers", "auto") is None
    if hasattr(estimator, "partial_fit") and not is_exact:
        return False
    family = type(estimator).__name__.removesuffix(SUFFIXES["classification"])
    name = "An exact kernel (n_centers=None)" if is_exact else family
    kernel_bytes = BYTES_PER_KERNEL_ENTRY * n_rows**2 if is_exact else 0
    require_free_memory(
        BYTES_PER_CELL * n_cells + kernel_bytes,
        f"{name} cannot learn a file in parts, and some {n_rows:,} rows at once need",
        f"With their defaults, these kinds of --model can: {', '.join(updatable_models())}",
    )
    return True


def balanced_weights(counts: dict[Any, int]) -> dict[Any, float]:
    """Spell out class_weight="balanced", since one batch does not show the sizes of the classes."""
    mean_size = sum(counts.values()) / len(counts)
    return {label: mean_size / n for label, n in counts.items()}


def _parse_value(text: str) -> Any:
    if text.lower() in LITERALS:
        return LITERALS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError):
        return _instantiate(text)


def _instantiate(value: Any) -> Any:
    """Make an autoencoder from the name of its class, and leave any other value as it is."""
    if isinstance(value, str) and value.endswith("Autoencoder") and value in elmwood.__all__:
        return getattr(elmwood, value)()
    return value


def centers_are_rows(estimator: Any) -> bool:
    """Whether the model predicts from copies of training rows, as an SVM does."""
    if type(estimator).__name__.startswith(("KernelELM", "DeepKernelELM", "AutoELM")):
        return True
    parameters = estimator.get_params(deep=False)
    # With weights="random" a centre is a row plus noise, which follows from the stored seed.
    return parameters.get("activation") == "rbf" and parameters.get("weights") != "uniform"
