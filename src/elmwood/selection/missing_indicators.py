"""Choose the columns that get a missing indicator. A useless one harms like any noise column."""

from dataclasses import replace

import numpy as np

from elmwood.preprocessing.missing_indicators import rank_indicators
from elmwood.selection.trial_fit import (
    TRIAL_FIT_ROWS,
    TrialData,
    is_significantly_lower,
    validation_losses,
    validation_mask,
)

# In scaled units, in which a column's standard deviation is at most 1.
INDICATOR_VALUE = 1.0
# Bounds the indicators that are kept although they are not correlated with a target.
MAX_UNCORRELATED = 32
# Fewer rows cannot show that an indicator is useless.
MIN_ROWS_TO_VALIDATE = 60


def choose_indicators(imputed: TrialData, missing: np.ndarray, single_label: bool) -> np.ndarray:
    """The columns whose missingness is correlated with a target, or more if a trial fit gains.

    The trial fit finds indicators that matter only in interaction with another column.
    """
    columns, is_correlated = rank_indicators(missing, imputed.T, false_alarms=0.05)
    correlated = columns[is_correlated]
    extended = columns[: len(correlated) + MAX_UNCORRELATED]
    can_validate = len(missing) >= MIN_ROWS_TO_VALIDATE and np.ptp(imputed.T, axis=0).any()
    if len(correlated) == len(extended) or not can_validate:
        return np.sort(extended)
    imputed, missing = imputed[:TRIAL_FIT_ROWS], missing[:TRIAL_FIT_ROWS]
    is_validation = validation_mask(len(missing))

    def losses(indicator_columns: np.ndarray) -> np.ndarray:
        indicators = np.where(missing[:, indicator_columns], INDICATOR_VALUE, 0.0)
        data = replace(imputed, Z=np.hstack([imputed.Z, indicators]))
        return validation_losses(data[~is_validation], data[is_validation], 0, single_label)

    # The two fits also differ by their random nodes, so one standard error would be too little.
    weight = imputed.weight[is_validation]
    helps = is_significantly_lower(losses(extended), losses(correlated), weight, margin=2)
    return np.sort(extended if helps else correlated)
