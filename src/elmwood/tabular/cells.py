"""What a single cell stands for: a missing value or a category.

A cell is text, or any Python object that a frame may hold.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

# These include the text of every library's missing value.
MISSING_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
# Among numbers, dates and booleans more words mean "missing". Among text they may be categories.
PLACEHOLDERS = MISSING_WORDS | {"none", "-", "--", "–", "—", ".", "n.a.", "missing", "\\n"}
BOOLEAN_WORDS = {"true": 1.0, "false": 0.0}
ANSWERS = {"true": "yes", "false": "no"}

WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(\.0*)?")
# 1,000 does not match, since it need not be 1.
NUMERIC_LABEL = re.compile(r"\+?(-?\d+)(?:[.,](?!000$)(\d*?)0*)?")
# The text of a date depends on its type and its unit.
ISO_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d:\d\d)(?:\.0+)?)?")


def is_missing(cell: Any) -> bool:
    return cell is None or str(cell).strip().lower() in MISSING_WORDS


def category_key(cell: Any) -> str:
    """Return the same text for each way to type a category, such as "Old Town" and "old town."."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    # Spreadsheets drop leading zeros, and one missing value turns integers into floats.
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1] + whole[2]
    # In short codes, such as the genotypes Aa and aa, case carries meaning.
    if len(text) <= 2 and text.lower() != "no":
        return text
    return text.casefold().removesuffix(".")


def match_spellings(keys: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each unknown key to the known one that it resembles, if only one does: "us" to "US"."""
    unknown = [key for key in keys if key not in known]
    if not unknown:
        return {}
    similar = defaultdict[str | None, list[str]](list)
    for key in known:
        similar[_loose_key(key)].append(key)
    candidates = {key: similar[_loose_key(key)] or similar[ANSWERS.get(key)] for key in unknown}
    return {key: found[0] for key, found in candidates.items() if len(found) == 1}


def _loose_key(key: str) -> str:
    """Return the same text for a label as other programs write it: "+1", "1,0", "TRUE" and "'1"."""
    key = key.casefold().removeprefix("'")
    if moment := ISO_MOMENT.fullmatch(key):
        return f"{moment[1]} {moment[2] or '00:00:00'}"
    if key in BOOLEAN_WORDS:
        key = str(BOOLEAN_WORDS[key])
    return f"{number[1]}.{number[2] or ''}" if (number := NUMERIC_LABEL.fullmatch(key)) else key
