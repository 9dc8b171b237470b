"""Open files of format 1, which stored each class and attribute under its name in release 0.1.0.

No other module knows those names.
"""

from dataclasses import replace
from typing import Any

import elmwood
from elmwood.data.targets import RegressionTargets
from elmwood.io.records import ESTIMATORS, from_record
from elmwood.predictor import FittedState, Predictor
from elmwood.streaming.stream import Stream
from elmwood.tabular.cells import PLACEHOLDERS

# For each class of format 1: its tag in format 2, and the fields that have another name there.
RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "Blend": ("blend", {"members": "predictors"}),
    "Calibration": ("calibration", {}),
    "Cascade": ("cascade", {}),
    "Convolution": (
        "convolution",
        {"patch": "patch_shape", "rows": "row_pooling", "columns": "column_pooling"},
    ),
    "DirectLinks": ("direct_links", {}),
    "ExactNetwork": (
        "exact_kernel_learner",
        {
            "row_hash": "sampling_key",
            "intercept": "fit_intercept",
            "scored": "leave_one_out",
            "unseen": "validation",
        },
    ),
    "FeatureMap": ("feature_map", {}),
    "Filler": ("imputer", {}),
    "GaussianLayer": ("gaussian_layer", {}),
    "GrowthState": ("growth_state", {}),
    "ImageFormat": ("image_format", {"factor": "shrink_factor"}),
    "Inputs": (
        "preprocessor",
        {"filler": "imputer", "marked": "indicator_columns", "mark": "indicator_value"},
    ),
    "Intervals": ("intervals", {"sizes": "error_sizes"}),
    "Kernel": ("kernel", {"form": "name"}),
    "KernelLayer": ("kernel_layer", {}),
    "Labels": ("class_targets", {}),
    "Layer": ("layer", {}),
    "Member": ("base_model", {"network": "learner"}),
    "Moments": ("moments", {"cross": "cross_covariance", "noise": "quantization_noise"}),
    "Network": (
        "ridge_learner",
        {
            "choices": "attributes",
            "row_hash": "sampling_key",
            "summary": "statistics",
            "unseen": "validation",
            "search": "penalty_search",
        },
    ),
    "Partition": ("partition", {}),
    "PenaltySearch": ("penalty_search", {}),
    "Points": ("kernel_points", {"Z": "inputs", "T": "targets"}),
    "Ramps": ("piecewise_linear", {}),
    "Readout": ("readout", {"unit": "scale"}),
    "ReceptiveFields": ("receptive_fields", {}),
    "RegionalMember": ("regional_model", {"members": "base_models"}),
    "Regions": ("regions", {"models": "predictors"}),
    "RoundedLayer": ("quantized_layer", {"steps": "scales"}),
    "RowHash": (
        "sampling_key",
        {
            "x_direction": "input_direction",
            "y_direction": "target_direction",
            "favour": "class_priority",
        },
    ),
    "Rows": ("rows", {"X": "inputs", "y": "targets"}),
    "RowSample": (
        "row_sample",
        {"favour": "priority", "fingerprints": "input_hashes", "limit": "key_limit"},
    ),
    "Scaler": ("scaler", {"empty": "empty_columns"}),
    "Stream": ("stream", {"is_open": "warming_up", "n_summed": "n_learnt", "network": "learner"}),
    "Unseen": ("out_of_sample", {"T": "targets"}),
    "Values": ("regression_targets", {}),
    "Views": ("augmentation", {"steps": "views"}),
    # Tables
    "Effects": ("target_encoding", {"effects": "values"}),
    "Marks": ("one_hot_encoding", {"levels": "categories"}),
    "Reading": ("column_type", {}),
    "Schema": (
        "table_schema",
        {"layout": "columns", "readings": "column_types", "closes_rows": "trailing_separator"},
    ),
    "Switch": ("binary_encoding", {"levels": "categories"}),
    "Target": ("target_column", {"reading": "column_type", "gap_words": "missing_words"}),
    "TableModel": (
        "table_model",
        {
            "estimator": "template",
            "estimator_": "estimator",
            "encoder_": "encoder",
            "facts_": "facts",
        },
    ),
    "Unused": ("dropped_column", {}),
}


def from_format_1(name: str, state: dict[str, Any]) -> Any:
    """The value for a class name and its attributes, which have been converted already."""
    if name == "Measure":
        return state  # It becomes two records, in `_frame_encoder`.
    if name == "ColumnEncoder":
        return _frame_encoder(**state)
    if name == "Effects":
        state["tokenizer"] = "word" if state.pop("by_word") else "category"
    if name == "Reading":
        state["kind"] = state["kind"].replace("clock", "time")
        unparsed = state.pop("strays")  # These were cells of the training file.
        state["n_unparsed"] = len(unparsed)
        state["ignores_limits"] = any(cell.startswith(tuple("<>≤≥")) for cell in unparsed)
    if name == "Target" and "n.a." in state["gap_words"]:  # Its labels are numbers.
        words = state["gap_words"]  # Any but the placeholders and "no label" were cells too.
        state["gap_words"] = tuple(word for word in words if word in PLACEHOLDERS | {"-1"})
        state["ignores_text"] = len(state["gap_words"]) < len(words)
    if name == "TableModel" and "encoder_" in state:
        state["encoder_"] = state["encoder_"].encoder  # Its schema has the column types.
        state["facts_"].pop("witnesses", None)  # These were hashes of training rows.
    if name == "ExactNetwork":
        del state["batches"]  # Its system has the same rows.
    if name in RENAMED:
        tag, renamed = RENAMED[name]
        return from_record(tag, {renamed.get(key, key): value for key, value in state.items()})
    match name:
        case "Summary" | "EnsembleSummary":
            moments = state.get("layers", (state["moments"],))
            return from_record("statistics", {"sample": state["sample"], "moments": moments})
        case "Committee":
            return state  # It needs its estimator's calibration, which `_auto_stream` has.
        case "GrowingFactor":  # It was always stored empty.
            return None
        case "ExactSystem":
            fields = {field: state[field] for field in ("kernel", "points", "alpha")}
            return from_record("kernel_system", fields | {"jitter": state["floor"]})
        case "Predictor":  # Its estimator replaces these targets with the real ones.
            scores = RegressionTargets(len(state["readout"].unit), flat=False)
            calibration = state["calibrations"] or state["intervals"]
            parts = state["features"], state["readout"], state["precision"]
            return Predictor(*parts, scores, calibration, state["choices"])
    tag = {public_name: tag for tag, public_name in ESTIMATORS.items()}[name]
    parameters = {key: state[key] for key in getattr(elmwood, name)().get_params() if key in state}
    fitted_state = _fitted_state(state) if "n_features_in_" in state else None
    return from_record(tag, {"parameters": parameters, "fitted_state": fitted_state})


def _fitted_state(state: dict[str, Any]) -> FittedState:
    if "_features" in state:  # An autoencoder, which kept its fitted attributes itself.
        others = {"n_features_in_", "feature_names_in_", "precision_"}
        names = [name for name in state if name.endswith("_") and name not in others]
        attributes = {name[:-1]: state[name] for name in names}
        predictor = Predictor.from_features(state["_features"], state["precision_"], attributes)
    else:
        predictor = replace(state["_predictor"], targets=state["_targets"])
    input_format = state.get("_encoder")
    if "_format" in state:
        input_format = replace(state["_format"], given_shape=state["_stacked_as"])
    return FittedState(
        state["n_features_in_"],
        state.get("feature_names_in_"),
        input_format,
        state.get("_seed", 0),
        predictor,
        state.get("_stream") or state.get("_state") or _auto_stream(state),
        state.get("_sklearn_output_config"),
    )


def _auto_stream(state: dict[str, Any]) -> Stream[Any] | None:
    """AutoELM kept its first rows, and those that it had not learnt, in buffers of its own."""
    if (old := state.get("_committee")) is None:
        return None
    fields = {"weights": old["weights"], "leaderboard": old["leaderboard"]}
    fields |= {"base_models": old["members"], "calibration": state["_predictor"].calibration}
    ensemble = from_record("ensemble", fields)
    if not state["_early"]:
        return Stream(warming_up=False, batches=state["_waiting"], learner=ensemble)
    batches = tuple(batch[batch.weight > 0] for batch in state["_early"])
    n_learnt = sum(map(len, batches)) - sum(map(len, state["_waiting"]))
    return Stream(True, batches, state["_n_searched"], n_learnt, ensemble)


def _frame_encoder(n_columns: int, names: list[str] | None, recipes: list[Any] | None) -> Any:
    """Split each column's recipe into a type and an encoding."""
    number = {"kind": "number", "cycles": ()}
    types, encodings = {}, {}
    for position, recipe in enumerate(recipes or [number] * n_columns):
        name = names[position] if names else f"x{position}"
        column_type, encodings[name] = {"kind": "text"}, recipe
        if isinstance(recipe, dict):
            column_type = {"kind": recipe["kind"], "ignores_text": recipe.get("skips_words", False)}
            fields = {"kind": recipe["kind"], "cycles": recipe["cycles"]}
            encodings[name] = from_record("numeric_encoding", fields)
        types[name] = from_record("column_type", column_type)
    encoder = from_record("column_encoder", {"encodings": encodings})
    fields = {"column_types": types, "encoder": encoder, "has_names": names is not None}
    return from_record("frame_encoder", fields)
