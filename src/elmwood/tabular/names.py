"""Find a column by what a user calls it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from elmwood.tabular.notes import listed

LOWEST_HEADER = 50
LETTER = re.compile(r"[^\x00-@]")  # or any sign that may stand for one
POSITION = re.compile(r"-?\d{1,9}")


def name_key(name: str) -> str:
    """The same for "Bill Length", "bill_length" and "billLength"."""
    return re.sub(r"^#|[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def header_ranks(
    rows: Sequence[Sequence[str | None]], expected: Sequence[str]
) -> list[tuple[int, int]]:
    """For each row that could be a header: how many `expected` names it has, and how many cells."""
    keys = set(map(name_key, expected))
    is_number = len(expected) == 1 and POSITION.fullmatch(expected[0])
    if is_number and abs(int(expected[0])) <= max(map(len, rows)):
        keys.clear()  # A position could be any cell of the data.
    filled = [list(filter(None, row)) for row in rows[:LOWEST_HEADER]]
    # In a wide table it pays to pass over the numbers.
    may_match = LETTER.search if all(map(LETTER.search, keys)) else None
    found = (keys and keys & set(map(name_key, filter(may_match, cells))) for cells in filled)
    return [(len(names), len(cells)) for names, cells in zip(found, filled, strict=True)]


def numbered(count: int) -> list[str]:
    return [f"column {place + 1}" for place in range(count)]


def distinct_names(header: Iterable[str | None]) -> list[str]:
    """The header, with a name for each blank and a number for each repeat."""
    names, seen = [], Counter[str]()
    for place, cell in enumerate(header):
        name = stem = " ".join(cell.split()) if cell else f"column {place + 1}"
        if name == "*" or (name[:1], name[-1:]) == ("^", "$"):
            name = stem = name + " "  # Polars would take these for patterns.
        while seen[name]:
            seen[stem] += 1
            name = f"{stem} ({seen[stem]})"
        seen[name] += 1
        names.append(name)
    return names


def match(wanted: list[str], names: list[str]) -> dict[str, str]:
    """For each wanted name, the one of `names` that is the same but for case and spacing."""
    found: dict[str, str] = {}
    for key in (str, str.casefold, name_key):  # The closest likeness goes first.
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
    """The column with this name, or at this position: 1 is the first and −1 the last."""
    if found := match([wanted], names):
        return found[wanted]
    if POSITION.fullmatch(wanted):
        if 0 < abs(position := int(wanted)) <= len(names):
            return names[position - (position > 0)]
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
    """Commas separate names, unless a column has just that name."""
    parts = (part for name in wanted for part in ([name] if name in names else name.split(",")))
    return [find(part, names, option) for part in parts]
