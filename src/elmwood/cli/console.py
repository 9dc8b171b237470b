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

# Files that a model, a report or a graph must not replace.
KEPT = dict.fromkeys([".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet"], "table")
KEPT |= {".elm": "model"}


def printable(text: str) -> str:
    """Text from a file may hold escape sequences, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@contextmanager
def reporting() -> Iterator[list[str]]:
    """Print each warning once, as a note, and end with a short message on bad input."""
    from tqdm import tqdm

    notes: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := str(message)) not in notes:
            notes.append(text)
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


def require_outputs(inputs: Sequence[Path], **outputs: Path | None) -> None:
    """Refuse, before any work, to write where we cannot or where something would be lost.

    Each output is named after its kind, such as `model` or `table`.
    """
    from elmwood.io.atomic import require_writable

    taken = list(inputs)
    for kind, path in outputs.items():
        if path is None:
            continue
        require_writable(path)
        for other in taken:
            are_linked = path.exists() and other.exists() and path.samefile(other)
            if are_linked or path.resolve() == other.resolve():
                raise ValueError(f"Writing {path} would replace {other}. Choose another name.")
        if path.exists() and (held := KEPT.get(path.suffix.lower(), kind)) != kind:
            raise ValueError(f"The {kind} would replace the {held} {path}. Choose another name.")
        taken.append(path)


def emit(facts: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    if as_json:  # JSON has null, but neither NaN nor Infinity.
        facts = json.loads(json.dumps(facts, default=repr), parse_constant=lambda _: None)
    # Redirected on Windows, its encoding cannot hold every name.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    typer.echo(json.dumps(facts) if as_json else printable("\n".join(lines)))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
