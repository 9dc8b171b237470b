"""Results go to standard output; notes, progress and errors to standard error."""

import json
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any, cast

import typer

# An output never replaces a file of another kind, which its extension tells.
FILE_KINDS = dict.fromkeys([".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet"], "table")
FILE_KINDS |= {".elm": "model"}


class ScoreWarning(UserWarning):
    """A reason to doubt the scores. Unlike other notes it quotes no cell, so a report shows it."""


def note_on_scores(text: str) -> None:
    warnings.warn(text, ScoreWarning, stacklevel=2)


def printable(text: str) -> str:
    """Escape control characters, since a terminal would obey those that come from a file."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@contextmanager
def report_problems() -> Iterator[dict[str, type[Warning]]]:
    """Print each warning once, as a note, and end with a short message on bad input.

    The dict that is yielded collects the text and the category of each note.
    """
    from tqdm import tqdm

    notes: dict[str, type[Warning]] = {}

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if (text := str(message)) not in notes:
            notes[text] = category
            tqdm.write(f"Note: {printable(text)}", sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        # `kill` then unwinds like Ctrl-C, which removes any half-written file.
        handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            yield notes
        except BrokenPipeError:
            raise  # The reader, such as `head`, has all that it wants.
        except (ValueError, OSError, MemoryError, ImportError, RuntimeError) as error:
            text = str(error) or "There is not enough memory."
            if isinstance(error, OSError) and error.filename:
                text = f"{error.filename}: {error.strerror}."
            typer.echo(f"Error: {printable(text)}", err=True)
            raise typer.Exit(1) from None
        finally:
            signal.signal(signal.SIGTERM, handler)


def check_outputs(inputs: Sequence[Path], **outputs: Path | None) -> None:
    """Refuse, before any work, to write where we cannot or where something would be lost.

    Each keyword names the kind of its output, such as `model` or `table`.
    """
    from elmwood.io.atomic import require_writable

    in_use = list(inputs)
    for kind, path in outputs.items():
        if path is None:
            continue
        require_writable(path)
        for other in in_use:
            are_linked = path.exists() and other.exists() and path.samefile(other)
            if are_linked or path.resolve() == other.resolve():
                raise ValueError(f"Writing {path} would replace {other}. Choose another name.")
        if path.exists() and (existing_kind := FILE_KINDS.get(path.suffix.lower(), kind)) != kind:
            raise ValueError(
                f"The {kind} would replace the {existing_kind} {path}. Choose another name."
            )
        in_use.append(path)


def print_result(facts: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    if as_json:  # JSON has null, but neither NaN nor Infinity.
        facts = json.loads(json.dumps(facts, default=repr), parse_constant=lambda _: None)
    # When it is redirected on Windows, standard output cannot encode every character.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    typer.echo(json.dumps(facts) if as_json else printable("\n".join(lines)))


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out rows of text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
