"""The arguments and options that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Effort(StrEnum):
    fast = "fast"
    normal = "normal"
    best = "best"


class DecimalMark(StrEnum):
    point = "."
    comma = ","


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


class InputDtype(StrEnum):
    auto = "auto"
    float32 = "float32"
    float64 = "float64"
    uint8 = "uint8"


def column(name: str, text: str) -> Any:
    return Option(name, metavar="COLUMN", help=text, show_default=False)


def file(name: str, text: str) -> Any:
    return Option(name, metavar="FILE", help=text, show_default=False, readable=False)


Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, Excel, Parquet or NPZ file.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Report = Annotated[Path | None, file("--report", "Write scores and plots as an HTML page.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of a text file that is not Unicode, such as cp1252.")
]
Separator = Annotated[
    str | None, Option(metavar="CHAR", help="Between fields, if the guess is wrong; or 'tab'.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Of a workbook with several tables.")]
HeaderRow = Annotated[
    int | None, Option(min=0, metavar="N", help="The row of column names; 0 if there is none.")
]
Decimal = Annotated[DecimalMark | None, Option(help="The decimal mark, for numbers like 1,234.")]
Dates = Annotated[DateOrder | None, Option(help="The order in dates like 01/02/2024.")]
