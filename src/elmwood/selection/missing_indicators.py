"""Choose which gaps get a mark. A mark that says nothing is an irrelevant column, and does harm."""

from dataclasses import replace

import numpy as np

from elmwood.preprocessing.missing_indicators import ranked_marks
from elmwood.selection.trial_fit import (
    PILOT_ROWS,
    Examples,
    held_out,
    held_out_losses,
    is_clearly_less,
)

# In scaled units, in which a column's standard deviation is at most 1.
MARK = 1.0
# The most marks that are kept without a sign that each of them matters.
MOST_UNPROVEN = 32
# Fewer rows cannot show that a mark says nothing.
FEWEST_ROWS = 60


def choose_marks(filled: Examples, missing: np.ndarray, one_class: bool) -> np.ndarray:
    """The columns whose gaps go with a target; or more, if a pilot fit gains by them.

    The pilot finds gaps that matter only together with something else.
    """
    columns, correlated = ranked_marks(missing, filled.T, false_alarms=0.05)
    proven, wider = columns[correlated], columns[: correlated.sum() + MOST_UNPROVEN]
    can_judge = len(missing) >= FEWEST_ROWS and np.ptp(filled.T, axis=0).any()
    if len(proven) == len(wider) or not can_judge:
        return np.sort(wider)
    filled, missing = filled[:PILOT_ROWS], missing[:PILOT_ROWS]
    out = held_out(len(missing))

    def losses(marked: np.ndarray) -> np.ndarray:
        examples = replace(filled, Z=np.hstack([filled.Z, MARK * missing[:, marked]]))
        return held_out_losses(examples[~out], examples[out], 0, one_class)

    # Two pilots also differ by their nodes, so the gain must stand well above its standard error.
    gains = is_clearly_less(1.1 * losses(wider), losses(proven), filled.weight[out])
    return np.sort(wider if gains else proven)
