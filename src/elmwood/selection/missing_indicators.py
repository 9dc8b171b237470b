"""Choose which gaps get a mark. A mark that says nothing is an irrelevant column, and does harm."""

from dataclasses import replace

import numpy as np

from elmwood.preprocessing.missing_indicators import rank_indicators
from elmwood.selection.trial_fit import (
    TRIAL_FIT_ROWS,
    Examples,
    held_out,
    is_significantly_lower,
    validation_losses,
)

# In scaled units, in which a column's standard deviation is at most 1.
INDICATOR_VALUE = 1.0
# The most marks that are kept without a sign that each of them matters.
MAX_UNPROVEN = 32
# Fewer rows cannot show that a mark says nothing.
MIN_ROWS = 60


def choose_indicators(filled: Examples, missing: np.ndarray, single_label: bool) -> np.ndarray:
    """The columns whose gaps go with a target; or more, if a pilot fit gains by them.

    The pilot finds gaps that matter only together with something else.
    """
    columns, correlated = rank_indicators(missing, filled.T, false_alarms=0.05)
    proven, wider = columns[correlated], columns[: correlated.sum() + MAX_UNPROVEN]
    can_judge = len(missing) >= MIN_ROWS and np.ptp(filled.T, axis=0).any()
    if len(proven) == len(wider) or not can_judge:
        return np.sort(wider)
    filled, missing = filled[:TRIAL_FIT_ROWS], missing[:TRIAL_FIT_ROWS]
    out = held_out(len(missing))

    def losses(indicator_columns: np.ndarray) -> np.ndarray:
        examples = replace(
            filled, Z=np.hstack([filled.Z, INDICATOR_VALUE * missing[:, indicator_columns]])
        )
        return validation_losses(examples[~out], examples[out], 0, single_label)

    # Two pilots also differ by their nodes, so the gain must stand well above its standard error.
    gains = is_significantly_lower(1.1 * losses(wider), losses(proven), filled.weight[out])
    return np.sort(wider if gains else proven)
