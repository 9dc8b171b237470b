"""Name the columns of a table, and find a column by what a user calls it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

from elmwood.tabular.notes import listed

POSITION = re.compile(r"-?\d{1,9}")


def name_key(name: str) -> str:
    """Return the same text for "Bill Length", "bill_length" and "billLength"."""
    return re.sub(r"^#|[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def numbered(count: int) -> list[str]:
    """Return the names for the columns of a file that has no header."""
    return [f"column {number}" for number in range(1, count + 1)]


def distinct_names(header: Iterable[str | None]) -> list[str]:
    """Return the header with a name for each blank, and a number after each repeated name."""
    names, counts = [], Counter[str]()
    for number, cell in enumerate(header, start=1):
        name = stem = " ".join(cell.split()) if cell else f"column {number}"
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name = stem = name + " "  # Polars would take these for patterns.
        while counts[name]:
            counts[stem] += 1
            name = f"{stem} ({counts[stem]})"
        counts[name] += 1
        names.append(name)
    return names


def match(wanted: list[str], names: list[str]) -> dict[str, str]:
    """Map each wanted name to the one of `names` that differs at most in case and spacing."""
    found: dict[str, str] = {}
    for key in (str, str.casefold, name_key):  # The closest matches are made first.
        taken, by_key = set(found.values()), defaultdict(list)
        for name in names:
            if name not in taken:
                by_key[key(name)].append(name)
        for name in wanted:
            candidates = [] if name in found else by_key.pop(key(name), [])
            if len(candidates) > 1:
                raise ValueError(f"Each of the columns {candidates} could be {name!r}. Rename one.")
            if candidates:
                found[name] = candidates[0]
    return found


def find(wanted: str, names: list[str], option: str) -> str:
    """Return the column that an option names, or numbers: 1 is the first and −1 the last."""
    if found := match([wanted], names):
        return found[wanted]
    if POSITION.fullmatch(wanted):
        if 0 < abs(position := int(wanted)) <= len(names):
            return names[position - 1 if position > 0 else position]
        raise ValueError(
            f"{option} {wanted} is no column: positions run from 1 to {len(names)}, "
            "and -1 is the last."
        )
    keys = {name_key(name): name for name in names}
    if near := get_close_matches(name_key(wanted), keys, n=1):
        remedy = f"Did you mean {keys[near[0]]!r}?"
    elif names == numbered(len(names)):
        remedy = f"The table has no header, so give a position from 1 to {len(names)}."
    else:
        remedy = f"The columns are {listed([*map(repr, names)], 20)}."
    raise ValueError(f"{option} {wanted!r} is no column. {remedy}")


def find_all(wanted: list[str], names: list[str], option: str) -> list[str]:
    """Apply `find` to each value of an option. Commas separate names, unless one is in a name."""
    parts = (part for name in wanted for part in ([name] if name in names else name.split(",")))
    return [find(part, names, option) for part in parts]


def missing_columns_error(missing: list[str], unknown: list[str]) -> ValueError:
    """Make the error for a table that lacks columns of the fit, and has the `unknown` ones."""
    remedy = "Add what is missing; its cells may be empty."
    if near := get_close_matches(missing[0], unknown, n=1):
        remedy = f"If {near[0]!r} is {missing[0]!r}, rename it."
    elif unknown:
        others = listed([*map(repr, unknown)], 8)
        remedy = f"It has {others}, which the fit did not have. Rename or add what is missing."
    noun = "column" if len(missing) == 1 else "columns"
    return ValueError(f"The table lacks the {noun} {listed([*map(repr, missing)], 8)}. {remedy}")
