"""The arguments and options that commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from elmwood.tabular.files.table import FileOptions


Task = Literal["classification", "regression"]
Effort = Literal["fast", "normal", "best"]
InputDtype = Literal["auto", "float32", "float64", "uint8"]


def column(name: str, text: str) -> Any:
    return Option(name, metavar="COLUMN", help=text, show_default=False)


def only_one(option: str, columns: list[str] | None) -> str | None:
    """Refuse a repeated option. Typer would keep the last column, and make the others inputs."""
    if columns and len(set(columns)) > 1:
        given = " and ".join(map(repr, columns))
        raise BadParameter(
            f"{option} takes one column; got {given}. Name one, and --drop the rest."
        )
    return columns[0] if columns else None


def file(name: str, text: str) -> Any:
    return Option(name, metavar="FILE", help=text, show_default=False, readable=False)


Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, Excel, Parquet or NPZ file.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
KeepRows = Annotated[
    bool, Option("--keep-rows", help="Also store training rows, so that updates can redraw nodes.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Report = Annotated[Path | None, file("--report", "Write scores and plots as an HTML page.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of a text file, such as cp1252.")
]
Separator = Annotated[
    str | None, Option(metavar="CHAR", help="The character between fields, or 'tab'.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet to read from a workbook.")]
HeaderRow = Annotated[
    int | None, Option(min=0, metavar="N", help="The row of column names; 0 if there is none.")
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, for numbers like 1,234.")
]
Dates = Annotated[
    Literal["dmy", "mdy", "ymd"] | None, Option(help="The order in dates like 01/02/2024.")
]


def _file_options(
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> "FileOptions":
    from elmwood.tabular.files.table import FileOptions

    separator = "\t" if separator in {"tab", "\\t"} else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise BadParameter(f"--separator takes one character, or 'tab'; got {separator!r}.")
    return FileOptions(encoding, separator, sheet, header_row, decimal, dates)


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the parameters of `_file_options` in place of the command's `options`."""
    shared = signature(_file_options).parameters
    parameters = {**signature(command).parameters, **shared}
    del parameters["options"]

    @wraps(command)
    def run(**given: Any) -> None:
        options = _file_options(**{name: given.pop(name) for name in shared})
        command(**given, options=options)

    run.__signature__ = Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run
