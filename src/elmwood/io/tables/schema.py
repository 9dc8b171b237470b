"""What a model remembers of the file of its fit, so that it reads later files the same way."""

from dataclasses import dataclass, replace

import polars as pl

from elmwood.columns.encoder import missing_columns
from elmwood.io.tables.files import Table
from elmwood.io.tables.names import match, numbered
from elmwood.io.tables.notes import counted, note
from elmwood.io.tables.readings import UNLIKELY_MARKS, Reading, read_columns
from elmwood.io.tables.target import Target
from elmwood.stored import stored


@stored
@dataclass(frozen=True)
class Schema:
    layout: list[str]  # every column of the file, in order
    readings: dict[str, Reading]  # of the inputs
    target: Target
    separator: str | None

    @property
    def has_names(self) -> bool:
        return self.layout != numbered(len(self.layout))

    def aligned(self, table: Table, needed: list[str]) -> Table:
        """The table with the names of the fit. Without a header, columns go by position."""
        frame, inputs = table.frame, [name for name in self.layout if name != self.target.name]
        # Unused columns are matched too, so that none passes for a needed one.
        matches = match(self.layout, frame.columns) if table.has_header else {}
        renames = {found: name for name, found in matches.items()}
        if not renames and not (table.has_header and self.has_names):
            width = max(table.filled_width, min(frame.width, len(self.layout)))
            if width not in (len(inputs), len(self.layout)):
                raise ValueError(
                    f"The table has {width} columns, which can only be matched by position. That "
                    f"takes the {len(self.layout)} columns of the fit, or all but the target."
                )
            frame = frame[:, :width]
            names = inputs if width == len(inputs) else self.layout
            renames = dict(zip(frame.columns, names, strict=True))
        for names in table.arrays:  # Images of another size would be matched pixel by pixel.
            if 0 < (n_known := sum(name in renames for name in names)) < len(names):
                raise ValueError(
                    f"The array that gives {names[0]!r} has {len(names)} values in a row, but it "
                    f"had {n_known} at the fit. Give it the shape that it had then."
                )
        present = set(renames.values())
        if missing := [name for name in needed if name not in present]:
            raise ValueError(missing_columns(missing, sorted(set(frame.columns) - set(renames))))
        return replace(table, frame=frame.rename({a: b for a, b in renames.items() if a != b}))

    def _read(self, table: Table, names: list[str]) -> pl.DataFrame:
        target, separator = self.target, table.options.separator
        known = self.readings | ({target.name: target.reading} if target.reading else {})
        if separator != self.separator and (unlikely := UNLIKELY_MARKS.get(separator)):
            # Another program wrote this file, so the fit's decimal mark says nothing of it.
            known |= {
                name: replace(reading, convention=None)
                for name, reading in known.items()
                if reading.convention == unlikely
            }
        return read_columns(table, names, known)[0]

    def inputs(self, table: Table, names: list[str]) -> pl.DataFrame:
        return self._read(self.aligned(table, names), names)

    def examples(self, table: Table, names: list[str]) -> tuple["Schema", pl.DataFrame, pl.Series]:
        """The schema with any new labels, the inputs, and the target with its gaps."""
        target = self.target
        table = self.aligned(table, [*names, target.name])
        frame = self._read(table, names + [target.name] * bool(target.reading))
        return self.with_target(table, frame)

    def with_target(
        self, table: Table, frame: pl.DataFrame
    ) -> tuple["Schema", pl.DataFrame, pl.Series]:
        """As `examples`, from a table whose columns have been read into `frame`."""
        target, cells = self.target, table.frame[self.target.name]
        if target.reading:
            y = frame[target.name].cast(pl.Float64).fill_nan(None)
        else:
            target, y = target.read(cells)
        if not y.count():
            raise ValueError(f"No row has a value in the target {target.name!r}.")
        if y.has_nulls():
            words = cells.filter(y.is_null()).drop_nulls().cast(pl.String).unique().sort()[:3]
            spelt = f" (such as {', '.join(map(repr, words))})" * bool(len(words))
            may_be_class = bool(len(words)) and not (target.reading or self.target.labels)
            remedy = f" If that is a class, pass --text {target.name!r}." * may_be_class
            note(f"{counted(y.null_count(), 'row')} of {len(y)} had no target{spelt}.{remedy}")
        return replace(self, target=target), frame.drop(target.name, strict=False), y
