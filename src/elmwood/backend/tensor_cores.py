"""The Gram update on 8-bit tensor cores, whose sums are exact and obey none of PyTorch's flags.

Each column of a block is rounded to step · (254 · high + low), with both digits within ± 127. Four
products of digits then give the Gram matrix of the rounded block. Rounding adds a variance of
8e-11 times a column's largest square, far below the least penalty that float32 allows.

TF32 and half precision would not do: their tensor cores cut long sums short instead of rounding.
"""

from functools import cache
from typing import Any

import torch

BASE = 254
LEVELS = BASE * 127
STRIP = 1024
# cuBLAS takes 8-bit matrices only in whole tiles, and only as rows times rows on every GPU.
TILE = 128
# With fewer nodes or rows, the passes that round a block cost what the products save.
MIN_NODES = 3000
MIN_ROWS = 2048
# With more, an int32 could overflow.
MAX_ROWS = 2**16


def suits(H: Any) -> bool:
    is_large = H.shape[1] >= MIN_NODES and MIN_ROWS <= len(H) <= MAX_ROWS
    return H.dtype == torch.float32 and is_large and _has_exact_products(H.device)


@cache
def _has_exact_products(device: Any) -> bool:
    """PyTorch's 8-bit product is private, and some GPUs and builds lack it. So it is tried."""
    digits = torch.empty((2 * TILE, 4 * TILE), dtype=torch.int8, device=device)
    counts = torch.ones(digits.shape, dtype=torch.int64, device=device).flatten().cumsum(0)
    digits.copy_((counts * counts % 255 - 127).reshape(digits.shape))
    try:
        product = torch._int_mm(digits[TILE:], digits.T)
    except (AttributeError, RuntimeError):
        return False
    return bool((product == digits[TILE:].double() @ digits.double().T).all())


def add_rounded_gram(gram: Any, H: Any) -> None:
    """Round H in place, and then gram += HᵀH."""
    least, most = H.aminmax(dim=0)
    step = (most.maximum(-least) / LEVELS).clamp_(min=1e-30)
    whole = H.div_(step).round_()
    leading = (whole / BASE).round_()
    high, low = _by_column(leading), _by_column(leading.mul_(-BASE).add_(whole))
    del leading
    H.mul_(step)
    for start in range(0, len(gram), STRIP):
        strip, lower = slice(start, start + STRIP), slice(start + STRIP)
        mixed = torch._int_mm(high[strip], low[lower].T)
        mixed += torch._int_mm(low[strip], high[lower].T)
        total = torch._int_mm(low[strip], low[lower].T).float().add_(mixed, alpha=BASE)
        total.add_(torch._int_mm(high[strip], high[lower].T), alpha=BASE**2)
        part = gram[strip, lower]
        part.addcmul_(total[: len(part), : part.shape[1]].mul_(step[strip, None]), step[lower])


def _by_column(digits: Any) -> Any:
    """The transpose in 8 bits, padded with zeros to whole tiles."""
    n_rows, width = digits.shape
    shape = width + -width % TILE, n_rows + -n_rows % TILE
    padded = torch.zeros(shape, dtype=torch.int8, device=digits.device)
    padded[:width, :n_rows] = digits.to(torch.int8).T
    return padded
