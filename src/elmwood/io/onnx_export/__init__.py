"""Export to ONNX. Only a call needs the `onnx` package."""

from os import PathLike
from pathlib import Path
from typing import Any

from elmwood.io.atomic import replacing

INPUT_DTYPES = ("auto", "float32", "float64", "uint8")


def to_onnx(model: Any, path: str | PathLike[str], *, input_dtype: str = "auto") -> None:
    """Write a fitted model as an ONNX graph that takes raw rows, with NaN for missing values.

    The input is named "X". A classifier gives "label" and "probabilities", and a regressor
    "prediction". If anything fails, a file that was at `path` stays as it was.

    Parameters
    ----------
    model : a fitted classifier or regressor of elmwood
    path : str or path
    input_dtype : {"auto", "float32", "float64", "uint8"}, default="auto"
        "auto" is float32, unless that would round a column too much, as it does a timestamp.
    """
    if not (isinstance(input_dtype, str) and input_dtype in INPUT_DTYPES):
        raise ValueError(f"input_dtype must be one of {INPUT_DTYPES}; got {input_dtype!r}.")
    try:
        from elmwood.io.onnx_export.estimators import convert_estimator
    except ModuleNotFoundError as error:
        raise ImportError(
            f"Export to ONNX needs the {error.name} package. Install elmwood's `onnx` extra: "
            "pip install 'elmwood[onnx]'."
        ) from error
    with replacing(Path(path)) as draft:
        draft.write_bytes(convert_estimator(model, input_dtype).SerializeToString())
