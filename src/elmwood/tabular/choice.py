"""Choose the recipe for a column from its training rows."""

from collections import Counter
from functools import partial

import numpy as np

from elmwood.tabular import recipes
from elmwood.tabular.column import Column
from elmwood.tabular.effects import Lesson, learn_effects
from elmwood.tabular.recipes import GAP, PERIODS, Effects, Marks, Measure, Recipe, Switch, Unused

MOST_MARKS = 24
MOST_LEVELS = 100_000
MOST_WORDS = 5000
# Cells that seldom repeat are measurements if this share of them are numbers.
NUMBER_SHARE = 0.9
# The vocabulary is found in this many texts.
SAMPLED_TEXTS = 50_000


def choose(column: Column, lesson: Lesson) -> tuple[Recipe, np.ndarray | None]:
    """The recipe, and its values on the training rows if those must be cross-fitted."""
    kind = column.kind
    if kind == "text":
        recipe, values = _for_text(column, lesson)
        if isinstance(recipe, Unused) and column.is_unrepeated:
            return _salvaged(column, lesson) or recipe, None
        return recipe, values
    if kind == "date":
        return Measure(kind, _cycles(column.measured(kind)[lesson.weight > 0])), None
    return Measure(kind, ("day",) if kind == "time" else ()), None


def _cycles(seconds: np.ndarray) -> tuple[str, ...]:
    """The cycles that the dates go round more than once, and at different places."""
    seconds = seconds[np.isfinite(seconds)]
    return tuple(
        cycle
        for cycle, period in PERIODS.items()
        if seconds.size
        and np.ptp(seconds) > 1.5 * period
        and abs(np.exp(2j * np.pi * (seconds[:: len(seconds) // 9973 + 1] / period)).mean()) < 0.99
    )


def _for_text(column: Column, lesson: Lesson) -> tuple[Recipe, np.ndarray | None]:
    if column.is_identifier:
        return Unused("an identifier"), None
    if column.is_unrepeated:
        return _for_free_text(column, lesson)
    keys, codes = column.categories
    levels = np.array([GAP, *keys], object)
    counts = np.bincount(codes[lesson.weight > 0] + 1, minlength=len(levels))
    seen = np.flatnonzero(counts)
    n_categories = np.count_nonzero(counts[1:])
    if len(seen) <= 1:
        return Unused("it has one value" if n_categories else "it has no values"), None
    if n_categories == 2:
        return Switch(levels[seen[-2:]].tolist()), None
    if n_categories <= MOST_MARKS:
        return Marks(levels[seen].tolist(), int(n_categories)), None
    frequent = seen[np.argsort(-counts[seen], kind="stable")]
    if lesson.y is not None:
        tokens = levels[frequent[:MOST_LEVELS]].tolist()
        if learnt := learn_effects(partial(recipes.level_tokens, tokens), column, lesson):
            return Effects(tokens, False, learnt[0]), learnt[1]
    marked = [k for k in frequent[:MOST_MARKS] if counts[k] >= max(5, 0.02 * counts.sum())]
    if not marked:
        return Unused(f"none of its {n_categories} categories is frequent or telling"), None
    return Marks(levels[marked].tolist(), int(n_categories)), None


def _salvaged(column: Column, lesson: Lesson) -> Recipe | None:
    """What may yet be of use in cells that say nothing as categories: their numbers, or gaps."""
    numbers = column.without_words()
    if numbers.n_filled >= NUMBER_SHARE * column.n_filled and numbers.kind == "number":
        return Measure("number", skips_words=True)
    if lesson.y is None or column.n_filled == len(column.cells):
        return None
    marks = Marks([GAP], len(column.categories[0]))
    are_gaps_telling = learn_effects(partial(recipes.level_tokens, [GAP]), column, lesson)
    return marks if are_gaps_telling else None


def _for_free_text(column: Column, lesson: Lesson) -> tuple[Recipe, np.ndarray | None]:
    keys, _ = column.categories
    sample = keys[:: len(keys) // SAMPLED_TEXTS + 1]
    counts = Counter(word for key in sample for word in dict.fromkeys(recipes.words_of(key)))
    words = [word for word, count in counts.most_common(MOST_WORDS) if 3 <= count < len(sample)]
    tokens_of = partial(recipes.word_tokens, words)
    if lesson.y is not None and words and (learnt := learn_effects(tokens_of, column, lesson)):
        return Effects(words, True, learnt[0]), learnt[1]
    return Unused("free text with no telling words"), None
