"""Save and load estimators as safetensors files with a JSON description."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from elmwood.io.atomic import replacing
from elmwood.io.checks import check_model
from elmwood.io.codec import Encoder, decode
from elmwood.io.migration import from_format_1
from elmwood.io.records import from_record

FORMAT = "elmwood"
FORMAT_VERSION = 2
# The description is a tensor of bytes, since safetensors limits the size of its header.
DESCRIPTION = "description"


class ModelFileError(ValueError):
    """The file is not a model that this release can open."""


def save(
    model: BaseEstimator,
    path: str | os.PathLike[str],
    *,
    trainable: bool = True,
    keep_rows: bool = False,
) -> None:
    """Write a fitted model to `path`. An interrupted write leaves any old file whole.

    Parameters
    ----------
    model : estimator
        Any fitted elmwood model or autoencoder. Of a search, pass its `best_estimator_`.
    path : str or path
        The file to write or replace.
    trainable : bool, default=True
        Whether the loaded model can go on with `partial_fit`. That takes its sums, and without
        them the file is far smaller.
    keep_rows : bool, default=False
        Whether the file also holds the training rows that the model has kept, with their targets.
        The loaded model then learns exactly as this one would. Without them, its nodes are fixed,
        and it keeps its penalty and calibration until enough new rows can renew them.
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes a model and then a path; got a {type(model).__name__} first.")
    _require_own_model(model)
    check_is_fitted(model)
    if keep_rows and not trainable:
        raise ValueError("Rows serve only to learn more, so keep_rows=True needs trainable=True.")
    encoder = Encoder(trainable=trainable, keep_rows=keep_rows)
    description = json.dumps(encoder.encode(model), allow_nan=False)
    arrays = encoder.arrays | {DESCRIPTION: np.frombuffer(description.encode(), np.uint8)}
    metadata = {"format": FORMAT, "version": str(FORMAT_VERSION), "crc32": checksum(arrays)}
    with replacing(Path(path)) as draft:
        try:
            save_file(arrays, draft, metadata)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`. No code from the file is run.

    Raises
    ------
    ModelFileError
        If the file is cut off, damaged, not a model, or from a newer release.
    """
    version, arrays = _read(Path(path))
    build = from_format_1 if version == 1 else from_record
    try:
        model = decode(json.loads(arrays[DESCRIPTION].tobytes()), arrays, build)
        check_model(model)
    except Exception as error:  # A description that was edited can fail in any way.
        raise ModelFileError(
            f"{path} describes something that this release does not know ({error!r}). "
            "If a newer release wrote it, upgrade elmwood. If it was edited, use the original."
        ) from error
    return model


def _require_own_model(model: BaseEstimator) -> None:
    """Saving only the model inside would lose a search's results, or what a pipeline does first."""
    if isinstance(model, Pipeline):
        raise TypeError(
            "A model file holds no code, so it cannot hold a Pipeline. elmwood's models scale and "
            "fill their input, and AutoELM takes text, so fit one by itself; or keep the whole "
            "pipeline with joblib.dump."
        )
    if hasattr(model, "best_params_"):
        raise TypeError(
            f"A model file cannot hold a {type(model).__name__}, only the model that it found. "
            "Save its best_estimator_, or keep the whole search with joblib.dump."
        )


def _read(path: Path) -> tuple[int, dict[str, np.ndarray]]:
    """The format version and the tensors of an undamaged file."""
    path.open("rb").close()  # Gives the usual errors for a missing file or a folder.
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _require_known_format(metadata, path)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:  # NumPy lacks some types, such as bfloat16.
        raise ModelFileError(
            f"{path} is cut off, or is not an elmwood model file ({error})."
        ) from error
    if metadata.get("crc32") != checksum(arrays):
        raise ModelFileError(f"{path} is damaged: its checksum does not match. Copy it again.")
    return int(metadata["version"]), arrays


def _require_known_format(metadata: dict[str, str], path: Path) -> None:
    version = metadata.get("version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal():
        raise ModelFileError(f"{path} is a safetensors file, but not an elmwood model.")
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, which is newer than this release's "
            f"{FORMAT_VERSION}. Upgrade elmwood."
        )


def checksum(arrays: dict[str, np.ndarray]) -> str:
    crc = 0
    for key in sorted(arrays):
        array = arrays[key]
        header = f"{key} {array.dtype.name} {'x'.join(map(str, array.shape))}"
        crc = zlib.crc32(array.data, zlib.crc32(header.encode(), crc))
    return f"{crc:08x}"
