"""Format 2: the tag and the fields of every record that a model file may hold.

Tags and field names belong to the format, and docs/model-format.md explains them. The classes and
attributes beside them belong to the code, so renaming one changes this table and no file. Loading
builds these classes and no others, and imports only those that the file holds.
"""

from pkgutil import resolve_name
from typing import Any

import elmwood
from elmwood.base import export_state, restore_state


class Record:
    """How the instances of a dataclass are stored.

    A field is given as `field="attribute"`, or by its name alone if the attribute has that name.
    """

    def __init__(self, location: str, *fields: str, **renamed_fields: str) -> None:
        self.location = f"elmwood.{location}"
        self.attributes = {field: field for field in fields} | renamed_fields


# fmt: off
RECORDS = {
    # What predicts
    "fitted_state": Record(
        "predictor:FittedState",
        "n_features", "feature_names", "input_format", "seed", "predictor", "training",
        "output_config", "time_units",
    ),
    "predictor": Record(
        "predictor:Predictor",
        "features", "readout", "precision", "targets", "calibration", "attributes", "input_range",
        "target_range",
    ),
    "input_range": Record(
        "preprocessing.input_range:InputRange",
        "bounds", "codes", "slopes", "target_bounds", "clips", "max_distance",
    ),
    "target_range": Record("selection.outliers:TargetRange", "bounds", "codes", "n_wild"),
    "readout": Record("predictor:Readout", "weights", "intercept", scale="unit"),
    "calibration": Record("uncertainty.calibration:Calibration", "knots", "slopes"),
    "intervals": Record(
        "uncertainty.intervals:Intervals", "knots", "quantiles", "coverages", error_sizes="sizes"
    ),
    "regression_targets": Record("data.targets:RegressionTargets", "n_columns", "flat"),
    "class_targets": Record("data.targets:ClassTargets", "classes", "columns"),
    "image_format": Record(
        "data.images:ImageFormat", "shape", "given_shape", shrink_factor="factor"
    ),

    # Steps of a feature map
    "feature_map": Record("features.layers:FeatureMap", "steps"),
    "preprocessor": Record(
        "preprocessing.preprocessor:Preprocessor",
        "scaler", "imputer", "indicator_columns", "indicator_value",
    ),
    "scaler": Record(
        "preprocessing.scaling:Scaler", "center", "gain", "limit", empty_columns="empty"
    ),
    "imputer": Record("preprocessing.imputation:Imputer", "mean", "gain", "factors"),
    "piecewise_linear": Record(
        "preprocessing.piecewise_linear:PiecewiseLinear",
        "columns", "start", "slope", "rise", "offset",
    ),
    "layer": Record("features.layers:Layer", "weights", "bias", "activation", "curvature"),
    "gaussian_layer": Record(
        "features.gaussians:GaussianLayer", "weights", "bias", "activation", "curvature"
    ),
    "quantized_layer": Record(
        "quantization.layers:QuantizedLayer", "codes", "bias", "activation", scales="steps"
    ),
    "direct_links": Record("features.layers:DirectLinks", "layer"),
    "cascade": Record("features.cascade:Cascade", "layers", "n_inputs", "first_width"),
    "kernel": Record("features.kernels:Kernel", "gamma", "degree", "coef0", name="form"),
    "kernel_layer": Record("features.kernels:KernelLayer", "kernel", "centers", "squared_norms"),
    "receptive_fields": Record(
        "features.receptive_fields:ReceptiveFields", "pixels", "convolution"
    ),
    "convolution": Record(
        "backend.convolution:Convolution",
        "weights", "bias", "contrast_floor", "squared",
        patch_shape="patch", row_pooling="rows", column_pooling="columns",
    ),
    "augmentation": Record("features.augmentation:Augmentation", views="steps"),
    "partition": Record("features.partition:Partition", "normals", "bias", "sides"),
    "regions": Record("auto.regional:Regions", "router", predictors="models"),
    "blend": Record("auto.ensemble:Blend", "weights", predictors="models"),

    # What learns more rows
    "stream": Record(
        "streaming.stream:Stream",
        "warming_up", "batches", "n_drawn_from", "n_learnt", "learner", "holds_rows",
        "rows_until_warning",
    ),
    "rows": Record("data.rows:Rows", "weight", inputs="X", targets="y"),
    "ridge_learner": Record(
        "ridge.learner:RidgeLearner",
        "features", "precision", "attributes", "sampling_key", "statistics",
        "validation", penalty_search="search", earlier_fit="earlier",
    ),
    "earlier_fit": Record(
        "ridge.without_rows:EarlierFit", "readout", "calibration", "attributes", "weight",
        "n_scored",
    ),
    "statistics": Record("ridge.statistics:SufficientStatistics", "sample", "moments"),
    "moments": Record(
        "data.moments:Moments",
        "weight", "mean", "target_mean", "covariance", "target_variance",
        cross_covariance="cross", quantization_noise="noise",
    ),
    "row_sample": Record(
        "ridge.sample:RowSample",
        "rows", "copies", "keys", "priority", "capacity", input_hashes="hashes", key_limit="limit",
    ),
    "sampling_key": Record(
        "ridge.sample:SamplingKey",
        "center", "origin",
        input_direction="x_direction", target_direction="y_direction", class_priority="priority",
    ),
    "penalty_search": Record(
        "ridge.penalty:PenaltySearch", "weight", "alpha", "path", "layers", "link_steps"
    ),
    "out_of_sample": Record(
        "uncertainty.residuals:OutOfSample", "residuals", "weight", targets="T"
    ),
    "exact_kernel_learner": Record(
        "kernel.learner:ExactKernelLearner",
        "inputs", "precision", "sampling_key", "keys", "system", "readout",
        "rounding_limited", "validation", "target_errors", fit_intercept="intercept",
        leave_one_out="scored", earlier_fit="earlier",
    ),
    "kernel_system": Record(
        "kernel.exact:ExactSystem", "kernel", "points", "alpha", "jitter"
    ),
    "kernel_points": Record(
        "kernel.exact:PooledRows", "weight", "left_out", inputs="Z", targets="T"
    ),
    "growth_state": Record(
        "growth.incremental:GrowthState",
        "seed", "n_features", "inputs", "layers", "weight_scale",
    ),
    "ensemble": Record(
        "auto.ensemble:Ensemble",
        "weights", "leaderboard", "calibration", base_models="models",
    ),
    "base_model": Record("auto.base_model:BaseModel", "alpha", "readout", "learner"),
    "regional_model": Record("auto.regional:RegionalModel", "router", base_models="models"),

    # Tables
    "table_schema": Record(
        "tabular.schema:Schema",
        "target", "separator",
        columns="layout", column_types="types", trailing_separator="has_trailing_separator",
    ),
    "column_type": Record(
        "tabular.column_types:ColumnType",
        "kind", "convention", "unit", "ignores_text", "time_zone", "n_unparsed", "ignores_limits",
    ),
    "target_column": Record(
        "tabular.target:Target",
        "name", "labels", "missing_words", "ignores_text", "is_integer", "is_verbatim",
        column_type="number_type",
    ),
    "frame_encoder": Record(
        "tabular.frame_encoder:FrameEncoder", "encoder", "has_names", column_types="types"
    ),
    "column_encoder": Record("tabular.encoder:ColumnEncoder", "encodings"),
    "dropped_column": Record("tabular.encodings:Unused", "reason"),
    "numeric_encoding": Record("tabular.encodings:NumericEncoding", "kind", "cycles"),
    "binary_encoding": Record("tabular.encodings:BinaryEncoding", categories="levels"),
    "one_hot_encoding": Record(
        "tabular.encodings:OneHotEncoding", "n_categories", categories="levels"
    ),
    "target_encoding": Record(
        "tabular.encodings:TargetEncoding", "tokens", "tokenizer", values="effects"
    ),
}
# fmt: on

# The public name of each estimator. Its fields are "parameters" and "fitted_state".
ESTIMATORS = {
    "auto_classifier": "AutoELMClassifier",
    "auto_regressor": "AutoELMRegressor",
    "convolutional_classifier": "ConvELMClassifier",
    "deep_kernel_classifier": "DeepKernelELMClassifier",
    "deep_kernel_regressor": "DeepKernelELMRegressor",
    "deep_rvfl_classifier": "DeepRVFLClassifier",
    "deep_rvfl_regressor": "DeepRVFLRegressor",
    "elm_classifier": "ELMClassifier",
    "elm_regressor": "ELMRegressor",
    "incremental_classifier": "IncrementalELMClassifier",
    "incremental_regressor": "IncrementalELMRegressor",
    "kernel_classifier": "KernelELMClassifier",
    "kernel_regressor": "KernelELMRegressor",
    "multilayer_classifier": "MultilayerELMClassifier",
    "multilayer_regressor": "MultilayerELMRegressor",
    "semi_supervised_classifier": "SemiSupervisedELMClassifier",
    "denoising_autoencoder": "DenoisingAutoencoder",
    "fisher_autoencoder": "FisherAutoencoder",
    "graph_autoencoder": "GraphAutoencoder",
    "kernel_autoencoder": "KernelAutoencoder",
    "l21_autoencoder": "L21Autoencoder",
    "plain_autoencoder": "ELMAutoencoder",
    "sparse_autoencoder": "SparseAutoencoder",
}

# The fields of the tag "table_model", and the attributes of `TableModel` that they hold.
TABLE_MODEL = {
    "schema": "schema",
    "encoder": "encoder_",
    "template": "estimator",
    "estimator": "estimator_",
    "facts": "facts_",
}

_TAGS = {record.location: tag for tag, record in RECORDS.items()}
_PUBLIC_TAGS = {name: tag for tag, name in ESTIMATORS.items()} | {"TableModel": "table_model"}


def tag_of(value: Any) -> str | None:
    """The tag under which `value` is stored, or None if it is no record."""
    cls = type(value)
    if cls.__name__ in _PUBLIC_TAGS and cls is getattr(elmwood, cls.__name__):
        return _PUBLIC_TAGS[cls.__name__]
    return _TAGS.get(f"{cls.__module__}:{cls.__name__}")


def to_record(
    value: Any, trainable: bool = True, keep_rows: bool = False
) -> tuple[str, dict[str, Any]]:
    """The tag and the fields under which `value` is stored. The options are those of `save`."""
    tag, cls = tag_of(value), type(value)
    if tag in ESTIMATORS:
        parameters, state = export_state(value, trainable, keep_rows)
        return tag, {"parameters": parameters, "fitted_state": state}
    if tag:
        attributes = TABLE_MODEL if tag == "table_model" else RECORDS[tag].attributes
        return tag, {field: getattr(value, name) for field, name in attributes.items()}
    raise TypeError(
        f"A model file cannot hold a {cls.__module__}.{cls.__name__}, only elmwood's own "
        "models and plain values. Save the elmwood model alone, or use joblib."
    )


def from_record(tag: str, fields: dict[str, Any]) -> Any:
    """The value that a stored tag and its fields stand for."""
    if tag in ESTIMATORS:
        estimator = getattr(elmwood, ESTIMATORS[tag])(**fields["parameters"])
        state = fields["fitted_state"]
        return estimator if state is None else restore_state(estimator, state)
    if tag == "table_model":
        model = elmwood.TableModel()
        model.__dict__.update({name: fields[field] for field, name in TABLE_MODEL.items()})
        return model
    record = RECORDS[tag]
    cls = resolve_name(record.location)
    return cls(**{record.attributes[field]: value for field, value in fields.items()})
