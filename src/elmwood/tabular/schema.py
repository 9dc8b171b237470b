"""What a model remembers of the file of its fit, so that it reads later files the same way."""

from dataclasses import dataclass, replace

import polars as pl

from elmwood.tabular.encoder import missing_columns
from elmwood.tabular.files.table import Table
from elmwood.tabular.names import match, numbered
from elmwood.tabular.notes import counted, note_count
from elmwood.tabular.readings import UNLIKELY_MARKS, Reading, read_columns
from elmwood.tabular.target import Target


@dataclass(frozen=True)
class Schema:
    layout: list[str]  # every column of the file, in order
    readings: dict[str, Reading]  # of the inputs
    target: Target
    separator: str | None
    closes_rows: bool = False  # whether the file had no header, and a separator after each row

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
            if table.filled_width < frame.width == len(self.layout) and table.options.separator:
                width = self._width_with_empty_end()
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

    def _width_with_empty_end(self) -> int:
        """Of rows as long as those of the fit, whose last field is always empty."""
        if self.closes_rows:
            return len(self.layout) - 1
        if self.layout[-1] != self.target.name:
            raise ValueError(
                "Every row ends in a separator. Either the target is absent, or it is there and "
                "the last column is empty. Remove the closing separators, or write NA after them."
            )
        return len(self.layout)

    def _known(self, table: Table) -> dict[str, Reading]:
        target, separator = self.target, table.options.separator
        known = self.readings | ({target.name: target.reading} if target.reading else {})
        if separator != self.separator and (unlikely := UNLIKELY_MARKS.get(separator)):
            # Another program wrote this file, so the fit's decimal mark says nothing of it.
            known |= {
                name: replace(reading, convention=None)
                for name, reading in known.items()
                if reading.convention == unlikely
            }
        return known

    def _read(self, table: Table, names: list[str]) -> pl.DataFrame:
        return read_columns(table, names, self._known(table))[0]

    def with_conventions_of(self, sample: Table, names: list[str]) -> "Schema":
        """For the parts of a large file, with the conventions that its aligned sample shows."""
        target, known = self.target, self._known(sample)
        found = read_columns(sample, [name for name in names if name in known], known)[1]
        for name, reading in found.items():
            known[name] = replace(
                known[name], convention=reading.convention or known[name].convention
            )
        if target.reading:
            target = replace(target, reading=known.pop(target.name))
        elif target.name in names:
            target = target.read(sample.frame[target.name])[0]
        return replace(self, readings=known, target=target, separator=sample.options.separator)

    def inputs(self, table: Table, names: list[str]) -> pl.DataFrame:
        return self._read(self.aligned(table, names), names)

    def examples(self, table: Table, names: list[str]) -> tuple["Schema", pl.DataFrame, pl.Series]:
        """The schema with any new labels, the inputs, and the target with its gaps."""
        target = self.target
        table = self.aligned(table, [*names, target.name])
        frame = self._read(table, names + [target.name] * bool(target.reading))
        return self.with_target(table, frame)

    def with_target(
        self, table: Table, frame: pl.DataFrame, is_fit: bool = False
    ) -> tuple["Schema", pl.DataFrame, pl.Series]:
        """As `examples`, from a table whose columns have been read into `frame`."""
        target, cells = self.target, table.frame[self.target.name]
        if target.reading:
            y = frame[target.name].cast(pl.Float64).fill_nan(None)
        else:
            target, y = target.read(cells, not table.has_final_types)
        if not y.count() and not table.has_final_types:
            raise ValueError(f"No row has a value in the target {target.name!r}.")
        if y.has_nulls():
            words = cells.filter(y.is_null()).drop_nulls().cast(pl.String).unique().sort()[:3]
            spelt = f" (such as {', '.join(map(repr, words))})" * bool(len(words))
            may_be_class = bool(len(words)) and not target.reading and is_fit
            remedy = f" If that is a class, pass --text {target.name!r}." * may_be_class
            said = f"had no target{spelt}.{remedy}"
            note_count("no target", y.null_count(), lambda n: f"{counted(n, 'row')} {said}")
        return replace(self, target=target), frame.drop(target.name, strict=False), y
