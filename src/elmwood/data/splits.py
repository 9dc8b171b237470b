"""Rows dealt into parts, which are held out in turn."""

from math import ceil
from typing import NamedTuple

import numpy as np


class Side(NamedTuple):
    positions: np.ndarray
    weight: np.ndarray


class Part(NamedTuple):
    seen: Side
    held: Side


def deal(
    fold: np.ndarray, recurs: np.ndarray, weight: np.ndarray, n_parts: int, share: float
) -> list[Part]:
    """Deal rows by the number of their `fold`, and hold out parts until a `share` has been.

    A row that is sure to come again (`recurs`) is on both sides of every part.
    """
    held_weight, parts = np.where(recurs, weight / n_parts, weight), []
    for turn in range(min(n_parts, ceil(share * n_parts))):
        leaves = fold % n_parts == turn
        seen, held = np.flatnonzero(~leaves | recurs), np.flatnonzero(leaves | recurs)
        if len(held):
            seen = seen if len(seen) else held
            parts.append(Part(Side(seen, weight[seen]), Side(held, held_weight[held])))
    return parts
