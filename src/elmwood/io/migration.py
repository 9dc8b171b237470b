"""Open files of format 1, which stored each class and attribute under its name in release 0.1.0.

No other module knows those names.
"""

from typing import Any

from elmwood.io.records import ESTIMATORS, from_record

# For each class of format 1: its tag in format 2, and the fields that have another name there.
RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "Blend": ("blend", {"members": "predictors"}),
    "Calibration": ("calibration", {}),
    "Cascade": ("cascade", {}),
    "Committee": ("ensemble", {"members": "base_models", "unseen": "validation"}),
    "Convolution": (
        "convolution",
        {"patch": "patch_shape", "rows": "row_pooling", "columns": "column_pooling"},
    ),
    "DirectLinks": ("direct_links", {}),
    "EnsembleSummary": ("layerwise_statistics", {}),
    "ExactNetwork": (
        "exact_kernel_learner",
        {
            "row_hash": "sampling_key",
            "intercept": "fit_intercept",
            "scored": "leave_one_out",
            "unseen": "validation",
        },
    ),
    "ExactSystem": ("kernel_system", {"floor": "jitter"}),
    "FeatureMap": ("feature_map", {}),
    "Filler": ("imputer", {}),
    "GaussianLayer": ("gaussian_layer", {}),
    "GrowingFactor": ("cholesky_factor", {}),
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
    "Panel": ("cholesky_panel", {}),
    "Partition": ("partition", {}),
    "PenaltySearch": ("penalty_search", {}),
    "Points": ("kernel_points", {"Z": "inputs", "T": "targets"}),
    "Predictor": ("predictor", {"choices": "attributes"}),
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
    "Summary": ("statistics", {}),
    "Unseen": ("out_of_sample", {"T": "targets"}),
    "Values": ("regression_targets", {}),
    "Views": ("augmentation", {"steps": "views"}),
    # Tables
    "Effects": ("target_encoding", {"effects": "values"}),
    "Marks": ("one_hot_encoding", {"levels": "categories"}),
    "Reading": ("column_type", {"strays": "unparsed_words"}),
    "Schema": (
        "table_schema",
        {"layout": "columns", "readings": "column_types", "closes_rows": "trailing_separator"},
    ),
    "Switch": ("binary_encoding", {"levels": "categories"}),
    "Target": ("target_column", {"reading": "column_type", "gap_words": "missing_words"}),
    "Unused": ("dropped_column", {}),
}


def from_format_1(name: str, state: dict[str, Any]) -> Any:
    """The value for a class name and its attributes, which have been converted already."""
    if name == "Measure":
        return state  # It becomes two records, in `_frame_encoder`.
    if name == "ColumnEncoder":
        return _frame_encoder(**state)
    if name == "Reading" and state["kind"] == "clock":
        state["kind"] = "time"
    if name == "TableModel" and "encoder_" in state:
        state["encoder_"] = state["encoder_"].encoder  # Its schema has the column types.
    if name in RENAMED:
        tag, renamed = RENAMED[name]
        return from_record(tag, {renamed.get(key, key): value for key, value in state.items()})
    tag = {public_name: tag for tag, public_name in ESTIMATORS.items()}[name]
    if "_committee" in state:
        state["_ensemble"] = state.pop("_committee")
    return from_record(tag, state)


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
